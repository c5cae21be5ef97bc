#!/usr/bin/env bash
# on_arm.sh [ARGUMENT...]: runs the Rust tests for aarch64 under qemu, with host memory and with the driver's double.
set -euo pipefail

arch=aarch64
source packaging/toolchain.sh
qemu=$toolchain/bin/qemu-execve-aarch64
libraries=$(dirname "$("$tools-g++" -print-file-name=libstdc++.so.6)")
export QEMU_LD_PREFIX=$toolchain/aarch64-conda-linux-gnu/sysroot QEMU_EXECVE=$qemu
export TEST_HDF5_LIBRARY=$PWD/build/make/hdf5-aarch64
export TEST_DOUBLES=$CARGO_TARGET_DIR/double TEST_SECONDS=${TEST_SECONDS:-300}
make -sj2 -C tests/double OUT="$TEST_DOUBLES" CXX="$tools-g++"
"$tools-g++" -O1 -Wall -Wextra -Werror -shared -fPIC tests/packages/qemu_calls.cpp -o "$TEST_DOUBLES/qemu_calls.so"
export QEMU_SET_ENV=LD_PRELOAD=$TEST_DOUBLES/faults/libfaults.so:$TEST_DOUBLES/qemu_calls.so
# qemu's own loader sees the tests' LD_PRELOAD too, and would complain if it found no such library.
mkdir -p "$TEST_DOUBLES/for-qemu"
cc -shared -x c /dev/null -o "$TEST_DOUBLES/for-qemu/libfaults.so"
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER="env LD_LIBRARY_PATH=$libraries:$TEST_DOUBLES/for-qemu $qemu"
# qemu aborts in a forked child that starts threads, has no io_uring, runs none of the machine's own programs, and
# confuses /proc/self/exe with itself. The first two modules need programs for Arm.
left_out=(real_nvrtc:: real_servers:: fork soak::files an_upload_and_a_download_fail io_uring credential_process credentials_that_cannot a_bad_image)
echo "Left out, by parts of their names: ${left_out[*]}"
cargo test --locked --lib --test api --no-fail-fast -- "${left_out[@]/#/--skip=}" "$@"
