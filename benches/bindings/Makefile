# Builds, into OUT, the Fortran programs that a GPU machine without gfortran can run, and what
# read.jl needs. PREFIX holds the library. Both are absolute.

ifeq ($(origin FC),default)
FC := gfortran
endif
ROOT := $(abspath ../..)
PKG_CONFIG := PKG_CONFIG_PATH=$(dir $(firstword $(wildcard $(PREFIX)/lib*/pkgconfig/kvikio.pc))) pkg-config kvikio
MODULE := $(shell $(PKG_CONFIG) --variable=fortran_sources)
LIBRARY := $(shell $(PKG_CONFIG) --libs)
STRICT := -O2 -Wall -Wextra -Wpedantic -Werror
FORTRAN := cd $(OUT) && $(FC) -std=f2018 $(STRICT) -Wno-surprising
# Before gfortran 13, -static-libgfortran leaves libquadmath shared.
RUNTIME := -static-libgfortran -static-libgcc -Wl,--as-needed -l:libgfortran.a \
  $(filter /%,$(shell $(FC) -print-file-name=libquadmath.a))

all: $(addprefix $(OUT)/,fortran_read fortran_field fortran_tests libin_c.so)

$(OUT)/module.a: $(MODULE)
	mkdir -p $(OUT)
	$(FORTRAN) -c $^ && $(AR) rcs $@ kvikio*.o

$(OUT)/in_c.o: in_c.c
	mkdir -p $(OUT)
	$(CC) $(STRICT) -fPIC -I$(PREFIX)/include -c $< -o $@

$(OUT)/libin_c.so: $(OUT)/in_c.o
	$(CC) -shared $< $(LIBRARY) -o $@

$(OUT)/fortran_read: $(CURDIR)/read.f90 $(OUT)/in_c.o
$(OUT)/fortran_field: $(ROOT)/examples-fortran/field.f90
$(OUT)/fortran_tests: $(patsubst %,$(ROOT)/tests/fortran/%.f90,checks sections files arrays output devices main)
$(OUT)/fortran_read $(OUT)/fortran_field $(OUT)/fortran_tests: $(OUT)/module.a
	$(FORTRAN) $(filter-out %.a,$^) module.a $(LIBRARY) $(RUNTIME) -o $@
