PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: install sweep ui lint test test-slow test-cluster test-browser test-soak benchmark

install: $(VENV)/.installed

$(VENV)/.installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "cgpi-ray needs Python 3.11 or newer: make PYTHON=python3.12 ...")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@touch $@

# make sweep FLAGS="--cpus 1"
sweep: install
	$(BIN)/python sweeps/reacher_hparams.py $(FLAGS)

ui: install
	MLFLOW_DISABLE_TELEMETRY=true MLFLOW_MODEL_CATALOG_URI= $(BIN)/mlflow ui

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

test: lint
	$(BIN)/python -m compileall -q cgpi_ray
	tests/isolated.sh $(BIN)/pytest --numprocesses 2 --dist worksteal

test-slow: install
	tests/isolated.sh $(BIN)/pytest --numprocesses 2 --dist worksteal -m slow

# The test's workers have no route out, so they install from these wheels.
$(VENV)/wheels: $(VENV)/.installed
	$(BIN)/python -m pip wheel --quiet --constraint constraints.txt --wheel-dir $@ . hatchling editables
	@touch $@

test-cluster: $(VENV)/wheels
	WHEELS=$(abspath $<) tests/isolated.sh $(BIN)/pytest -m cluster

test-browser: install
	tests/isolated.sh $(BIN)/pytest -m browser

test-soak: install
	tests/isolated.sh $(BIN)/pytest -m soak

benchmark: install
	$(BIN)/python benchmarks/run.py $(FLAGS)
