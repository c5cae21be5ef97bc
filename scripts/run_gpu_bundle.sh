#!/usr/bin/env bash
# Runs the bundle on a GPU machine.
#   run FOLDER                   the tests, the examples and the benchmark
#   run FOLDER tests [FILTER]    the tests and the examples
#   run FOLDER bench [GROUP...]  the benchmark
# FOLDER needs 6 GiB on a disk that allows direct I/O, and that libcufile accepts.
set -euo pipefail

bundle=$(cd "$(dirname "$0")" && pwd)
scratch=$(mktemp -d "$(realpath "${1:?name a folder for scratch files}")/kvikio-XXXXXX")
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

tests() {
  local -x LD_LIBRARY_PATH=$bundle/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
  timeout 60 "$bundle/bin/kvikio" doctor
  timeout 60 "$bundle/bin/round_trip" | tee output
  grep -q 'device memory' output
  head -c 20000001 /dev/zero | tr '\0' '\3' > threes
  timeout 60 "$bundle/bin/read_ahead" threes | grep 'sum 60000003'
  timeout 60 "$bundle/bin/overlap" threes | grep 'sum 60000003'
  TEST_BUNDLE=$bundle TEST_SCRATCH=$scratch \
    timeout 400 "$bundle/bin/api-tests" --include-ignored --test-threads 8 --quiet \
    --skip real_nvrtc:: "$@"
}

bench() {
  timeout 900 "$bundle/bench/compare" "$scratch" "$@"
}

case ${2:-all} in
  tests) tests "${@:3}" ;;
  bench) bench "${@:3}" ;;
  all) tests; bench ;;
  *) echo "usage: run FOLDER [tests [FILTER] | bench [GROUP...]]" >&2; exit 2 ;;
esac
