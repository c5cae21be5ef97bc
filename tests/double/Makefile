# Builds the test doubles into $(OUT), each in its own folder so that a test can leave one out.
OUT ?= ../../target/double
FLAGS := -std=c++17 -O1 -g -ffp-contract=off -Wall -Wextra -Werror -Wno-unknown-pragmas -fno-strict-aliasing \
	-shared -fPIC -pthread
KERNELS := ../../src/cuda/kernels
FAULTS := $(OUT)/faults/libfaults.so
CUDA := $(OUT)/cuda/libcuda.so.1

# Tests may run this side by side, so each library appears under its name only when whole.
LINK = mkdir -p $(@D) && $(CXX) $(FLAGS) -Wl,-soname,$(@F) -Wl,-rpath,'$$ORIGIN/../faults' \
	$(filter-out %.hpp %.cu,$^) -ldl -o $@.$$$$ && mv $@.$$$$ $@

CUFILES := $(OUT)/cufile/libcufile.so.0 $(OUT)/older-cufile/libcufile.so.0

all: $(CUFILES) $(OUT)/nvtx/libprofiler.so

$(FAULTS): faults.cpp system_calls.cpp faults.hpp
	$(LINK)

$(CUDA): $(wildcard cuda_*.cpp *.hpp $(KERNELS)/*.cu $(KERNELS)/decode/*.cu) $(FAULTS)
	$(LINK)

$(OUT)/older-cufile/libcufile.so.0: private FLAGS += -DBEFORE_1_14

$(CUFILES): cufile.cpp cuda.hpp faults.hpp $(CUDA) $(FAULTS)
	$(LINK)

$(OUT)/nvtx/libprofiler.so: nvtx.cpp
	$(LINK)
