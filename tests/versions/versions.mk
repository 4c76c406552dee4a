# Environments with other releases of the frameworks, one for each file in ci/versions.
ENVS ?= build/envs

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

# torch loads without a GPU's libraries only if they exist, so it is lent those of .venv.
$(ENVS)/%/installed: ci/versions/%.txt ci/versions/common.txt | $(ENVS)/%/pyvenv.cfg $(VENV)
	$(call pip_install,$(@D)) -r $<
	$(call pip_install,$(@D)) --no-deps torch==$(TORCH)
	cp -rsn "$$(realpath "$$($(PY) -c '$(PRINT_SITE)')")/nvidia" "$$($(@D)/bin/python -c '$(PRINT_SITE)')"
	touch $@

pip_install = $(PY) -m pip --python $(1)/bin/python install --progress-bar off --no-compile --only-binary :all:
