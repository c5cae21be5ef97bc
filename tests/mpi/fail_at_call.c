/* Preloaded, this makes rank FAIL_RANK fail at its FAIL_CALL-th call that changes the disk: the rank is killed or,
 * with FULL_DISK, finds no space for any more bytes. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static int has_failed(void) {
  static _Atomic long calls;
  const char *rank = getenv("PMI_RANK");
  if (!rank || strcmp(rank, getenv("FAIL_RANK")) || ++calls < atol(getenv("FAIL_CALL"))) return 0;
  if (!getenv("FULL_DISK")) kill(getpid(), SIGKILL);
  return 1;
}

#define WRAP(result, name, needs_space, parameters, arguments) \
  result name parameters {                                     \
    if (has_failed() && needs_space) {                         \
      errno = ENOSPC;                                          \
      return -1;                                               \
    }                                                          \
    result(*real) parameters;                                  \
    *(void **)&real = dlsym(RTLD_NEXT, #name);                 \
    return real arguments;                                     \
  }

WRAP(ssize_t, pwrite64, 1, (int fd, const void *buffer, size_t size, off64_t offset), (fd, buffer, size, offset))
WRAP(int, mkdir, 1, (const char *path, mode_t mode), (path, mode))
WRAP(int, fsync, 0, (int fd), (fd))
WRAP(int, rename, 0, (const char *from, const char *to), (from, to))
WRAP(int, linkat, 0, (int in, const char *from, int into, const char *to, int flags), (in, from, into, to, flags))
WRAP(int, unlinkat, 0, (int in, const char *path, int flags), (in, path, flags))
