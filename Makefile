PREFIX ?= /usr/local
PYTHON ?= python3
ENVS ?= build/envs

PY := .venv/bin/python
VENV := .venv/installed
PRINT_SITE := import site; print(site.getsitepackages()[0])
WORKERS ?= auto
PYTEST = pytest -q --numprocesses $(WORKERS) --maxprocesses 8 --dist loadfile
export PYTHONPATH := $(CURDIR)/python
export ORT_DISABLE_TELEMETRY := 1
unexport PYTHONDONTWRITEBYTECODE

header_value = $(shell sed -n 's/^\#define $(1) "*\([0-9.]*\)"*$$/\1/p' include/ndbridge.h)
VERSION := $(call header_value,NDB_VERSION)
SONAME := libndbridge.so.$(call header_value,NDB_ABI_VERSION)

LIBRARY_SOURCES := go.mod $(shell find cbridge dlpack include internal ndarray python/go -type f ! -name '*_test.go')
EXTENSION := python/ndbridge/_core.abi3.so

.PHONY: help lib python demo test-setup test test-go test-python test-full bench lint-setup lint format dist install clean

help: ## List the targets
	@grep -h '^[a-z0-9-]*:.*##' $(MAKEFILE_LIST) | sed 's/:.*## /\t/' | expand -t 20

$(VENV): ci/requirements.txt
	$(PYTHON) -m venv .venv
	$(PY) -m pip install --progress-bar off -r $<
	echo ../../../../python > "$$($(PY) -c '$(PRINT_SITE)')/ndbridge.pth"
	touch $@

lib: build/lib/$(SONAME) ## Build the C library in build/lib

build/lib/$(SONAME): $(LIBRARY_SOURCES)
	cbridge/libndbridge/build.sh $@
	ln -sf $(SONAME) build/lib/libndbridge.so
	touch $@

python: $(EXTENSION) ## Build the Python package in place, for .venv

$(EXTENSION): setup.py $(LIBRARY_SOURCES) $(shell find python/src) | $(VENV)
	$(PY) setup.py --quiet build_ext --inplace
	touch $@

demo: python ## Send a torch model through Go and back, then train one on a Go loader
	$(PY) examples/exchange/demo.py
	$(MAKE) --no-print-directory demo-vision

test-setup: python lib $(ENVS)/oldest/installed

# Each part leaves a processor idle at times, so they run side by side.
test: ## Run the tests
	$(MAKE) --no-print-directory --jobs=3 test-setup
	$(MAKE) --no-print-directory --jobs=2 --keep-going test-python test-go test-oldest

test-go: python $(ENVS)/oldest/installed
	NDBRIDGE_TEST_OLDEST='$(abspath $(ENVS))/oldest' ci/test-go

test-python: python lib
	$(PY) -m $(PYTEST)

FULL_VENV := build/venv-full

$(FULL_VENV)/installed: ci/requirements-full.txt | $(VENV)
	$(PY) -m venv $(FULL_VENV)
	$(PY) -c '$(PRINT_SITE)' > "$$($(FULL_VENV)/bin/python -c '$(PRINT_SITE)')/base.pth"
	$(FULL_VENV)/bin/python -m pip install --progress-bar off -r $<
	touch $@

# With no workers, since several slow tests build ndbridge's wheel in this folder.
test-full: $(FULL_VENV)/installed ## Also the slow tests, and more frameworks, versions and systems
	NDBRIDGE_FULL=1 $(MAKE) test WORKERS=0

bench: python ## Print every benchmark beside its peers
	set -e; for script in tests/bench/[!_]*.py; do $(PY) $$script; done

GOLANGCI_VERSION := v2.15.0
GOLANGCI := .venv/bin/golangci-lint-$(GOLANGCI_VERSION)

$(GOLANGCI):
	GOBIN='$(CURDIR)/$(@D)' go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_VERSION)
	mv $(@D)/golangci-lint $@

lint-setup: $(VENV) $(GOLANGCI)

lint: lint-setup ## Run the linters
	ci/lint '$(CURDIR)/$(GOLANGCI)'

format: $(VENV) ## Format all code
	ci/lint --fix

dist: $(VENV) ## Build ndbridge's own wheels in dist, for glibc 2.17 on x86-64 and arm64
	$(PY) -m pip install --quiet -r ci/requirements-dist.txt
	ci/dist x86_64
	ci/dist aarch64

install: lib ## Install the C library, headers and build files under PREFIX
	install -D -m 755 build/lib/$(SONAME) '$(DESTDIR)$(PREFIX)/lib/$(SONAME)'
	ln -sf $(SONAME) '$(DESTDIR)$(PREFIX)/lib/libndbridge.so'
	install -D -m 644 -t '$(DESTDIR)$(PREFIX)/include' include/ndbridge*.h include/ndbridge.hpp
	cd cbridge/libndbridge/install && for file in pkgconfig/* cmake/ndbridge/*; do \
	  sed 's/@VERSION@/$(VERSION)/; s/@SONAME@/$(SONAME)/' $$file | \
	  (cd '$(CURDIR)' && install -D -m 644 /dev/stdin '$(DESTDIR)$(PREFIX)/lib/'$$file) || exit; done

clean: ## Remove what was built, but not .venv
	rm -rf build dist python/ndbridge/*.so python/*.egg-info

-include $(wildcard tests/*/*.mk)
