PYTHON ?= python3
NEWEST_PYTHON ?= $(PYTHON)
BIN := .venv/bin

# Something of every package, in under a minute. Leave out files that start processes or run long searches.
QUICK := base graph models report runtime targets training test_api.py test_surface.py \
	cli/test_terminal.py cli/test_commands.py::test_the_summary_names_the_network_the_score_and_the_files \
	features/test_columns.py features/test_encoding.py \
	federation/test_parts.py federation/test_protocol.py federation/test_rivals.py \
	kernels/test_kernels.py nn/test_known_labels.py online/test_ranking.py \
	readers/test_linking.py \
	runs/test_format.py runs/test_phases.py \
	search/test_study.py search/test_surrogate.py search/controllers/test_replies.py

# With those, the tests that call the libraries which the demo does not.
RELEASE := $(QUICK) federation/test_masks.py federation/test_private.py \
	features/test_sentences.py online/test_server.py readers/test_formats.py readers/test_objects.py \
	search/test_tuning.py::test_the_papers_tuning_keeps_the_architecture \
	search/test_tuning.py::test_tpe_homes_in_on_the_best_point search/controllers/test_served_model.py \
	search/executors/test_cluster.py::test_numbers_and_sets_give_the_same_model_on_a_cluster

.PHONY: demo demo-sites test test-quick test-network lint docs figures release-check

demo: .venv/.with-metis,serve
	$(BIN)/graphwright demo

demo-sites: .venv/.with-nvflare
	$(BIN)/python scripts/loopback_only.py --if-possible $(BIN)/python scripts/demo_sites.py

test: .venv/.with-dev
	$(BIN)/pytest -n 2

test-quick: .venv/.with-dev
	$(BIN)/pytest -n 2 $(addprefix tests/,$(QUICK))

test-network: .venv/.with-dev .venv/.with-nvflare .venv/.with-dask
	$(BIN)/python scripts/loopback_only.py $(BIN)/pytest -m network tests/federation tests/search/executors

lint: .venv/.with-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.with-dev
	$(BIN)/mkdocs build --strict

# The manual's tables and the README's plot, from benchmarks/results.
figures: .venv/.with-dev
	$(BIN)/python -m benchmarks.tables
	$(BIN)/python -m benchmarks.plot

# On Linux, each line downloads a CUDA build of torch, of about 3 GB, into uv's cache.
release-check: .venv/.with-dev
	$(BIN)/python scripts/check_release.py lowest $(addprefix tests/,$(RELEASE))
	$(BIN)/python scripts/check_release.py newest --python $(NEWEST_PYTHON) $(addprefix tests/,$(RELEASE))

# torch goes in first and alone, so that no other package chooses its version.
.venv/.with-torch: constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt torch
	touch $@

.PRECIOUS: .venv/.with-%
.venv/.with-%: .venv/.with-torch pyproject.toml
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[$*]"
	$(BIN)/graphwright warm-up
	touch $@
