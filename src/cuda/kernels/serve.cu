// The stream kernel: occupies a stream while the host runs a transfer, and does its copies.
//
// When a block starts, it takes a free mailbox and writes its launch id there, which tells the host
// to begin. It then runs the mailbox's commands until it is told to exit. Blocks never wait for
// each other, so they need not all be running.

constexpr unsigned kMailboxes = 128, kQueueLength = 16;

// The mailboxes, in pinned memory, as in staging/copy/mailbox.rs. Each word's reader clears it.
struct Mailboxes {
  Size started[kMailboxes];
  Size commands[kMailboxes][kQueueLength];
};

// The command to exit. Any other command is the address of a table of tiles, with the number of
// tiles in its high bits and the mode in its low bits.
constexpr Size kExit = 2;
constexpr int kCountShift = 50;

__device__ unsigned mailbox_is_taken[kMailboxes];

__device__ unsigned take_mailbox(Mailboxes volatile* mailboxes, Size launch_id) {
  unsigned mailbox = 0;
  while (atomicCAS(&mailbox_is_taken[mailbox], 0, 1) != 0) {
    mailbox = (mailbox + 1) % kMailboxes;
    if (mailbox == 0) __nanosleep(10000);
  }
  __threadfence_system();
  mailboxes->started[mailbox] = launch_id;
  __threadfence_system();
  return mailbox;
}

extern "C" __global__ void __launch_bounds__(512, 2) kvikio_serve(Mailboxes volatile* mailboxes, Size launch_id) {
  __shared__ Size command;
  bool const is_leader = threadIdx.x == 0;
  unsigned const mailbox = is_leader ? take_mailbox(mailboxes, launch_id) : 0;
  for (unsigned slot = 0;; slot = (slot + 1) % kQueueLength) {
    if (is_leader) {
      while ((command = mailboxes->commands[mailbox][slot]) == 0) __nanosleep(200);
      __threadfence_system();
    }
    __syncthreads();
    Size const current = command;
    if (current != kExit) {
      auto const* table = reinterpret_cast<Tile const*>(current % (Size{1} << kCountShift) / kVector * kVector);
      move_tiles(table, current >> kCountShift, current % kVector, threadIdx.x, blockDim.x);
    }
    __syncthreads();
    if (is_leader) {
      __threadfence_system();
      mailboxes->commands[mailbox][slot] = 0;
    }
    if (current == kExit) break;
  }
  if (is_leader) {
    __threadfence_system();
    atomicExch(&mailbox_is_taken[mailbox], 0);
  }
}
