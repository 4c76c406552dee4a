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

.PHONY: demo-service

SERVICE := build/operators-service

demo-service: python ## Train the model of examples/operators in torch, and serve it from Go
	rm -rf $(SERVICE)
	go run ./cmd/ndbridge build -o $(SERVICE) ./examples/operators
	$(PY) -m zipfile --extract $(SERVICE)/*.whl $(SERVICE)/site
	PYTHONPATH="$$PYTHONPATH:$(SERVICE)/site" $(PY) examples/operators/python/export.py $(SERVICE)/model.onnx
	go -C examples/operators/service generate
	go -C examples/operators/service build -o $(CURDIR)/$(SERVICE)/service
	PATH="$(CURDIR)/.venv/bin:$$PATH" $(SERVICE)/service $(SERVICE)/model.onnx $(SERVICE)/model.onnx.npz
