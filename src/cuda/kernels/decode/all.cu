// The kernels that decode a batch of chunks. docs/architecture.md has the order in which they run.
//
// A kernel never reports why a chunk is bad. It declines the chunk, which the host then decodes, and
// so a kernel may decline whatever is unusual. It must not accept what the host's decoder refuses.
//
// The tests also run this source on the CPU, so a warp's functions are only used by whole warps.

#include "batch.cu"
#include "threads.cu"
#include "checksums.cu"
#include "lz77.cu"
#include "containers.cu"
#include "lz4.cu"
#include "deflate_codes.cu"
#include "deflate.cu"
#include "zstd_frames.cu"
#include "zstd_tables.cu"
#include "zstd_entropy.cu"
#include "zstd.cu"
#include "unshuffle.cu"
#include "place.cu"
