.PHONY: demo-operators

demo-operators: python ## Build examples/operators, and train a torch and a JAX model with it
	rm -rf build/operators
	go build -o build/operators/ndbridge ./cmd/ndbridge
	GOEXPERIMENT=simd build/operators/ndbridge build -o build/operators ./examples/operators
	$(PY) -m zipfile --extract build/operators/*.whl build/operators/site
	set -e; for script in examples/operators/python/train_*.py; do \
	  PYTHONPATH="$$PYTHONPATH:build/operators/site" $(PY) $$script; done
