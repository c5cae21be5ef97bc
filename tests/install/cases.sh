#!/usr/bin/env bash
# Runs one test of the installed tree.
# shellcheck source=tests/harness.sh
source "$(dirname "$0")/../harness.sh"

# compile MODULE ARGUMENT...
compile() {
  local flags
  read -ra flags < <(pkg-config --cflags --libs "$1")
  "$CC" -std=c99 "${strict[@]}" "${@:2}" "${flags[@]}" "-Wl,-rpath,$libdir"
}

# run_examples FOLDER shared|static
run_examples() {
  local linkage=static
  if [[ $(readelf -d "$1/round_trip") == *libkvikio.so.1* ]]; then linkage=shared; fi
  [[ $linkage == "$2" ]]

  head -c 20000001 /dev/zero | tr '\0' '\3' > threes
  [[ $("$1/round_trip") == *"they match"* ]]
  [[ $("$1/read_ahead" threes) == *"20000001 bytes, with the sum 60000003"* ]]
  [[ $("$1/invert" threes inverted) == *"add up to 5040000252"* ]]
  tr '\3' '\374' < threes | cmp - inverted

  make -sC "$source_dir/tests/double" OUT="$BUILD/double"
  local -x LD_LIBRARY_PATH=$BUILD/double/cuda
  [[ $("$1/round_trip") == *"device memory"*"they match"* ]]
  [[ $("$1/read_ahead" threes) == *"device memory"*"sum 60000003"* ]]
}

install_and_move() {
  rm -rf "$prefix"
  "$CMAKE" --install "$BUILD" --prefix "$PWD/original"
  mv original "$prefix"
  if grep -rlF -e "$BUILD" -e "$source_dir" --include='*.cmake' --include='*.pc' "$prefix"; then
    exit 1
  fi
  use_prefix "$prefix"
  [[ $("$prefix/bin/kvikio" --version) == "kvikio $(pkg-config --variable=rs_version kvikio)" ]]
  pkg-config 'kvikio >= 24.10' 'kvikio >= 1.0' 'kvikio-static >= 24.10'
}

examples_by_cmake() {
  for choice in shared:OFF static:ON; do
    "$CMAKE" -S "$source_dir/examples-c" -B "${choice%:*}" -DCMAKE_PREFIX_PATH="$prefix" \
      -DLINK_STATIC="${choice#*:}" -DCMAKE_C_FLAGS="${strict[*]}"
    "$CMAKE" --build "${choice%:*}"
    run_examples "${choice%:*}" "${choice%:*}"
  done
}

examples_by_pkg_config() {
  for choice in shared:kvikio static:kvikio-static; do
    mkdir "${choice%:*}"
    for example in "$source_dir"/examples-c/*.c; do
      compile "${choice#*:}" "$example" -o "${choice%:*}/$(basename "$example" .c)"
    done
    run_examples "${choice%:*}" "${choice%:*}"
  done
}

a_close_beside_other_calls() {
  compile kvikio "$source_dir/tests/install/close_beside_calls.c" -pthread -rdynamic -o closing
  valgrind --quiet --error-exitcode=9 --fair-sched=yes --soname-synonyms=somalloc=nouserintercepts ./closing
}

exit_during_the_first_compile() {
  for linked in kvikio kvikio-static; do
    compile $linked "$source_dir/tests/install/exit_during_compile.c" -pthread -o exiting
    ./exiting
    for microseconds in $(seq 0 1000 15000) $(seq 20000 10000 120000); do
      timeout 30 ./exiting "$microseconds"
      timeout 30 ./exiting "$microseconds" on-another-thread
    done
  done
}

a_stream_beside_dlopen() {
  use_double
  "$CC" -DPLUGIN -shared -fPIC "$source_dir/tests/install/stream_beside_dlopen.c" -o plugin.so
  compile kvikio "$source_dir/tests/install/stream_beside_dlopen.c" -pthread -rdynamic -ldl -o waiting
  for threads in 1 8; do
    rm -rf a.zarr a.h5
    LD_LIBRARY_PATH=$double/cuda KVIKIO_NTHREADS=$threads timeout 60 ./waiting
  done
}

examples_under_valgrind() {
  local check=(valgrind --quiet --error-exitcode=9 --leak-check=full --fair-sched=yes
    '--show-leak-kinds=definite,indirect' '--errors-for-leak-kinds=definite,indirect')
  head -c 3000001 /dev/zero | tr '\0' '\3' > threes
  for example in round_trip read_ahead invert; do
    compile kvikio "$source_dir/examples-c/$example.c" -o $example
  done
  "${check[@]}" ./round_trip
  "${check[@]}" ./read_ahead threes
  "${check[@]}" ./invert threes inverted
  use_double
  LD_LIBRARY_PATH=$double/cuda "${check[@]}" ./round_trip | grep 'device memory'
  LD_LIBRARY_PATH=$double/cuda "${check[@]}" ./read_ahead threes | grep 'device memory'
}

pkg_config_through_cmake() {
  cat > CMakeLists.txt <<EOF
cmake_minimum_required(VERSION 3.20)
project(app C)
find_package(PkgConfig REQUIRED)
pkg_check_modules(KVIKIO REQUIRED IMPORTED_TARGET kvikio-static)
add_executable(app "$source_dir/examples-c/round_trip.c")
target_link_libraries(app PRIVATE PkgConfig::KVIKIO)
EOF
  "$CMAKE" -S . -B app
  "$CMAKE" --build app
  app/app
}

examples_in_the_docs() {
  use_object_server
  examples_from c c "$source_dir/README.md" "$source_dir"/docs/*.md
  for example in example*.c; do
    compile kvikio "$example" -o example
    ./example
  done

  # The manual's CMake project, around the README's program.
  cp example1.c app.c
  examples_from cmake txt "$source_dir/docs/installing.md"
  mv example1.txt CMakeLists.txt
  "$CMAKE" -S . -B app -DCMAKE_PREFIX_PATH="$prefix"
  "$CMAKE" --build app
  app/app

  # These examples check no kernel's result, so their device code can run against the double.
  use_double
  rm example*.c
  examples_from c c "$source_dir"/docs/{getting-started,page-cache}.md
  head -c 20000001 /dev/zero > input
  for example in example*.c; do
    compile kvikio "$example" -o example
    LD_LIBRARY_PATH=$double/cuda ./example input > output
    [[ $(< output) != *"No GPU"* ]]
  done
}

links_in_the_docs() {
  python3 "$source_dir/tests/install/check_links.py" "$source_dir"/*.md "$source_dir"/docs/*.md
}

exported_symbols() {
  awk '$1 == "function" { print $2 }' "$source_dir/tests/abi/baseline.txt" | LC_ALL=C sort > promised
  nm -D --defined-only "$libdir/libkvikio.so" | awk '{ print $3 }' | LC_ALL=C sort |
    diff promised -
  local dynamic
  dynamic=$(readelf -d "$libdir/libkvikio.so")
  [[ $dynamic == *"soname: [libkvikio.so.1]"* && $dynamic != *libcu* ]]

  # Rust's own names are mangled, or start with two underscores.
  nm --portability --extern-only --defined-only "$libdir/libkvikio.a" 2> /dev/null |
    awk '$2 ~ /^[BCDRT]$/ && $1 !~ /^(_ZN|_R|__|_kvikio_|rust_|anon\.)/ { print $1 }' | LC_ALL=C sort |
    diff promised -
}

the_baseline_notices_each_kind_of_change() {
  local check=("$fetched/venv/bin/python" "$source_dir/bindings/generator/check_abi.py") change
  "${check[@]}" "$prefix/include/kvikio/kvikio.h"
  for change in 's/KVIKIO_OPEN_ATOMIC 2/KVIKIO_OPEN_ATOMIC 4/' 's/kvikio_file_sync(/kvikio_file_flush(/' \
    's/uint32_t permissions;/uint64_t permissions;/' 's/^} kvikio_range;/int32_t more; &/' \
    's/(\*kvikio_callback)(void/&*/'; do
    sed "$change" "$prefix/include/kvikio/kvikio.h" > changed.h
    [[ $("${check[@]}" changed.h 2>&1) == "These promises are broken"* ]]
  done
  sed 's/^} kvikio_io_options;/int64_t more; &/' "$prefix/include/kvikio/kvikio.h" > changed.h
  [[ $("${check[@]}" changed.h 2>&1) == "These are new"* ]]
}

header_in_c_and_cpp() {
  compile kvikio "$source_dir/tests/install/version.c" -o from_c
  ./from_c
  local flags
  read -ra flags < <(pkg-config --cflags --libs kvikio)
  "${CXX:-c++}" -std=c++11 "${strict[@]}" -x c++ "$source_dir/tests/install/version.c" "${flags[@]}" \
    "-Wl,-rpath,$libdir" -o from_cpp
  ./from_cpp
}

unloading_in_flight() {
  "$CC" "${strict[@]}" "$source_dir/tests/install/plugin_host.c" -ldl -o host
  for module in kvikio kvikio-static; do
    compile "$module" -shared -fPIC "$source_dir/tests/install/plugin.c" -o plugin.so
    [[ $(nm -D --defined-only plugin.so | awk '$2 == "T" && $3 !~ /^_(init|fini)$/ { print $3 }') == start_writing ]]
    ./host ./plugin.so written
    head -c $((128 << 20)) /dev/zero | tr '\0' k | cmp - written
  done
}

tarball() {
  "$CPACK" --config "$BUILD/CPackConfig.cmake" -B "$PWD/packed"
  mkdir unpacked
  tar -xf packed/kvikio-*.tar.gz -C unpacked --strip-components=1
  local licences=unpacked/share/doc/kvikio/third-party-licences.txt
  grep -q '^ring ' $licences
  grep -q 'Meta Platforms' $licences
  if grep -q '^shuttle ' $licences; then exit 1; fi
  rm $licences
  diff <(cd "$prefix" && find . | sort) <(cd unpacked && find . | sort)
  use_prefix "$PWD/unpacked"
  compile kvikio "$source_dir/examples-c/round_trip.c" -o round_trip
  ./round_trip
}

[[ $1 == install_and_move ]] || use_prefix "$prefix"
"$1"
