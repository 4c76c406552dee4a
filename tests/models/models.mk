.PHONY: test-onnx-gpu

# It is kept out of .venv, where it would replace the onnxruntime package.
ONNX_GPU ?= $(CURDIR)/build/onnxruntime-gpu

$(ONNX_GPU)/installed: tests/models/requirements.txt | $(VENV)
	$(PY) -m pip install --quiet --upgrade --no-deps --target '$(@D)' -r $<
	touch '$@'

test-onnx-gpu: $(ONNX_GPU)/installed ## Run an ONNX model on the simulated GPU
	go -C contrib/model test -tags gpu -c -o ../../build/onnx-gpu.test ./onnx
	NDBRIDGE_ONNXRUNTIME='$(ONNX_GPU)/onnxruntime' LD_LIBRARY_PATH='$(ONNX_GPU)/nvidia/cu13/lib' \
	  tests/cuda/simulate build/onnx-gpu.test -test.timeout=5m

test-full: test-onnx-gpu
