# shellcheck shell=bash
# Makes cargo and CMake build for glibc 2.28 on the architecture $arch, with the compilers that the Makefile has fetched.
# Source this from the top of the checkout.

toolchain=$PWD/build/make/toolchain
triple=${arch:?}-unknown-linux-gnu
tools=$toolchain/bin/$arch-conda-linux-gnu
export PATH=$toolchain/bin:$PWD/build/make/venv/bin:$PATH CARGO=$toolchain/bin/cargo
export CARGO_BUILD_TARGET=$triple CARGO_TARGET_DIR=$PWD/build/make/cross
key=${triple//-/_}
export "CC_$key=$tools-gcc" "AR_$key=$tools-ar" "CARGO_TARGET_${key^^}_LINKER=$tools-gcc"
# These compilers would give each binary a run path into their own folder.
sed -i 's/-rpath [^ }]*//g' "$toolchain"/lib/gcc/*/*/specs
# The binaries' messages name no folder of the machine that has built them.
export RUSTFLAGS="--remap-path-prefix=${CARGO_HOME:-$HOME/.cargo}=cargo --remap-path-prefix=$toolchain=toolchain"
export "CFLAGS_$key=-ffile-prefix-map=${CARGO_HOME:-$HOME/.cargo}=cargo"
