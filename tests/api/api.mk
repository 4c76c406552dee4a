.PHONY: api
api: python lib ## Rewrite the snapshots of the public API in tests/api
	$(PY) tests/api/record.py
