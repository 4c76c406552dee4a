# Builds $(OUT)/current/libcuda.so.1, and $(OUT)/old/libcuda.so.1, which lacks the optional symbols.
ROOT := ../../..
OUT ?= $(ROOT)/build/cudasim

all: $(OUT)/current/libcuda.so.1 $(OUT)/old/libcuda.so.1

$(OUT)/%.o: %.cc $(wildcard *.h) $(ROOT)/include/private/cuda_driver.h
	mkdir -p $(@D)
	$(CXX) -std=c++20 -Og -fwrapv -fPIC -Wall -Wextra -Werror -I$(ROOT)/include -c $< -o $@

.SECONDARY:
$(OUT)/%/libcuda.so.1: $(patsubst %.cc,$(OUT)/%.o,$(wildcard *.cc)) %.map
	mkdir -p $(@D)
	$(CXX) -shared -pthread -Wl,-soname,libcuda.so.1,--version-script=$*.map $(filter %.o,$^) -o $@.new
	mv $@.new $@
