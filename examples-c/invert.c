/* Inverts the bytes of a file, such as an 8-bit image, and adds up the result. The read, both kernels
 * and the write are queued on one stream, and then waited for once. It needs no CUDA header or nvcc.
 * Usage: invert INPUT OUTPUT */
#include "example.h"

/* These two stand in for the kernels where there is no GPU. */
static int32_t invert_on_host(void *user, const kvikio_argument *arguments, size_t length) {
  const uint8_t white = *(const uint8_t *)arguments[0].data;
  uint8_t *pixels = (uint8_t *)arguments[1].data;
  (void)user;
  for (size_t i = 0; i < length; i++) pixels[i] = white - pixels[i];
  return 0;
}

static int32_t add_on_host(void *user, const kvikio_argument *arguments, size_t length) {
  const uint8_t *pixels = arguments[0].data;
  uint64_t sum = 0;
  (void)user;
  for (size_t i = 0; i < length; i++) sum += pixels[i];
  *(uint64_t *)arguments[1].data = sum;
  return 0;
}

int main(int argc, char **argv) {
  require(argc == 3, "usage: invert INPUT OUTPUT");
  const int32_t kind = choose_memory();
  const int on_gpu = kind == KVIKIO_MEMORY_DEVICE;
  void *stream = NULL;
  if (on_gpu) check(kvikio_stream_create(KVIKIO_DEVICE_CURRENT, NULL, &stream));

  kvikio_kernel *invert, *add;
  kvikio_kernel_options options = {.struct_size = sizeof options, .host_function = invert_on_host};
  check(kvikio_kernel_create_elementwise("T white", "T x", "x = white - x", &options, &invert));
  options.host_function = add_on_host;
  check(kvikio_kernel_create_reduction("T x", "uint64 sum", "x", "a + b", "sum = a", "0", &options, &add));

  /* The output gets its name only if all has gone well. */
  const kvikio_file_options atomic = {.struct_size = sizeof atomic, .flags = KVIKIO_OPEN_ATOMIC};
  kvikio_file *input, *output;
  uint64_t size;
  check(kvikio_file_open(argv[1], "r", NULL, &input));
  check(kvikio_file_open(argv[2], "w", &atomic, &output));
  check(kvikio_file_size(input, &size));

  /* Both the GPU and this thread can reach pinned memory. */
  uint64_t *sum = allocate(on_gpu ? KVIKIO_MEMORY_PINNED : kind, sizeof *sum);
  void *pixels = allocate(kind, size);
  const int32_t white = 255;
  const kvikio_argument arguments[] = {
      {KVIKIO_ARGUMENT_VALUE, KVIKIO_TYPE_INT32, &white, 1},
      {KVIKIO_ARGUMENT_ARRAY, KVIKIO_TYPE_UINT8, pixels, size},
      {KVIKIO_ARGUMENT_ARRAY, KVIKIO_TYPE_UINT64, sum, 1}};

  const kvikio_io_options io = {.struct_size = sizeof io, .flags = KVIKIO_IO_ON_STREAM, .stream = stream};
  const kvikio_launch_options launch = {.struct_size = sizeof launch, .stream = stream};
  kvikio_future *reading, *writing;
  check(kvikio_file_pread(input, pixels, size, 0, &io, &reading));
  check(kvikio_kernel_launch(invert, &arguments[0], 2, &launch));
  check(kvikio_kernel_launch(add, &arguments[1], 2, &launch));
  check(kvikio_file_pwrite(output, pixels, size, 0, &io, &writing));
  check(kvikio_stream_synchronize(stream));

  /* A stream goes on after a failed transfer, so only the futures tell whether all went well. */
  size_t done;
  check(kvikio_future_wait(reading, &done));
  require(done == size, "the input has shrunk");
  check(kvikio_future_wait(writing, NULL));
  check(kvikio_file_publish(output));
  printf("The %zu inverted bytes add up to %llu\n", done, (unsigned long long)*sum);

  kvikio_future_free(reading);
  kvikio_future_free(writing);
  check(kvikio_file_close(input));
  check(kvikio_file_close(output));
  check(kvikio_memory_free(pixels, NULL));
  check(kvikio_memory_free(sum, NULL));
  kvikio_kernel_free(invert);
  kvikio_kernel_free(add);
  check(kvikio_stream_free(stream));
  return 0;
}
