PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint

demo: .venv/.with-metis
	$(BIN)/graphwright demo

test: .venv/.with-dev
	$(BIN)/pytest -n 2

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
