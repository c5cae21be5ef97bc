// The decoders' source, compiled for the CPU. Its pragmas are NVRTC's, and need -Wno-unknown-pragmas.
#pragma once

#include <map>
#include <string>

#include "cuda_threads.hpp"

namespace emulated {

#include "../../src/cuda/kernels/convert.cu"
#include "../../src/cuda/kernels/gate.cu"
#include "../../src/cuda/kernels/decode/all.cu"

// The kernels whose only argument is a Step.
inline auto const& kStepKernels = *new std::map<std::string, void (*)(Step)>{
    {"kvikio_check_sums", kvikio_check_sums},
    {"kvikio_split", kvikio_split},
    {"kvikio_decode_lz4", kvikio_decode_lz4},
    {"kvikio_decode_deflate", kvikio_decode_deflate},
    {"kvikio_list_zstd_blocks", kvikio_list_zstd_blocks},
    {"kvikio_decode_zstd_entropy", kvikio_decode_zstd_entropy},
    {"kvikio_decode_zstd", kvikio_decode_zstd},
    {"kvikio_unshuffle", kvikio_unshuffle},
};

}  // namespace emulated
