#!/usr/bin/env bash
# Runs one test of the installed Fortran module.
# shellcheck source=tests/harness.sh
source "$(dirname "$0")/../harness.sh"
# shellcheck source=tests/struct_layouts.sh
source "$source_dir/tests/struct_layouts.sh"

# One test passes an assumed-size array on purpose, which newer compilers find surprising.
standard=(-std=f2018 "${strict[@]}" -Wno-surprising)

# compile_module FLAG...
compile_module() {
  local sources
  read -ra sources < <(pkg-config --variable=fortran_sources kvikio)
  "$FC" "$@" -c "${sources[@]}"
}

# link ARGUMENT...
link() {
  local flags
  read -ra flags < <(pkg-config --libs kvikio)
  "$FC" "$@" kvikio*.o "${flags[@]}" "-Wl,-rpath,$libdir"
}

run_tests() {
  link "$@" "$source_dir"/tests/fortran/{checks,sections,files,arrays,output,devices,main}.f90 -o tests
  (cd "$(mktemp -d -p .)" && ../tests host && LD_LIBRARY_PATH=$double/cuda ../tests devices)
}

fortran_api() {
  compile_module "${standard[@]}" -O2
  run_tests "${standard[@]}" -O2
  use_object_server
  ./tests remote
  if ./tests without_stat 2> said; then exit 1; fi
  grep 'kvikio: .*absent.bin.*No such file' said
}

fortran_with_other_flags() {
  compile_module -fdefault-integer-8 -fdefault-real-8
  cat > wide.f90 <<EOF
use kvikio
type(kvikio_file) :: file
integer :: status
call kvikio_open(file, "wide", "w", atomic=.false., stat=status)
call kvikio_write(file, [1.0, 2.0], [5], [3], offset=1)
end
EOF
  link -fdefault-integer-8 -fdefault-real-8 wide.f90 -o program
  ./program
  (($(wc -c < wide) == 33))
  compile_module -g -fcheck=all -finit-integer=7
  run_tests -g -fcheck=all
  compile_module -Ofast -flto
  run_tests -O3 -flto
}

fortran_raw_layer() {
  struct_layouts "$prefix/include" > layouts.txt
  (($(wc -l < layouts.txt) > 100))
  {
    echo 'use iso_c_binding; use kvikio; implicit none; type(c_funptr), volatile :: address'
    awk '$1 == "function" { print "address = c_funloc(" $2 ")" }' "$source_dir/tests/abi/baseline.txt"
    while read -r name member offset size; do
      echo "block; type($name), target :: it"
      echo "if (transfer(c_loc(it%$member), 0_8) - transfer(c_loc(it), 0_8) /= $offset) error stop '$member'"
      echo "if (c_sizeof(it) /= $size) error stop '$name'"
      [[ $member != struct_size ]] || echo "if (it%struct_size /= $size) error stop '$name'"
      echo 'end block'
    done < layouts.txt
    echo end
  } > raw.f90
  compile_module
  link -ffree-line-length-none raw.f90 -o raw
  ./raw
}

fortran_by_cmake() {
  for choice in shared:OFF static:ON; do
    "$CMAKE" -S "$source_dir/examples-fortran" -B "${choice%:*}" -DCMAKE_PREFIX_PATH="$prefix" \
      -DLINK_STATIC="${choice#*:}" -DCMAKE_Fortran_FLAGS="${standard[*]}"
    "$CMAKE" --build "${choice%:*}" --parallel 2
    [[ $("${choice%:*}/field") == *"host memory"*"1000000 values were squared"* ]]
  done
  [[ $(readelf -d shared/field) == *libkvikio.so.1* && $(readelf -d static/field) != *libkvikio* ]]

  printf 'cmake_minimum_required(VERSION 3.20)\nproject(app C)\nfind_package(kvikio REQUIRED COMPONENTS Fortran)\n' \
    > CMakeLists.txt
  if "$CMAKE" -S . -B app -DCMAKE_PREFIX_PATH="$prefix" 2> said; then exit 1; fi
  grep 'The component Fortran needs' said

  cat > CMakeLists.txt <<EOF
cmake_minimum_required(VERSION 3.20)
project(app Fortran)
add_subdirectory("$source_dir" kvikio)
add_executable(field "$source_dir/examples-fortran/field.f90")
target_link_libraries(field PRIVATE kvikio::fortran)
EOF
  "$CMAKE" -S . -B parent -DCMAKE_Fortran_FLAGS=-fno-automatic -DKVIKIO_CARGO_TARGET_DIR="$CARGO_TARGET_DIR"
  "$CMAKE" --build parent --parallel 2
  parent/field
}

fortran_in_the_docs() {
  examples_from fortran f90 "$source_dir"/docs/*.md
  compile_module
  for example in example*.f90; do
    link "${standard[@]}" "$example" -o example
    ./example
    LD_LIBRARY_PATH=$double/cuda ./example
  done

  cp example1.f90 app.f90
  examples_from cmake txt "$source_dir/docs/fortran.md"
  cat <(echo 'cmake_minimum_required(VERSION 3.20)') example1.txt > CMakeLists.txt
  rm ./*.mod
  "$CMAKE" -S . -B app -DCMAKE_PREFIX_PATH="$prefix"
  "$CMAKE" --build app --parallel 2
  app/app
}

export FC=${FC:-gfortran}
use_prefix "$prefix"
use_double
"$1"
