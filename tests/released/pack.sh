#!/usr/bin/env bash
# pack.sh COMMIT VERSION PYTHON: keeps a release's headers and examples, and arrays that it has written.
# PYTHON has that release's wheel installed.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
git -C "$here/../.." archive "$1" README.md 'docs/*.md' ':!docs/reference.md' examples-c include | tar -C "$scratch" -x
mkdir "$scratch/data"
(cd "$scratch/data" && "$3" "$here/arrays.py" write "$2")
tar -C "$scratch" --sort=name --owner=0 --group=0 -cJf "$here/$2.tar.xz" .
