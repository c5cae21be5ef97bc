#!/usr/bin/env bash
# Runs one test of the built-in kernels.
# shellcheck source=tests/harness.sh
source "$(dirname "$0")/../harness.sh"

built_in_kernels_on_the_cpu() {
  # The pragmas are NVRTC's.
  "${CXX:-c++}" -std=c++17 -O1 -Wall -Wextra -Werror -Wno-unknown-pragmas -fno-strict-aliasing \
    -fsanitize=undefined -fno-sanitize-recover "$source_dir/tests/kernels/thread_by_thread.cpp" -o thread_by_thread
  ./thread_by_thread
}

decoders_on_the_cpu() {
  # The threads of a block are coroutines, whose stacks the sanitizer cannot follow.
  "${CXX:-c++}" -std=c++20 -O1 -Wall -Wextra -Werror -Wno-unknown-pragmas -fno-strict-aliasing \
    -fsanitize=address,undefined --param asan-stack=0 -fno-sanitize-recover "$source_dir/tests/kernels/decoders.cpp" \
    -lblosc -llz4 -lzstd -lz -ldl -o decoders
  ./decoders 96 1200
}

"$1"
