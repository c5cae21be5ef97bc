#!/usr/bin/env bash
# Installs those of the system's packages that the tests need and that are missing. The names are Debian's and Ubuntu's.
set -euo pipefail

missing=()
for pair in c++:g++ git:git pkg-config:pkg-config shellcheck:shellcheck gfortran:gfortran xz:xz-utils \
  mpiexec.mpich:mpich openssl:openssl nginx:nginx-light valgrind:valgrind; do
  PATH=$PATH:/usr/sbin command -v "${pair%:*}" > /dev/null || missing+=("${pair#*:}")
done
"${PYTHON:-python3}" -c 'import ensurepip' 2> /dev/null || missing+=(python3-venv)
/sbin/ldconfig -p | grep libhdf5_serial.so > /dev/null || missing+=(libhdf5-dev)
for pair in mpich:libmpich-dev blosc:libblosc-dev liblz4:liblz4-dev libzstd:libzstd-dev zlib:zlib1g-dev; do
  pkg-config --exists "${pair%:*}" 2> /dev/null || missing+=("${pair#*:}")
done
((${#missing[@]})) || exit 0

echo "The tests need these packages, which apt-get will now install: ${missing[*]}"
if ! command -v apt-get > /dev/null; then
  echo "This system has no apt-get. Install its own packages for them, and run make again." >&2
  exit 1
fi
as_root=()
((EUID == 0)) || as_root=(sudo)
"${as_root[@]}" apt-get update -q
"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qy "${missing[@]}"
