# Builds the test doubles into $(OUT), each in its own folder so that a test can leave one out.
OUT ?= ../../target/double
FLAGS := -std=c++17 -O1 -g -Wall -Wextra -Werror -shared -fPIC -pthread
FAULTS := $(OUT)/faults/libfaults.so
CUDA := $(OUT)/cuda/libcuda.so.1

# Tests may run this side by side, so each library appears under its name only when whole.
LINK = mkdir -p $(@D) && $(CXX) $(FLAGS) -Wl,-soname,$(@F) -Wl,-rpath,'$$ORIGIN/../faults' \
	$(filter-out %.hpp,$^) -ldl -o $@.$$$$ && mv $@.$$$$ $@

all: $(OUT)/cufile/libcufile.so.0

$(FAULTS): faults.cpp faults.hpp
	$(LINK)

$(CUDA): cuda_context.cpp cuda_memory.cpp cuda_stream.cpp cuda.hpp faults.hpp $(FAULTS)
	$(LINK)

$(OUT)/cufile/libcufile.so.0: cufile.cpp cuda.hpp faults.hpp $(CUDA) $(FAULTS)
	$(LINK)
