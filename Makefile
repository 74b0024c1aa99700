# Each target sets up what it needs in .venv. PYTHON must be 3.11 or later.
PYTHON ?= python3
MULTIWAY_VENV ?= .venv
BIN := $(MULTIWAY_VENV)/bin
# An empty file for each extra that is installed.
HAS := $(MULTIWAY_VENV)/has
PYTEST := $(BIN)/pytest -q -n auto --maxprocesses 4
# `make test` leaves out the tests that need PyTorch or Dask, `make scale-test` runs only those,
# and `make test EXTRAS=scale-test` runs both.
EXTRAS ?= test
# A second environment, which holds only what a reader of the manual installs.
CLEAN := $(MULTIWAY_VENV)/clean

.PHONY: demo docs site-test test scale-test lint benchmark gpu

demo: $(HAS)-all
	mkdir -p build
	$(BIN)/python -m multiway demo --report build/demo.html

# The manual, as a site in build/docs. It runs the tutorial and the gallery, and fetches nothing.
docs: $(HAS)-docs
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env \
		--doctree-dir build/doctrees docs build/docs

# The built site in a browser, and each of its scripts and notebooks in the clean environment.
site-test: docs $(HAS)-test $(CLEAN)/installed
	MULTIWAY_CLEAN=$(abspath $(CLEAN)) $(PYTEST) tests/manual/built_site.py

test: $(HAS)-$(EXTRAS)
	$(PYTEST) $(if $(filter scale-test,$(EXTRAS)),,-m 'not torch_or_dask')

scale-test: $(HAS)-scale-test
	$(PYTEST) -m 'torch_or_dask and not gpu' --no-skips

lint: $(HAS)-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict src
	$(BIN)/lint-imports --no-cache

benchmark: $(HAS)-benchmarks build/aeon
	$(BIN)/python -m benchmarks.threads
	$(BIN)/python -m benchmarks.threads --busy
	$(BIN)/python -m benchmarks.path
	$(BIN)/python -m benchmarks.matrices
	$(BIN)/python -m benchmarks.cross_validation
	$(BIN)/python -m benchmarks.memory
	$(BIN)/python -m benchmarks.options
	$(BIN)/python -m benchmarks.factors --peer-seeds 1
	$(BIN)/python -m benchmarks.starts
	$(BIN)/python -m benchmarks.growth
	$(BIN)/python -m benchmarks.disk
	$(BIN)/python -m benchmarks.evidence
	$(BIN)/python -m benchmarks.significance
	$(BIN)/python -m benchmarks.along
	$(BIN)/python -m benchmarks.people
	$(BIN)/python -m benchmarks.effects
	$(BIN)/python -m benchmarks.jobs
	$(BIN)/python -m benchmarks.simulations
	$(BIN)/python -m benchmarks.gaps
	$(BIN)/python -m benchmarks.intervals
	$(BIN)/python -m benchmarks.outliers
	$(BIN)/python -m benchmarks.epochs
	$(BIN)/python -m benchmarks.accuracy
	$(BIN)/python -m benchmarks.stack
	$(BIN)/python -m benchmarks.ablation

# aeon, a peer, needs an older NumPy than the rest.
build/aeon:
	$(PYTHON) -m venv $@
	$@/bin/python -m pip install --quiet 'aeon>=1.6'

gpu: $(HAS)-test $(HAS)-gpu
	$(BIN)/python -c 'import torch; assert torch.cuda.is_available(), "PyTorch finds no CUDA GPU"'
	$(BIN)/pytest -q -m gpu tests/data
	$(BIN)/python -m benchmarks.gpu

# Jupyter's kernel has a folder of its own, so that the scripts cannot rely on what it brings.
$(CLEAN)/installed: pyproject.toml $(shell find src -type f ! -name '*.pyc') | $(CLEAN)/kernel
	$(CLEAN)/bin/python -m pip install --quiet '.[all]'
	touch $@

$(CLEAN)/kernel:
	$(PYTHON) -m venv $(CLEAN)
	$(CLEAN)/bin/python -m pip install --quiet --target $@ ipykernel

$(BIN)/python:
	$(PYTHON) -m venv $(MULTIWAY_VENV)

.PRECIOUS: $(HAS)-%
$(HAS)-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@
