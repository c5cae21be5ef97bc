// The rows for a process with only a share of a node. Each runs in a new process, since the libraries choose their
// thread counts at start-up.
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <set>
#include <stdexcept>

#include "report.hpp"

namespace {

constexpr size_t kProcesses = 4;
constexpr char kRankCount[] = "OMPI_COMM_WORLD_LOCAL_SIZE";

// The memory that the processes on one GPU share: a barrier, and the time that rank 0 has measured.
struct SharedState {
  pthread_barrier_t barrier;
  double time;
};

SharedState* map_shared_state(int fd) {
  void* const address = mmap(nullptr, sizeof(SharedState), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  if (address == MAP_FAILED) throw std::runtime_error("cannot share memory");
  return static_cast<SharedState*>(address);
}

void wait_for(std::set<pid_t> children) {
  for (int status; !children.empty();) {
    children.erase(wait(&status));
    if (status == 0) continue;
    // The other children would wait forever for the one that has failed.
    for (pid_t child : children) kill(child, SIGKILL);
    throw std::runtime_error("a process of the benchmark has failed");
  }
}

}  // namespace

int on_few_cores(std::string const& path, unsigned cores) {
  start_cuda();
  Workbench bench(path);
  std::string const limit = ", on " + std::to_string(cores) + (cores == 1 ? " core" : " cores");
  auto tunings = grid({cores, 2 * cores, 4 * cores}, {256 * KiB, MiB, 4 * MiB});
  tunings.push_back(peer_on_calling_thread());
  auto const whole = [&](Library const& library) { return bench.cached_reads(library, GiB, 1); };
  run(bench, {"1 GiB, cached" + limit, GiB, whole, tunings, 5});
  auto const single = [&](Library const& library) { return bench.cached_reads(library, 4 * MiB, 64); };
  run(bench, {"One 4 MiB read" + limit, 0, single, tunings, 5});

  auto const ranges = scattered(4096, 64 * KiB);
  auto const batch = [&](Library const& library) { return bench.cached_batch(library, ranges); };
  tunings = {peer_on_calling_thread(), peer_without_threshold(cores), peer_without_threshold(2 * cores)};
  run(bench, {"4,096 scattered 64 KiB reads" + limit, 256 * MiB, batch, tunings, 5});
  return 0;
}

void few_cores_rows(Workbench& bench) {
  bench.fill_page_cache();
  cpu_set_t all;
  sched_getaffinity(0, sizeof all, &all);
  for (int count : {1, 2, 4}) {
    cpu_set_t few{};
    for (int core = 0; core < CPU_SETSIZE && CPU_COUNT(&few) < count; ++core) {
      if (CPU_ISSET(core, &all)) CPU_SET(core, &few);
    }
    if (CPU_COUNT(&few) < count) throw std::runtime_error("these rows need 4 cores");
    auto const pin_to_cores = [&] {
      if (sched_setaffinity(0, sizeof few, &few) != 0) _exit(1);
    };
    wait_for({start_self({"--few-cores", bench.path(), std::to_string(count)}, pin_to_cores)});
  }
}

int on_shared_gpu(std::string const& path, size_t rank, int shared_fd) {
  start_cuda();
  Workbench bench(path);
  SharedState* const shared_state = map_shared_state(shared_fd);
  auto const barrier = [=] { pthread_barrier_wait(&shared_state->barrier); };
  // With the same times, all processes choose the same settings for the peer.
  auto const together = [&](Library const& library) {
    double const time = bench.cached_read_with_others(library, rank, barrier);
    if (rank == 0) shared_state->time = time;
    barrier();
    return shared_state->time;
  };
  if (rank > 0) dup2(open("/dev/null", O_WRONLY), STDOUT_FILENO);
  std::string const label = getenv(kRankCount) ? "4 MPI ranks" : "4 processes";
  run(bench, {label + " on one GPU, 1 GiB each", 4 * GiB, together, grid({2, 4, 8, 16}, {MiB, 4 * MiB}), 5});
  return 0;
}

void shared_gpu_rows(Workbench& bench) {
  bench.fill_page_cache();
  int const fd = memfd_create("meeting", 0);
  if (ftruncate(fd, sizeof(SharedState)) != 0) throw std::runtime_error("cannot share memory");
  pthread_barrierattr_t shared;
  pthread_barrierattr_init(&shared);
  pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
  pthread_barrier_init(&map_shared_state(fd)->barrier, &shared, kProcesses);

  // A launcher's variable tells this library of the other ranks. Plain processes each take all cores.
  for (bool are_ranks : {true, false}) {
    are_ranks ? setenv(kRankCount, std::to_string(kProcesses).c_str(), 1) : unsetenv(kRankCount);
    std::set<pid_t> children;
    for (size_t rank = 0; rank < kProcesses; ++rank) {
      children.insert(start_self({"--beside-others", bench.path(), std::to_string(rank), std::to_string(fd)}, [] {}));
    }
    wait_for(children);
  }
}
