/* The process exits after so many microseconds, while a thread makes its first compile.
   With a second argument another thread calls exit, and without one main returns. */
#define _POSIX_C_SOURCE 200809L
#include <kvikio/kvikio.h>
#include <pthread.h>
#include <stdlib.h>
#include <time.h>

static void *compile(void *status) {
  kvikio_compile_options options = {
      .struct_size = sizeof options, .architecture = "sm_90", .flags = KVIKIO_COMPILE_NO_CACHE};
  kvikio_module *module;
  *(int *)status = kvikio_module_compile("__global__ void k(float *x) { *x = cosf(*x); }", &options, &module);
  return status;
}

static int sleep_for(const char *microseconds) {
  return nanosleep(&(struct timespec){0, atol(microseconds) * 1000}, NULL);
}

static void *exit_after(void *microseconds) { exit(sleep_for(microseconds)); }

int main(int count, char **words) {
  static int status;
  pthread_t thread;
  if (pthread_create(&thread, NULL, compile, &status)) return 2;
  if (count == 1) return pthread_join(thread, NULL) || status;
  if (count == 2) return sleep_for(words[1]);
  if (pthread_create(&thread, NULL, exit_after, words[1])) return 2;
  pthread_join(thread, NULL);
  return 3;
}
