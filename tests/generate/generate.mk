.PHONY: demo-generate

export PROMPT ?= The best way to learn

demo-generate: python ## Stream distilgpt2's tokens from Go; PROMPT=text starts it
	$(PY) examples/generate/prepare.py build/generate
	go -C examples/generate build -o ../../build/generate/generate .
	PATH="$(CURDIR)/.venv/bin:$$PATH" build/generate/generate -- "$$PROMPT"
