# Tests with other releases of the frameworks and of Go. ci/versions describes the environments.
.PHONY: test-oldest test-public test-versions test-next-go

VERSIONS := oldest torch-2.9 torch-2.13 newest
NEXT_GO := go1.27.5
FRAMEWORK_TESTS := $(addprefix tests/python/,exchange call operators)

test-full: test-public test-versions test-next-go

test-oldest: python $(ENVS)/oldest/installed ## Run a short set of tests on the oldest frameworks
	$(ENVS)/oldest/bin/python -m pytest -q -m oldest $(FRAMEWORK_TESTS)

test-public: python ## Run the framework tests without the frameworks' private names
	NDBRIDGE_PUBLIC_ONLY=1 $(PY) -m $(PYTEST) $(FRAMEWORK_TESTS)

test-versions: $(VERSIONS:%=test-on-%) ## Run the framework tests on each other version; needs micromamba

test-on-%: python $(ENVS)/%/installed
	$(ENVS)/$*/bin/python -m $(PYTEST) $(FRAMEWORK_TESTS)

# test_install.py builds ndbridge's own wheel, and the others build Go functions.
test-next-go: python $(ENVS)/oldest/installed ## Build and test with the next release of Go
	GOTOOLCHAIN=$(NEXT_GO) $(MAKE) --no-print-directory test-go
	GOTOOLCHAIN=$(NEXT_GO) $(PY) -m $(PYTEST) $(addprefix tests/python/,call runtime command project/test_install.py)

$(ENVS)/oldest/installed: TORCH := 2.6.0
$(ENVS)/torch-2.9/installed: TORCH := 2.9.1
$(ENVS)/torch-2.13/installed: TORCH := 2.13.0
$(ENVS)/newest/installed: TORCH := 2.16.0

.PRECIOUS: $(ENVS)/%/pyvenv.cfg $(ENVS)/%/installed

$(ENVS)/%/pyvenv.cfg:
	$(PYTHON) -m venv --without-pip $(@D)

# The newest JAX needs a newer Python than ndbridge does.
$(ENVS)/newest/pyvenv.cfg:
	micromamba create --yes --quiet --prefix '$(abspath $(ENVS))/python-3.14' --channel conda-forge python=3.14
	$(ENVS)/python-3.14/bin/python -m venv --without-pip $(@D)

# torch cannot load without CUDA's libraries. Those of .venv stand in for any that are missing.
$(ENVS)/%/installed: ci/versions/%.txt ci/versions/common.txt ci/versions/cuda12.txt | $(ENVS)/%/pyvenv.cfg $(VENV)
	$(call pip_install,$(@D)) -r $<
	$(call pip_install,$(@D)) --no-deps torch==$(TORCH)
	cp -rsn "$$(realpath "$$($(PY) -c '$(PRINT_SITE)')")/nvidia" "$$($(@D)/bin/python -c '$(PRINT_SITE)')"
	touch $@

pip_install = $(PY) -m pip --python $(1)/bin/python install --progress-bar off --no-compile --only-binary :all:
