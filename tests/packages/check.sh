#!/usr/bin/env bash
# check.sh release|conda: installs what the Makefile's target of that name has packed, outside the checkout, and runs the main job.
set -euxo pipefail

here=$(cd "$(dirname "$0")" && pwd)
packed=$here/../../build/$1
fetched=$here/../../build/make
toolchain=$fetched/toolchain
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

conda_env() {
  "$fetched/venv/bin/python" "$here/../requirements/conda_env.py" "$@"
}

# with_glibc_2_28 ARCH FOLDER COMMAND...: runs a program under that glibc's own loader, with the libraries in FOLDER.
with_glibc_2_28() {
  local system=$toolchain/$1-conda-linux-gnu/sysroot/lib64 emulator=()
  [[ $1 == x86_64 ]] || emulator=("$toolchain/bin/qemu-execve-$1")
  "${emulator[@]}" "$system/ld-2.28.so" --inhibit-cache --library-path "$system:$2:$(dirname "$(libgcc_of "$1")")" "${@:3}"
}

libgcc_of() {
  "$toolchain/bin/$1-conda-linux-gnu-gcc" -print-file-name=libgcc_s.so.1
}

check_binaries() {
  for binary in "$@"; do
    [[ $({ readelf -W --version-info "$binary" | grep -o 'GLIBC_[0-9.]*'; echo GLIBC_2.28; } | sort -V | tail -1) == GLIBC_2.28 ]]
    if readelf -d "$binary" | grep PATH; then exit 1; fi
  done
}

release() {
  local arch flags
  for arch in x86_64 aarch64; do
    mkdir $arch
    tar -C $arch -xf "$packed"/kvikio-*-linux-$arch.tar.gz --strip-components=1
    "$fetched/venv/bin/auditwheel" show "$packed"/*manylinux*"$arch.whl" | tr '\n' ' ' | grep -E "tag: +\"manylinux_2_(17|2[0-8])_$arch\""
    python3 -m zipfile -e "$packed"/*manylinux*"$arch.whl" $arch/wheel
    check_binaries $arch/{bin/kvikio,lib/libkvikio.so.1,wheel/kvikio/libkvikio.so}
    grep -rq '^ring ' $arch/share/doc/kvikio/third-party-licences.txt
    grep -rq '^ring ' "$arch"/wheel/*.dist-info

    for module in kvikio-static kvikio; do
      read -ra flags < <(PKG_CONFIG_PATH=$PWD/$arch/lib/pkgconfig pkg-config --cflags --libs $module)
      "$toolchain/bin/$arch-conda-linux-gnu-gcc" -Wall -Wextra -Werror "$here/job.c" "${flags[@]}" -o job
      with_glibc_2_28 $arch $arch/lib ./job
    done
    ln -s libkvikio.so $arch/wheel/kvikio/libkvikio.so.1
    with_glibc_2_28 $arch $arch/wheel/kvikio ./job
    [[ $(with_glibc_2_28 $arch $arch/lib $arch/bin/kvikio cat from_c.zarr --dataset u | wc -c) == 3600000 ]]
  done

  # conda-forge's Python runs on that glibc, and the system's may not.
  conda_env "$PWD/python" 'python 3.11.*' pip 'numpy 1.26.*'
  python/bin/python -m pip install --quiet --no-index "$packed"/*x86_64.whl
  with_glibc_2_28 x86_64 python/lib python/bin/python -c 'import os; assert os.confstr("CS_GNU_LIBC_VERSION") == "glibc 2.28"'
  with_glibc_2_28 x86_64 python/lib python/bin/python "$here/job.py"
}

conda() {
  MORE_CHANNEL=file://$(realpath "$packed") conda_env "$PWD/env" kvikio-rs
  env/bin/python "$here/job.py"
  "${CC:-cc}" "$here/job.c" -Ienv/include -Lenv/lib -lkvikio "-Wl,-rpath,$PWD/env/lib" -o job
  ./job
  [[ $(env/bin/kvikio cat from_c.zarr --dataset u | wc -c) == 3600000 ]]
}

"$1"
