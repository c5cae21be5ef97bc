#!/usr/bin/env bash
# Runs the bundle on a GPU machine.
#   run FOLDER                   all of the below
#   run FOLDER tests [FILTER]    the tests and the examples
#   run FOLDER bench [GROUP...]  the benchmark of I/O
#   run FOLDER python            the test beside CuPy and PyTorch, and the benchmark beside CuPy
#   run FOLDER package [ARG...]  the Python package's tests, with these arguments for pytest
#   run FOLDER arrays [PART...]  the benchmark of arrays, whose parts are host and device
#   run FOLDER decoders          the decoding kernels' tests, with mutated streams and compute-sanitizer
#   run FOLDER nvcomp [MIB...]   the decoding kernels beside libnvcomp.so.6, whose folder is in LD_LIBRARY_PATH
#   run FOLDER compressed [PART...]  the benchmark of compressed arrays, whose parts are rates, short, memory and large
#   run FOLDER selections [PART...]  the benchmark of selections, whose parts are stations, rows and crops
#   run FOLDER models [LOADER...]    the benchmark of loading a model
#   run FOLDER fortran           the Fortran example and tests, and Fortran and Python beside C
#   run FOLDER mpi               the MPI examples, and their benchmarks; MPIEXEC may name the launcher
# FOLDER needs 10 GiB, or 17 for arrays, compressed and models, on a disk that allows direct I/O, and that libcufile accepts.
set -euo pipefail

scratch=$(mktemp -d "$(realpath "${1:?name a folder for scratch files}")/kvikio-XXXXXX")
trap 'rm -rf "$scratch"' EXIT
bundle=$scratch/bundle
mkdir "$bundle"
tar -C "$bundle" -xzf "$(dirname "$0")/contents.tar.gz"
usage=$(sed -n 's/^#   //p' "$0")
cd "$scratch"
export LD_LIBRARY_PATH=$bundle/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} XDG_CACHE_HOME=$scratch

# in_wheels PATTERN: prints the first such file among Python's packages, if there is one.
in_wheels() {
  python3 -c 'import glob, sys; print(*[file for folder in sys.path for file in glob.glob(f"{folder}/{sys.argv[1]}")][:1])' "$1" || true
}

# The machine may have no other libhdf5 than that in h5py's wheel.
export KVIKIO_HDF5_LIBRARY=${KVIKIO_HDF5_LIBRARY:-$(in_wheels 'h5py.libs/libhdf5-*')}
export TEST_HDF5_LIBRARY=$KVIKIO_HDF5_LIBRARY

# with_package SECONDS ARGUMENT...: runs Python with the wheel installed.
with_package() {
  [[ -d site ]] || python3 -m pip install --quiet --no-index --no-deps --target site "$bundle"/python/*.whl
  PYTHONPATH=$scratch/site${PYTHONPATH:+:$PYTHONPATH} timeout "$1" python3 "${@:2}"
}

package() {
  with_package 400 -m pytest -q -p no:cacheprovider --basetemp=pytest --gpu "$bundle/python/tests" "$@"
}

benchmark() {
  with_package 500 "$bundle/bench/$1.py" . "${@:2}"
}

tests() {
  timeout 60 "$bundle/bin/kvikio" doctor
  timeout 60 "$bundle/bin/round_trip" | tee output
  grep -q 'device memory' output
  head -c 20000001 /dev/zero | tr '\0' '\3' > threes
  timeout 60 "$bundle/bin/read_ahead" threes | grep 'sum 60000003'
  timeout 60 "$bundle/bin/overlap" threes | grep 'sum 60000003'
  timeout 60 "$bundle/bin/invert" threes inverted | tee output
  grep -q 'device memory' output
  grep -q 'add up to 5040000252' output
  tr '\3' '\374' < threes | cmp - inverted
  for example in "$bundle"/bin/from_docs_*; do
    timeout 60 "$example" threes
  done > output
  if grep 'No GPU' output; then exit 1; fi
  grep 'add up to 60000003' output
  # In AUTO, only the peer would take cuFile's fallback.
  mkdir clients
  (cd clients && KVIKIO_COMPAT_MODE=ON LD_LIBRARY_PATH=$bundle/bench/peer:$LD_LIBRARY_PATH \
    "$bundle/clients/compare_clients.sh" "$bundle/clients")
  TEST_BUNDLE=$bundle TEST_SCRATCH=$scratch \
    timeout 400 "$bundle/bin/api-tests" --include-ignored --test-threads 8 --quiet \
    --skip real_nvrtc:: --skip real_servers:: "$@"
}

bench() {
  # The machine may have no other cuBLAS than that in NVIDIA's wheel.
  LD_LIBRARY_PATH=$LD_LIBRARY_PATH:$(dirname "$(in_wheels 'nvidia/*/lib/libcublas.so.*')") timeout 1500 "$bundle/bench/compare" "$scratch" "$@"
}

python() {
  timeout 120 python3 "$bundle/beside_python_libraries.py"
  timeout 300 python3 "$bundle/bench/beside_cupy.py"
}

# with_decoders SECONDS COMMAND...: runs a program that needs the codecs' libraries.
with_decoders() {
  (cd "$bundle/decoders" && LD_LIBRARY_PATH=$PWD:$LD_LIBRARY_PATH timeout "$@")
}

decoders() {
  with_decoders 200 ./decoder_tests 150 100000 decoders.fatbin
  with_decoders 300 compute-sanitizer --error-exitcode 1 ./decoder_tests 12 2000 decoders.fatbin
}

nvcomp() {
  with_decoders 400 ./decoders decoders.fatbin "$@"
}

fortran() {
  timeout 60 "$bundle/bin/fortran_field" | tee output
  grep -q 'device memory' output
  for part in host devices kernel_results; do
    timeout 60 "$bundle/bin/fortran_tests" $part
  done
  timeout 120 "$bundle/bin/fortran_read"
  with_package 120 "$bundle/bench/read.py" "$bundle/bench/libin_c.so"
  benchmark batch
}

mpi() {
  local on
  read -ra on <<< "timeout 300 ${MPIEXEC:-mpiexec} -n"
  for program in checkpoint reference compare heat output; do
    mpicc -O2 -I"$bundle/mpi/include" "$bundle/mpi/$program.c" "$bundle/lib/libkvikio.so.1" -o "run_$program"
  done
  "${on[@]}" 2 ./run_checkpoint state 131 | tee output
  "${on[@]}" 4 ./run_checkpoint state 131 2 2 1 | tee -a output
  "${on[@]}" 3 ./run_checkpoint state 131 1 3 1 | tee -a output
  [[ $(grep -c 'restarted.*device memory' output) == 7 ]]
  "${on[@]}" 2 ./run_reference expected 131 3
  cmp expected state
  "${on[@]}" 2 ./run_compare . 512 5
  CUDA_VISIBLE_DEVICES='' "${on[@]}" 1 ./run_heat on_host 67 60 5 | grep 'host memory'
  for ranks in 2 3 1; do
    "${on[@]}" $ranks ./run_heat on_device 67 $((ranks == 1 ? 60 : 10 * ranks)) 5 | grep 'device memory'
  done
  cmp <("$bundle/bin/kvikio" cat on_host --dataset u) <("$bundle/bin/kvikio" cat on_device --dataset u)
  "${on[@]}" 1 ./run_output . 384 10 3
}

case ${2:-all} in
  tests) tests "${@:3}" ;;
  bench) bench "${@:3}" ;;
  python) python ;;
  package) package "${@:3}" ;;
  decoders) decoders ;;
  nvcomp) nvcomp "${@:3}" ;;
  arrays | compressed | selections | models) benchmark "${@:2}" ;;
  fortran) fortran ;;
  mpi) mpi ;;
  all)
    tests; decoders; python; package; fortran; mpi; bench; nvcomp
    for name in arrays compressed selections models; do benchmark $name; done
    ;;
  *) echo "$usage" >&2; exit 2 ;;
esac
