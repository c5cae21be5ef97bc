// The other system calls that can fail. None of libc's headers for them is included, so that one
// macro can pass on any arguments. Only the program's own calls fail, and not those of the doubles.
#include <dlfcn.h>
#include <sys/syscall.h>

#include <cerrno>

#include "faults.hpp"

namespace {

using Function = long (*)(long, long, long, long, long, long, long);

bool fails(char const* name, void* caller) {
  int const code = fault_is_sweeping() && fault_is_in_program(caller) ? fault_take(name) : 0;
  if (code) errno = code;
  return code;
}

char const* name_of_call(long number) {
  switch (number) {
    case SYS_io_uring_setup: return "io_uring_setup";
    case SYS_io_uring_enter: return "io_uring_enter";
    case SYS_memfd_create: return "memfd_create";
    case SYS_renameat2: return "renameat2";
    default: return nullptr;
  }
}

}  // namespace

// `point` is the fault's name, or null where it has none. `before` precedes a failure.
#define INTERPOSE(name, point, failure, before)                                                \
  extern "C" long fake_##name(long, long, long, long, long, long, long) __asm__(#name);        \
  extern "C" long fake_##name(long a, long b, long c, long d, long e, long f, long g) {        \
    static Function real;                                                                      \
    if (!real) real = reinterpret_cast<Function>(dlsym(RTLD_NEXT, #name));                     \
    char const* const fault = point;                                                           \
    if (!fault || !fails(fault, __builtin_return_address(0))) return real(a, b, c, d, e, f, g); \
    before;                                                                                    \
    return failure;                                                                            \
  }
#define GIVES_STATUS(name) INTERPOSE(name, #name, -1, )
#define GIVES_POINTER(name) INTERPOSE(name, #name, 0, )

GIVES_STATUS(connect)
GIVES_STATUS(dup3)
GIVES_STATUS(epoll_create1)
GIVES_STATUS(epoll_ctl)
GIVES_STATUS(eventfd)
GIVES_STATUS(faccessat)
GIVES_STATUS(fchmod)
GIVES_STATUS(fdatasync)
GIVES_STATUS(flock)
GIVES_STATUS(fstat64)
GIVES_STATUS(fstatfs)
GIVES_STATUS(ftruncate64)
GIVES_STATUS(getrlimit)
GIVES_STATUS(linkat)
GIVES_STATUS(lseek64)
GIVES_STATUS(madvise)
GIVES_STATUS(mincore)
GIVES_STATUS(mkdir)
GIVES_STATUS(openat64)
GIVES_STATUS(process_vm_writev)
GIVES_STATUS(read)
GIVES_STATUS(readlink)
GIVES_STATUS(recv)
GIVES_STATUS(sched_getaffinity)
GIVES_STATUS(send)
GIVES_STATUS(setsockopt)
GIVES_STATUS(socket)
GIVES_STATUS(statx)
GIVES_STATUS(syncfs)
GIVES_STATUS(unlink)
GIVES_STATUS(unlinkat)
GIVES_STATUS(writev)
GIVES_POINTER(getcwd)
GIVES_POINTER(opendir)
GIVES_POINTER(readdir64)
GIVES_POINTER(realpath)

constexpr long kGetDescriptorFlags = 1, kStack = 0x20000;

// Linux closes the descriptor even when close fails.
INTERPOSE(close, "close", -1, int code = errno; real(a, b, c, d, e, f, g); errno = code)
// A test program's runtime makes the calls that are left out, and aborts if they fail.
INTERPOSE(fcntl, int(b) == kGetDescriptorFlags ? nullptr : "fcntl", -1, )
INTERPOSE(mmap, "mmap", -1, )
INTERPOSE(mmap64, d & kStack ? nullptr : "mmap", -1, )
INTERPOSE(syscall, name_of_call(a), -1, )
