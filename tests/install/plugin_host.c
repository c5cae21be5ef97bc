/* Unloads a plugin while its write is in flight, and then exits. Usage: host PLUGIN FILE */
#include <assert.h>
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv) {
  const size_t size = 128 << 20;
  char *bytes = malloc(size);
  assert(argc == 3 && bytes != NULL);
  memset(bytes, 'k', size);

  void *plugin = dlopen(argv[1], RTLD_NOW);
  assert(plugin != NULL);
  int (*start_writing)(const char *, const void *, size_t);
  *(void **)&start_writing = dlsym(plugin, "start_writing");
  const int failed = start_writing(argv[2], bytes, size) || dlclose(plugin);

  /* This gives a worker time to run into unmapped code, if the library had been unloaded. */
  usleep(10000);
  return failed;
}
