.PHONY: simulator simulator-jax gpu-bundle test-gpu

# What tests/cuda/simulate needs.
simulator: $(VENV) python
	$(MAKE) -C tests/cuda/libcuda
	$(MAKE) -C tests/cuda/libcudart

# JAX's CUDA plugin is kept out of .venv, where every process that uses JAX would load it.
simulator-jax: simulator build/cudasim/jax/installed

build/cudasim/jax/installed: tests/cuda/jax/requirements.txt | $(VENV)
	rm -rf $(@D)
	$(PY) -m pip install --quiet --no-deps --target $(@D) -r $<
	touch $@

GPU_BUNDLE ?= dist/gpu-bundle

gpu-bundle: $(VENV) ## Pack the GPU tests and benchmark in dist/gpu-bundle, to run elsewhere
	tests/cuda/bundle/pack $(PY) '$(GPU_BUNDLE)'

test-gpu: gpu-bundle ## Run the GPU tests and benchmark here; PYTHON needs torch, CuPy and pytest
	PYTHON='$(PYTHON)' '$(GPU_BUNDLE)/run'
