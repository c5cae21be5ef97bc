#!/usr/bin/env bash
# Runs `cargo test` with these arguments, and fails on any skip but for the lack of a GPU.
set -euo pipefail

log=$(mktemp)
trap 'rm -f "$log"' EXIT
"${CARGO:-cargo}" test --locked --no-fail-fast "$@" | tee "$log"

if grep -E '^test .* \.\.\. ignored' "$log" | grep -v 'ignored, needs a GPU$'; then
  echo 'error: only "needs a GPU" may skip a test' >&2
  exit 1
fi
