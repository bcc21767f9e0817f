PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo demo-sites test test-network lint

demo: .venv/.with-metis
	$(BIN)/graphwright demo

demo-sites: .venv/.with-nvflare
	$(BIN)/python scripts/loopback_only.py --if-possible $(BIN)/python scripts/demo_sites.py

test: .venv/.with-dev
	$(BIN)/pytest -n 2

test-network: .venv/.with-dev .venv/.with-nvflare .venv/.with-dask
	$(BIN)/python scripts/loopback_only.py $(BIN)/pytest -m network tests/federation tests/search/executors

lint: .venv/.with-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# torch goes in first and alone, so that no other package chooses its version.
.venv/.with-torch: constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt torch
	touch $@

.PRECIOUS: .venv/.with-%
.venv/.with-%: .venv/.with-torch pyproject.toml
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[$*]"
	touch $@
