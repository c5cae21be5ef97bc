/* main returns after so many milliseconds, while another thread makes the process's first compile. */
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

int main(int count, char **words) {
  static int status;
  pthread_t thread;
  if (pthread_create(&thread, NULL, compile, &status)) return 2;
  if (count == 1) return pthread_join(thread, NULL) || status;
  return nanosleep(&(struct timespec){0, atol(words[1]) * 1000000}, NULL);
}
