#!/usr/bin/env bash
# release.sh ARCH FOLDER: builds the tarball and the wheel for x86_64 or aarch64. `make release` calls this.
set -euo pipefail

arch=$1
packed=$PWD/$2
source packaging/toolchain.sh
built=$CARGO_TARGET_DIR/packages-$arch

cmake -S . -B "$built" -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR="$arch" -DCMAKE_C_COMPILER="$tools-gcc" \
  -DCMAKE_INSTALL_LIBDIR=lib -DKVIKIO_CARGO="$CARGO" -DKVIKIO_CARGO_TARGET_DIR="$CARGO_TARGET_DIR"
cmake --build "$built"
cpack --config "$built/CPackConfig.cmake"
cp "$built"/kvikio-*-linux-"$arch".tar.gz "$packed"

rm -rf "$built/wheel"
pip wheel --quiet --no-deps --wheel-dir "$built/wheel" .
auditwheel repair --plat auto --only-plat --wheel-dir "$packed" "$built"/wheel/*.whl
