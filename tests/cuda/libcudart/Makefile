# Builds, in build/cudasim/runtime, the simulated libcudart.so.13, CuPy's binding linked to it, stubs
# of NVIDIA's other libraries, and the library that makes the loader choose all those. It needs .venv, and
# ../libcuda built.
ROOT := ../../..
SIMULATOR := $(ROOT)/build/cudasim
OUT := $(SIMULATOR)/runtime
PY := $(ROOT)/.venv/bin/python
SITE := $(firstword $(wildcard $(ROOT)/.venv/lib/python*/site-packages))
NVIDIA := $(SITE)/nvidia/cu13
CUPY := $(patsubst $(SITE)/cupy_cuda13x-%.dist-info,%,$(wildcard $(SITE)/cupy_cuda13x-*.dist-info))
BINDING := $(notdir $(wildcard $(SITE)/cupy_backends/cuda/api/runtime.*.so))
FLAGS := -fPIC -Wall -Wextra -Werror -isystem $(NVIDIA)/include

# A library appears in one step, since a running process may be about to load it.
LINK = -shared -o $@.new && mv $@.new $@

.DELETE_ON_ERROR:
all: $(OUT)/libcuda.so.1 $(OUT)/libcudart.so.13 $(OUT)/redirect.so $(OUT)/$(BINDING) \
  $(addprefix $(OUT)/,libcublas.so.13 libcublasLt.so.13 libcudnn.so.9 libnvidia-ml.so.1)

$(OUT):
	mkdir -p $@

$(OUT)/%.o: %.cc runtime.h | $(OUT)
	$(CXX) -std=c++20 $(FLAGS) -c $< -o $@

# Turns names into weak functions that fail through $(1). Those that are modelled override them.
failing_functions = sort -u | sed -e '1i int $(1)(const char *);' \
  -e 's/.*/__attribute__((weak)) int &(void) { return $(1)(__func__); }/' > $@

functions_of = nm -D --defined-only $(1) | awk -F '[ @]' '$$2 == "T" { print $$3 }'

$(OUT)/all_runtime.c: $(NVIDIA)/lib/libcudart.so.13 | $(OUT)
	$(call functions_of,$<) | $(call failing_functions,runtime_unsupported)

$(OUT)/all_driver.c: $(NVIDIA)/include/cuda.h | $(OUT)
	$(CC) -E $< | grep -oP '\bCUresult +\Kcu\w+' | $(call failing_functions,cudasim_unsupported)

# The driver again, with every function: torch insists on finding them, and CuPy would call NULL.
$(OUT)/libcuda.so.1: $(wildcard $(SIMULATOR)/*.o) $(OUT)/all_driver.c
	$(CC) $(FLAGS) $^ -lstdc++ -lm -Wl,-z,defs,-soname,$(@F),--version-script=../libcuda/current.map $(LINK)

$(OUT)/libcudart.so.13: $(patsubst %.cc,$(OUT)/%.o,$(wildcard *.cc)) $(OUT)/all_runtime.c \
    exports.map | $(OUT)/libcuda.so.1
	$(CC) $(FLAGS) $(filter %.o %.c,$^) $(OUT)/libcuda.so.1 -lstdc++ \
	  -Wl,-z,defs,-soname,$(@F),--version-script=exports.map $(LINK)

# cuBLAS and cuDNN cannot start on the simulated driver. Each has its name for a symbol version.
.SECONDARY:
$(OUT)/all_libcu%.c: | $(OUT)
	$(call functions_of,$(SITE)/nvidia/*/lib/libcu$*) | $(call failing_functions,cudasim_unsupported)

$(addprefix $(OUT)/,libcublas.so.13 libcublasLt.so.13 libcudnn.so.9): $(OUT)/%: handles.c $(OUT)/all_%.c \
    | $(OUT)/libcuda.so.1
	$(CC) $(FLAGS) -isystem $(SITE)/nvidia/cudnn/include $^ $(OUT)/libcuda.so.1 \
	  -Wl,-z,defs,-soname,$(@F),--default-symver $(LINK)

$(OUT)/libnvidia-ml.so.1: nvml.c | $(OUT)
	$(CC) $(FLAGS) $< -Wl,-soname,$(@F) $(LINK)

$(OUT)/redirect.so: redirect.c | $(OUT)
	$(CC) $(FLAGS) $< $(LINK)

# CuPy's wheel has the real runtime linked into this one module, so it is built again from CuPy's
# source package, unchanged.
$(OUT)/cupy-$(CUPY).tar.gz: | $(OUT)
	CUPY_INSTALL_USE_STUB=1 $(PY) -m pip download --quiet --disable-pip-version-check --no-deps \
	  --no-build-isolation --no-binary cupy cupy==$(CUPY) --dest $(OUT)

$(OUT)/cupy-$(CUPY)/cupy_backends/cuda/api/runtime.cpp: $(OUT)/cupy-$(CUPY).tar.gz
	tar -xzf $< -C $(OUT) cupy-$(CUPY)/cupy_backends
	$(PY) -m cython -3 --cplus -w $(OUT)/cupy-$(CUPY) -I . cupy_backends/cuda/api/runtime.pyx \
	  -X binding=False,c_api_binop_methods=True,warn.deprecated.IF=False \
	  -E CUPY_CUDA_VERSION=13020,CUPY_HIP_VERSION=0,CUPY_USE_CUDA_PYTHON=False

$(OUT)/$(BINDING): $(OUT)/cupy-$(CUPY)/cupy_backends/cuda/api/runtime.cpp | $(OUT)/libcudart.so.13
	$(CXX) -w -fPIC -I$(NVIDIA)/include $< $(OUT)/libcudart.so.13 \
	  -I"$$($(PY) -c 'import sysconfig; print(sysconfig.get_path("include"))')" $(LINK)
