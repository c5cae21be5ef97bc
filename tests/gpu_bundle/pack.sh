#!/usr/bin/env bash
# Usage: pack.sh BUILT BUNDLE, where BUILT is what `make cuda-example bench wheel` has filled.
set -euo pipefail

built=$1
packed=$2
bundle=$built/bundle
limit_mib=50

rm -rf "$bundle" "$packed"
mkdir -p "$packed" "$bundle"/{bin,lib,bench,clients,mpi,python/tests}

api_tests=$("${CARGO:-cargo}" test --release --locked --test api --no-run --message-format=json |
  sed -n 's/.*"executable":"\([^"]*\/api-[^"]*\)".*/\1/p')
"$CMAKE" -S examples-c -B "$built/examples" -DCMAKE_PREFIX_PATH="$built/prefix" -DCMAKE_SKIP_RPATH=ON
"$CMAKE" --build "$built/examples"

# These pages' examples do their work only on a GPU.
rm -f "$built"/from_docs_*
awk -v stem="$built/from_docs_" \
  '/^```c$/ { file = stem (++count) ".c"; next } /^```/ { file = "" } file { print > file }' \
  docs/{cuda,getting-started,kernels,page-cache}.md
for example in "$built"/from_docs_*.c; do
  "${CC:-cc}" -Iinclude "$example" "$built"/prefix/lib*/libkvikio.so -o "$bundle/bin/$(basename "$example" .c)"
done

make -sj2 -C tests/drop_in OUT="$built/clients" WHEELS="$built/wheels" PREFIX="$built/prefix" DOUBLE="$built/double"
cp "$built"/clients/with_* tests/drop_in/{compare_clients.sh,differences.diff} "$bundle/clients"

cp "$built"/bindings/fortran_* "$bundle/bin"
# These are compiled there, for that machine's MPI.
cp -r include examples-mpi/*.[ch] benches/output{.c,_writers.h} tests/mpi/{with_mpi_io.h,reference.c} "$bundle/mpi"
cp benches/checkpoint.c "$bundle/mpi/compare.c"

cp "$api_tests" "$bundle/bin/api-tests"
cp "$built/prefix/bin/kvikio" "$built"/examples/{round_trip,read_ahead,invert} "$built/overlap" "$bundle/bin"
cp "$built"/prefix/lib*/libkvikio.so.1 "$bundle/lib"
cp -r "$built/bench/compare" "$built/bench/peer" "$built/bench/libkernel_work.so" \
  benches/{beside_cupy,arrays,compressed,selections,models,timing,bindings/read,bindings/batch}.py "$built/bindings/libin_c.so" "$bundle/bench"
"$CMAKE" --build "$built/bench" --target decoder_tests
mkdir "$bundle/decoders"
cp "$built"/bench/{decoders,decoder_tests} src/cuda/kernels/decode/decoders.fatbin "$bundle/decoders"
ldd "$built/bench/decoder_tests" | awk '/lib(blosc|lz4|snappy|zstd|z)\./ { print $3 }' | xargs cp -Lt "$bundle/decoders"
cp build/wheel/*.whl "$bundle/python"
cp tests/python/{*.py,pytest.ini} "$bundle/python/tests"
# The first reads the checkout. The second needs hdf5plugin, and no GPU.
rm "$bundle"/python/tests/test_{surface,codecs}.py
cp tests/beside_python_libraries.py "$bundle"
cp -r "$built/double" "$bundle"
strip "$bundle"/{bin,lib,double/*}/* "$bundle/bench/compare" "$bundle"/clients/with_* "$bundle"/decoders/decoder{s,_tests}

# Five of its programs each have the whole library inside.
tar -C "$bundle" -czf "$packed/contents.tar.gz" .
cp tests/gpu_bundle/run.sh "$packed/run"
size_mib=$(du -sm "$packed" | cut -f1)
echo "$packed holds $size_mib MiB, and may hold less than $limit_mib. On a GPU machine, start its ./run."
((size_mib < limit_mib))
