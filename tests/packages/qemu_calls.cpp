// System calls that qemu lacks, in the forms in which the library makes them.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>

namespace {

// Makes a system call that the double neither counts nor fails.
long call(long number, long a, long b = 0, long c = 0, long d = 0, long e = 0, long f = 0) {
  register long x8 asm("x8") = number, x0 asm("x0") = a, x1 asm("x1") = b, x2 asm("x2") = c, x3 asm("x3") = d, x4 asm("x4") = e,
                   x5 asm("x5") = f;
  asm volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5) : "memory");
  return x0;
}

long with_errno(long result) { return result < 0 ? (errno = static_cast<int>(-result), -1) : result; }

}  // namespace

// Copies through a pipe, so that all addresses are checked.
extern "C" ssize_t process_vm_readv(pid_t, iovec const* to, unsigned long to_count, iovec const* from, unsigned long from_count,
                                    unsigned long) noexcept {
  int ends[2];
  long result = call(SYS_pipe2, long(ends), O_CLOEXEC), total = 0;
  if (result < 0) return with_errno(result);
  for (size_t written = 0, read = 0; to_count && from_count && result >= 0;) {
    size_t const size = std::min({to->iov_len - written, from->iov_len - read, size_t{PIPE_BUF}});
    result = call(SYS_write, ends[1], long(from->iov_base) + read, size);
    if (result > 0) result = call(SYS_read, ends[0], long(to->iov_base) + written, size);
    total += std::max(result, 0L);
    if ((written += size) == to->iov_len) ++to, --to_count, written = 0;
    if ((read += size) == from->iov_len) ++from, --from_count, read = 0;
  }
  call(SYS_close, ends[0]), call(SYS_close, ends[1]);
  return with_errno(total ? total : result);
}

extern "C" ssize_t process_vm_writev(pid_t, iovec const* from, unsigned long from_count, iovec const* to, unsigned long to_count,
                                     unsigned long) noexcept {
  return process_vm_readv(0, to, to_count, from, from_count, 0);
}

// Reads one byte, if its page is cached.
extern "C" ssize_t preadv2(int file, iovec const* into, int, off_t offset, int) {
  long const page = getpagesize(), mapped = call(SYS_mmap, 0, page, PROT_READ, MAP_SHARED, file, offset / page * page);
  if (mapped < 0) return with_errno(mapped);
  unsigned char state = 0;
  call(SYS_mincore, mapped, page, long(&state)), call(SYS_munmap, mapped, page);
  return with_errno(state & 1 ? call(SYS_pread64, file, long(into->iov_base), 1, offset) : -EAGAIN);
}
