#!/usr/bin/env bash
# Runs one test for each release that pack.sh has kept.
# shellcheck source=tests/harness.sh
source "$(dirname "$0")/../harness.sh"

python=$fetched/python/bin/python

# With the release's headers, as a program that was built then, and with today's, as one that is built again.
released_programs() {
  use_object_server
  examples_from c c README.md docs/*.md
  examples_from cpp cpp README.md docs/*.md
  head -c 1000001 /dev/zero | tr '\0' '\3' > threes
  for headers in "$PWD/include" "$prefix/include"; do
    local flags=("-I$headers" "-L$libdir" -lkvikio "-Wl,-rpath,$libdir" -o example)
    for example in example*.c example*.cpp; do
      if [[ $example == *.c ]]; then "$CC" -std=c99 "$example" "${flags[@]}"; else "${CXX:-c++}" -std=c++17 "$example" "${flags[@]}"; fi
      (mkdir -p "${headers//\//_}${example##*.}" && cd "$_" && ../example)
    done
    for example in "round_trip:they match" "read_ahead:the sum 3000003" "invert:add up to 252000252"; do
      "$CC" -std=c99 "examples-c/${example%:*}.c" "${flags[@]}"
      case $example in round*) ./example ;; read*) ./example threes ;; *) ./example threes inverted ;; esac | grep "${example#*:}"
    done
  done
}

released_python_programs() {
  use_double
  examples_from python py docs/*.md
  for example in example*.py; do
    LD_LIBRARY_PATH=$double/cuda "$python" "$example"
  done
}

released_data() {
  cd data
  "$python" "$source_dir/tests/released/arrays.py" check "$(basename "$release" .tar.xz)"
}

[[ $1 != released_programs ]] || use_prefix "$prefix"
for release in "$source_dir"/tests/released/*.tar.xz; do
  cd "$(mktemp -d -p "$scratch")"
  tar -xf "$release"
  "$1"
done
