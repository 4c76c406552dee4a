.PHONY: test-asan test-arm64 fuzz soak

FUZZTIME ?= 60s

test-asan: $(VENV) ## Run the C, C++, Go and Python tests under AddressSanitizer, with leak checks
	$(PY) tests/faults/sanitize.py build/asan -q

test-arm64: ## Run the Go, C and C++ tests for arm64; needs g++-aarch64-linux-gnu and qemu-user
	tests/faults/arm64

fuzz: ## Fuzz tensor import and the file readers; FUZZTIME=60s sets how long for each
	go test ./tests/faults/core -run '^$$' -fuzz FuzzImport -fuzztime $(FUZZTIME)
	set -e; for target in $$(go test ./ndarray/ndfile -list ^Fuzz | grep ^Fuzz); do \
	  go test ./ndarray/ndfile -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 2s; done

soak: python ## Make ten million exchanges, and require flat memory, threads and descriptors
	$(PY) tests/faults/soak.py
