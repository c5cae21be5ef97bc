#!/usr/bin/env bash
# Runs one test of the Python package.
# shellcheck source=tests/harness.sh
source "$(dirname "$0")/../harness.sh"

python=$fetched/python/bin/python

python_from_git() {
  commit_the_working_tree origin
  "$python" -m pip wheel --quiet --no-deps "git+file://$PWD/origin"
  "$python" -m pip install --quiet --no-deps --force-reinstall kvikio_rs-*.whl
  [[ $("$python" -c 'import kvikio; print(kvikio.library_version)') == "$(basename kvikio_rs-*.whl | cut -d- -f2)" ]]
}

python_package() {
  use_double
  # conda's libhdf5 needs a newer OpenSSL than the one that Python would load first.
  LD_PRELOAD=$fetched/hdf5/lib/libcrypto.so.3:$fetched/hdf5/lib/libssl.so.3 \
    LD_LIBRARY_PATH=$double/cuda:$double/cufile "$python" -m pytest -q -p no:cacheprovider --basetemp=pytest \
    --hdf5="$(/sbin/ldconfig -p | awk '/libhdf5_serial.so.103 / { print $NF }')" --hdf5="$fetched/hdf5" "$source_dir/tests/python"
}

python_every_export() {
  use_double
  LD_LIBRARY_PATH=$double/cuda:$double/cufile "$python" "$source_dir/tests/python/every_export.py"
}

python_on_an_object_store() {
  "$python" "$source_dir/tests/python/on_object_store.py" "$fetched/minio/bin/minio"
}

python_kills() {
  use_double
  LD_PRELOAD=$double/faults/libfaults.so "$python" "$source_dir/tests/python/kill_at_each_write.py"
  LD_PRELOAD=$double/faults/libfaults.so "$python" "$source_dir/tests/python/kill_while_growing.py"
}

"$1"
