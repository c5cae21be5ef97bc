# `make demo` needs Rust and a C compiler. The other targets install the system's packages in
# tests/requirements/system.sh, and fetch their other tools from PyPI and conda-forge into build/.

CARGO ?= cargo
PYTHON ?= python3
# Relative, since make would split a checkout's path at a space.
OUT := build/make
VENV := $(OUT)/venv
export CARGO_TARGET_DIR := $(CURDIR)/target

ifneq ($(word 2,$(CURDIR)),)
ifneq ($(filter-out demo clean,$(MAKECMDGOALS)),)
$(error The tests preload a library, which needs a checkout without a space in its path)
endif
endif

TOOLS := $(VENV)/installed
CMAKE := $(VENV)/bin/cmake

.PHONY: demo test system release conda test-release test-arm lint test-rust test-install header kernels bindings chart nvrtc julia servers python wheel peer library cuda-example bench bench-bindings bench-remote bench-arrays bench-output gpu-bundle clean
.NOTPARALLEL:

# The example reads plain files, so the formats and the network are left out, which builds much sooner.
demo:
	$(CARGO) build --release --locked --lib --no-default-features --target-dir $(OUT)/demo
	$(CC) -std=c99 -O2 -Iinclude examples-c/round_trip.c $(OUT)/demo/release/libkvikio.a \
		-lpthread -ldl -lm -lrt -lutil -o $(OUT)/round_trip
	cd $(OUT) && ./round_trip

test: lint test-rust test-install cuda-example bench

system:
	@PYTHON=$(PYTHON) tests/requirements/system.sh

lint: $(TOOLS) $(OUT)/python/installed
	$(CARGO) fmt --check
	$(CARGO) clippy --locked --all-targets -- -D warnings
	$(CARGO) clippy --locked --no-default-features -- -D warnings
	shellcheck -x .ci/run packaging/*.sh tests/*.sh tests/*/*.sh
	$(VENV)/bin/ruff format --check benches bindings cmake packaging src tests
	$(VENV)/bin/ruff check benches bindings cmake packaging src tests
	$(VENV)/bin/mypy bindings/generator cmake src
	$(VENV)/bin/mypy --python-executable $(OUT)/python/bin/python bindings/python/kvikio bindings/python/*.py benches
	$(VENV)/bin/python src/cuda/kernels/build.py --check
	$(VENV)/bin/python bindings/generator/generate.py --check
	$(VENV)/bin/python bindings/generator/check_abi.py
	$(VENV)/bin/python benches/build_chart.py --check

# ctest, in the next target, runs those that are left out here.
test-rust: | system
	tests/cargo_test.sh -- --skip real_nvrtc:: --skip real_servers::

test-install: library
	cd $(OUT)/library && $(abspath $(VENV))/bin/ctest --parallel 2 --output-on-failure --no-tests=error

header:
	UPDATE_HEADER=1 $(CARGO) test --test header

kernels: $(TOOLS)
	$(VENV)/bin/python src/cuda/kernels/build.py

bindings: $(TOOLS)
	$(VENV)/bin/python bindings/generator/generate.py
	$(VENV)/bin/python bindings/generator/check_abi.py --add

chart:
	$(PYTHON) benches/build_chart.py

nvrtc: $(OUT)/nvrtc

julia: $(OUT)/julia-oldest $(OUT)/julia-current

servers: $(OUT)/minio $(OUT)/boto3

python: $(OUT)/python/installed $(OUT)/hdf5

wheel: $(OUT)/python/installed
	$(OUT)/python/bin/pip wheel --quiet --no-deps --no-build-isolation --wheel-dir build/wheel .
	$(OUT)/python/bin/pip install --quiet --no-deps --force-reinstall build/wheel/*.whl

peer: $(OUT)/wheels $(OUT)/nvcc

library: $(TOOLS)
	$(CMAKE) -S . -B $(OUT)/library -DKVIKIO_CARGO_TARGET_DIR=$(CARGO_TARGET_DIR)
	$(CMAKE) --build $(OUT)/library
	$(CMAKE) --install $(OUT)/library --prefix $(abspath $(OUT))/prefix

# Builds examples-c/overlap.cu, which needs a GPU to run.
cuda-example: library $(OUT)/nvcc
	$(OUT)/nvcc/nvidia/cu13/bin/nvcc -O2 -arch=sm_80 -gencode arch=compute_90,code=sm_90 \
		-Werror all-warnings -Xcompiler -Wall,-Wextra,-Werror examples-c/overlap.cu \
		-I$(OUT)/prefix/include $(addprefix -L,$(OUT)/nvcc/nvidia/cu13/lib $(OUT)/prefix/lib $(OUT)/prefix/lib64) \
		-lkvikio -o $(OUT)/overlap

# Builds the benchmark, which needs a GPU to run.
bench: library $(OUT)/wheels $(OUT)/nvcc
	$(MAKE) -sC tests/double OUT=$(abspath $(OUT))/double
	$(CMAKE) -S benches -B $(OUT)/bench -DCMAKE_PREFIX_PATH=$(abspath $(OUT))/prefix \
		-DWHEELS=$(OUT)/wheels -DNVCC=$(OUT)/nvcc -DCUDA_STUB=$(OUT)/double/cuda/libcuda.so.1 \
		-DCMAKE_EXE_LINKER_FLAGS=-Wl,--allow-shlib-undefined
	$(CMAKE) --build $(OUT)/bench
	$(MAKE) -sC benches/bindings OUT=$(abspath $(OUT))/bindings PREFIX=$(abspath $(OUT))/prefix

# Runs the benchmarks of the bindings, which need no GPU.
bench-bindings: bench julia wheel
	cd $(OUT)/bindings && export LD_LIBRARY_PATH=$$(echo ../prefix/lib*) JULIA_LOAD_PATH=../prefix/share/kvikio/julia:@stdlib && \
		./fortran_read && ../julia-current/bin/julia $(CURDIR)/benches/bindings/read.jl libin_c.so && \
		../python/bin/python $(CURDIR)/benches/bindings/read.py ./libin_c.so && rm bindings.bin && \
		../python/bin/python $(CURDIR)/benches/bindings/batch.py .

# Runs the benchmark of remote files, which needs nginx with its echo module. The peer needs some driver.
bench-remote: bench
	LD_LIBRARY_PATH=$(abspath $(OUT))/double/cuda $(PYTHON) benches/remote/compare.py $(OUT)/bench $(ROWS)

# Runs the rows of the benchmark of arrays that need no GPU.
bench-arrays: wheel
	$(OUT)/python/bin/python benches/arrays.py $(OUT) host
	$(OUT)/python/bin/python benches/selections.py $(OUT) stations rows
	$(OUT)/python/bin/python benches/compressed.py $(OUT) large
	$(OUT)/python/bin/python benches/long_series.py $(OUT)

# Runs the solver's output beside ADIOS2 and parallel HDF5, on a GPU if there is one.
RANKS ?= 1
bench-output: $(OUT)/output
	$(OUT)/writers/bin/mpiexec -launcher fork -hosts 127.0.0.1 -n $(RANKS) $< $(OUT) 384 10 3

$(OUT)/output: library $(OUT)/writers
	$(CC) -O2 -Wall -Wextra -Werror -DWITH_PEERS -DADIOS2_USE_MPI -Iinclude -Iexamples-mpi -isystem $(OUT)/writers/include \
		benches/output.c $(foreach folder,$(abspath $(OUT)/writers/lib $(wildcard $(OUT)/prefix/lib*)),-L$(folder) -Xlinker -rpath=$(folder)) \
		-lkvikio -ladios2_c_mpi -ladios2_c -lhdf5 -lmpi -o $@

gpu-bundle: cuda-example bench wheel
	CMAKE=$(CMAKE) tests/gpu_bundle/pack.sh $(abspath $(OUT)) build/gpu-bundle

# Packs the tarballs and wheels for x86-64 and aarch64, on an x86-64 machine.
release: $(OUT)/toolchain
	rm -rf build/release && mkdir build/release
	packaging/release.sh x86_64 build/release
	packaging/release.sh aarch64 build/release

conda: $(OUT)/toolchain
	rm -rf build/conda
	$(OUT)/toolchain/bin/rattler-build build --recipe packaging/conda --channel conda-forge --output-dir build/conda

test-release: release conda
	tests/packages/check.sh release
	tests/packages/check.sh conda

test-arm: $(OUT)/toolchain $(OUT)/hdf5-aarch64
	tests/packages/on_arm.sh

clean:
	rm -rf build target

$(TOOLS): tests/requirements/tools.txt | system
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet -r $<
	touch $@

$(OUT)/python/installed: tests/requirements/python.txt | system
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet -r $<
	touch $@

$(OUT)/julia-oldest: PACKAGES := 'julia 1.10.*'
$(OUT)/julia-current: PACKAGES := 'julia 1.12.*'
$(OUT)/minio: PACKAGES := minio-server
$(OUT)/hdf5: PACKAGES := 'hdf5 2.* nompi*'
$(OUT)/hdf5-aarch64: PACKAGES := 'hdf5 1.14.* nompi*'
$(OUT)/hdf5-aarch64: private export CONDA_SUBDIR := linux-aarch64
$(OUT)/writers: PACKAGES := 'libadios2 * mpi_mpich*' 'hdf5 * mpi_mpich*'
$(OUT)/toolchain: PACKAGES := 'rust 1.94.*' 'rust-std-aarch64-unknown-linux-gnu 1.94.*' qemu-execve-aarch64 rattler-build \
	$(foreach arch,64 aarch64,'sysroot_linux-$(arch) 2.28.*' 'gcc_impl_linux-$(arch) 14.*') 'gxx_impl_linux-aarch64 14.*'
$(addprefix $(OUT)/,julia-oldest julia-current minio hdf5 hdf5-aarch64 writers toolchain): | $(TOOLS)
	$(VENV)/bin/python tests/requirements/conda_env.py $(abspath $@) $(PACKAGES) || { rm -rf $@; exit 1; }

$(OUT)/wheels: benches/requirements.txt
$(OUT)/nvcc: tests/requirements/nvcc.txt
$(OUT)/nvrtc: tests/requirements/nvrtc.txt
$(OUT)/wheels $(OUT)/nvcc $(OUT)/nvrtc: | $(TOOLS)
	rm -rf $@
	$(VENV)/bin/pip install --quiet --no-deps --only-binary=:all: --target $@ -r $<

$(OUT)/boto3: tests/requirements/boto3.txt | $(TOOLS)
	rm -rf $@
	$(VENV)/bin/pip install --quiet --target $@ -r $<
