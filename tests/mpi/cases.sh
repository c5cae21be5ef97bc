#!/usr/bin/env bash
# Runs one test of examples-mpi.
# shellcheck source=tests/harness.sh
source "$(dirname "$0")/../harness.sh"

built=$BUILD/tests/mpi/built
# Debian's names tell MPICH from Open MPI.
suffix=
if command -v mpiexec.mpich > /dev/null; then suffix=.mpich; fi

# on RANKS COMMAND...
on() {
  timeout 100 "mpiexec$suffix" -launcher fork -hosts 127.0.0.1 -n "$@"
}

# holds_step N STEPS
holds_step() {
  rm -f expected
  on 2 "$built/reference" expected "$1" "$2"
  cmp expected state
}

# dump SERIES FIELD [SELECTION]
dump() {
  "$prefix/bin/kvikio" cat "$1" --dataset "$2" ${3:+"--select=$3"}
}

# The series "whole" is from a run of 12 outputs that was never stopped.
run_without_a_stop() {
  on 1 "$built/heat_c" whole 23 24 2
}

# Prints the step at which a restart from "series" begins, and fails unless the steps there are those of "whole".
last_whole_step() {
  local times=() field
  on 1 "$built/heat_c" series 23 0 2 >&2 || return
  read -rd '' -a times < <(dump series time | od -An -v -tf8) || true
  for field in ${times:+u time}; do
    cmp <(dump series "$field") <(dump whole "$field" "$((times[0] / 2 - 1)):$((times[-1] / 2))") >&2 || return
  done
  echo "${times:+${times[-1]}}"
}

mpi_build() {
  rm -rf "$built"
  "$CMAKE" -S "$source_dir/examples-mpi" -B "$built" -DCMAKE_PREFIX_PATH="$prefix" -DMPI_EXECUTABLE_SUFFIX="$suffix" \
    -DCMAKE_C_FLAGS="${strict[*]}" -DCMAKE_Fortran_FLAGS="-std=f2018 -Wall -Wextra -Werror"
  "$CMAKE" --build "$built" --parallel 2
  local flags
  use_prefix "$prefix"
  read -ra flags < <(pkg-config --cflags --libs kvikio)
  for program in tests/mpi/reference benches/checkpoint benches/output; do
    "mpicc$suffix" "${strict[@]}" -I"$source_dir/examples-mpi" -I"$source_dir/tests/mpi" "$source_dir/$program.c" \
      "${flags[@]}" "-Wl,-rpath,$libdir" -o "$built/$(basename $program)"
  done
  for library in kill_in_write fail_at_call; do
    "$CC" "${strict[@]}" -shared -fPIC "$source_dir/tests/mpi/$library.c" -ldl -o "$built/$library.so"
  done
  [[ $(on 2 "$built/output" . 20 2 1) == *'without output'*'A series'* ]]
  [[ $(on 2 "$built/checkpoint" . 20 1) == *slowest*ratio*fastest*ratio* ]]
}

mpi_restarts() {
  for pair in c:fortran fortran:c; do
    rm -f state
    [[ $(on 2 "$built/checkpoint_${pair%:*}" state 37) == *began*began* ]]
    holds_step 37 1
    [[ $(on 3 "$built/checkpoint_${pair#*:}" state 37 3 1 1) == *restarted*restarted*restarted* ]]
    holds_step 37 2
    on 4 "$built/checkpoint_${pair%:*}" state 37 1 2 2
    on 1 "$built/checkpoint_${pair#*:}" state 37
    holds_step 37 4
    if on 2 "$built/checkpoint_${pair%:*}" state 36 2> said; then exit 1; fi
    grep 'another size' said

    # Some ranks have no element.
    rm state
    on 4 "$built/checkpoint_${pair%:*}" state 3
    on 4 "$built/checkpoint_${pair#*:}" state 3 4 1 1
    holds_step 3 2
  done
}

mpi_killed_rank() {
  for language in c fortran; do
    rm -f state
    on 2 "$built/checkpoint_$language" state 64
    if on 2 env LD_PRELOAD="$built/kill_in_write.so" "$built/checkpoint_$language" state 64 2 1 1; then exit 1; fi
    [[ -s state.new ]]
    holds_step 64 1

    truncate -s 9M state.new
    on 3 "$built/checkpoint_$language" state 64
    [[ ! -e state.new ]]
    holds_step 64 2
  done
}

mpi_failed_write() {
  on 2 "$built/checkpoint_c" state 64
  ln -s /dev/full state.new
  for language in c fortran; do
    if on 2 "$built/checkpoint_$language" state 64 2> said; then exit 1; fi
    grep 'No space left' said
    holds_step 64 1
  done
}

mpi_shared_cores() {
  local alone each
  alone=$(on 1 "$built/checkpoint_c" state 8 | awk '{ print $(NF - 1) }')
  each=$(on 2 "$built/checkpoint_c" state 8 | awk '{ print $(NF - 1) }' | uniq)
  # No process takes more than 16.
  ((alone == 16 ? each >= 8 : each == (alone > 1 ? alone / 2 : 1)))
}

mpi_series_restarts() {
  run_without_a_stop
  for pair in c:fortran fortran:c; do
    rm -rf series
    [[ $(on 2 "$built/heat_${pair%:*}" series 23 8 2) == *'step 0.'* ]]
    [[ $(on 3 "$built/heat_${pair#*:}" series 23 16 2) == *'step 8.'* ]]
    [[ $(on 1 "$built/heat_${pair%:*}" series 23 24 2) == *'step 16.'* ]]
    cmp <(dump series u) <(dump whole u)
    (($(dump series u | wc -c) == 12 * 23 ** 3 * 8))
  done
}

mpi_series_kills() {
  run_without_a_stop
  RANDOM=21
  local kills=0 keep last now ranks
  for keep in 0 2 0 2 0 1; do
    rm -rf series
    last=0
    for _ in {1..8}; do
      ranks=$((RANDOM % 3 + 1))
      on $ranks env LD_PRELOAD="$built/fail_at_call.so" FAIL_RANK=$((RANDOM % ranks)) FAIL_CALL=$((RANDOM % 50 + 1)) \
        "$built/heat_c" series 23 24 2 $keep > said 2>&1 || kills=$((kills + 1))
      # Otherwise the next run finds the files as the kill has left them.
      ((RANDOM % 2)) || continue
      now=$(last_whole_step)
      ((${now:-0} >= last))
      last=${now:-0}
    done
    on 2 "$built/heat_fortran" series 23 24 2 $keep
    cmp <(dump series u) <(dump whole u "$((keep ? -keep : 0)):")
    [[ -z $(find series -name '.*') ]]
  done
  ((kills > 15))
}

mpi_series_full_disk() {
  run_without_a_stop
  for rank in 0 1; do
    rm -rf series
    on 3 "$built/heat_c" series 23 8 2
    if on 3 env LD_PRELOAD="$built/fail_at_call.so" FULL_DISK=1 FAIL_RANK=$rank FAIL_CALL=$((rank ? 6 : 25)) \
      "$built/heat_c" series 23 24 2 2> said; then exit 1; fi
    grep 'No space left' said
    (($(last_whole_step) >= 8))
    on 2 "$built/heat_c" series 23 24 2
    cmp <(dump series u) <(dump whole u)
  done
}

"$1"
