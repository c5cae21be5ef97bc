/* One thread closes a handle while another's call on it is under way. Run it under valgrind.
 * The call is held at each of its allocations in turn, so every run has the same orders. */
#define _POSIX_C_SOURCE 200809L
#include <kvikio/kvikio.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

void *__libc_malloc(size_t size);

static __thread int allocations_until_pause;
static sem_t paused, closed;
static kvikio_file *file;
static char byte;

void *malloc(size_t size) {
  if (allocations_until_pause && --allocations_until_pause == 0) {
    /* The close may be waiting for this call. */
    struct timespec limit;
    clock_gettime(CLOCK_REALTIME, &limit);
    limit.tv_sec += (limit.tv_nsec + 100000000) / 1000000000;
    limit.tv_nsec = (limit.tv_nsec + 100000000) % 1000000000;
    sem_post(&paused);
    sem_timedwait(&closed, &limit);
  }
  return __libc_malloc(size);
}

static void *close_when_paused(void *unused) {
  sem_wait(&paused);
  kvikio_file_close(file);
  sem_post(&closed);
  return unused;
}

enum { CALLS = 9 };

/* Makes one of the calls. An offset of UINT64_MAX makes the library refuse the call. */
static kvikio_status call(int which, kvikio_future **future) {
  kvikio_range ranges[2] = {{file, &byte, 1, 0}, {file, &byte, 1, UINT64_MAX}};
  kvikio_dimension row = {2, 0, 1};
  switch (which) {
    case 0: return kvikio_file_pwrite(file, &byte, 1, UINT64_MAX, NULL, future);
    case 1: return kvikio_file_pwrite(file, &byte, 1, 0, NULL, future);
    case 2: return kvikio_file_pread(file, &byte, 1, UINT64_MAX, NULL, future);
    case 3: return kvikio_file_write(file, &byte, 1, UINT64_MAX, NULL);
    case 4: return kvikio_file_pwrite_strided(file, &byte, 1, UINT64_MAX, &row, 1, NULL, future);
    case 5: return kvikio_write_batch(ranges, 2, NULL, future);
    case 6: return kvikio_write_batch(ranges, 1, NULL, future);
    case 7: return kvikio_read_batch(ranges, 2, NULL, future);
    default: return kvikio_file_truncate(file, UINT64_MAX);
  }
}

int main(void) {
  for (int which = 0; which < CALLS; ++which) {
    int pauses = 0;
    for (int has_paused = 1; has_paused && pauses < 6; pauses += has_paused) {
      kvikio_future *future = NULL;
      pthread_t closer;
      sem_init(&paused, 0, 0);
      sem_init(&closed, 0, 0);
      if (kvikio_file_open("data", "w+", NULL, &file)) return 2;
      pthread_create(&closer, NULL, close_when_paused, NULL);
      allocations_until_pause = pauses + 1;
      call(which, &future);
      has_paused = allocations_until_pause == 0;
      allocations_until_pause = 0;
      sem_post(&paused);
      pthread_join(closer, NULL);
      kvikio_future_free(future);
    }
    if (!pauses) return printf("call %d was never held\n", which), 3;
  }
  return 0;
}
