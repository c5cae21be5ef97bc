// Adds up the bytes of a file on the GPU, which computes on one block while the next is read.
// Two streams take turns, and the host only queues work.
//   nvcc overlap.cu $(pkg-config --cflags --libs kvikio) -o overlap && ./overlap FILE
#include <algorithm>
#include <vector>

#include "example.h"

constexpr size_t kBlock = 8 << 20;

__global__ void add_up(unsigned char const* bytes, size_t size, unsigned long long* sum) {
  unsigned long long part = 0;
  for (size_t at = blockIdx.x * blockDim.x + threadIdx.x; at < size; at += gridDim.x * blockDim.x) {
    part += bytes[at];
  }
  atomicAdd(sum, part);
}

static void check_cuda(cudaError_t error) { require(error == cudaSuccess, cudaGetErrorString(error)); }

int main(int argc, char** argv) {
  require(argc == 2, "usage: overlap FILE");
  kvikio_file* file;
  uint64_t size;
  check(kvikio_file_open(argv[1], "r", nullptr, &file));
  check(kvikio_file_size(file, &size));

  unsigned long long* sum;
  unsigned char* buffers[2];
  cudaStream_t streams[2];
  check_cuda(cudaMallocManaged(&sum, sizeof *sum));
  *sum = 0;
  for (int turn : {0, 1}) {
    check_cuda(cudaMalloc(&buffers[turn], kBlock));
    check_cuda(cudaStreamCreateWithFlags(&streams[turn], cudaStreamNonBlocking));
  }

  std::vector<kvikio_future*> reads;
  for (uint64_t offset = 0; offset < size; offset += kBlock) {
    size_t const turn = reads.size() % 2, count = std::min<uint64_t>(kBlock, size - offset);
    kvikio_io_options options = {};
    options.struct_size = sizeof options;
    options.flags = KVIKIO_IO_ON_STREAM;
    options.stream = streams[turn];
    // The read waits for the kernel that last used this buffer, and the next kernel waits for the read.
    check(kvikio_file_pread(file, buffers[turn], count, offset, &options, &reads.emplace_back()));
    add_up<<<64, 256, 0, streams[turn]>>>(buffers[turn], count, sum);
    check_cuda(cudaGetLastError());
  }
  check_cuda(cudaDeviceSynchronize());

  // A stream goes on after a failed read, so the sum counts only if all of them succeeded.
  size_t total = 0;
  for (kvikio_future* read : reads) {
    size_t done;
    check(kvikio_future_wait(read, &done));
    kvikio_future_free(read);
    total += done;
  }
  printf("%zu bytes, with the sum %llu\n", total, *sum);
  check(kvikio_file_close(file));
  return 0;
}
