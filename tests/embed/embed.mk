.PHONY: demo-embed prepare-embed

ENGINE ?= onnx
# Only the ONNX form of the model can do without transformers.
EMBED_VENV = $(if $(filter onnx,$(ENGINE)),.venv,$(FULL_VENV))

prepare-embed: $(EMBED_VENV)/installed $(if $(filter aoti,$(ENGINE)),python)
	$(EMBED_VENV)/bin/python examples/embed/prepare.py $(ENGINE) build/embed

demo-embed: prepare-embed ## Serve sentence embeddings from Go; ENGINE=onnx, aoti or python
	go -C examples/embed build -o ../../build/embed/serve .
	PATH="$(CURDIR)/$(EMBED_VENV)/bin:$$PATH" build/embed/serve -engine $(ENGINE) $(if $(PORT),-port $(PORT))
