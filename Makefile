# Each target sets up what it needs in .venv, so Python 3.11 or later is all that it takes.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-scikit-learn lint docs bench

demo: $(VENV)/.package
	$(BIN)/python examples/breast_cancer.py build/demo
	$(BIN)/widemargin train build/demo/train.csv --target diagnosis -o build/demo/model.wm
	$(BIN)/widemargin evaluate build/demo/model.wm build/demo/test.csv

test: $(VENV)/.dev
	$(BIN)/pytest -n auto --maxprocesses 4 $(TESTS)

test-scikit-learn: $(VENV)/.dev
	$(BIN)/python -m tests.scikit_learn -n auto --maxprocesses 4 $(TESTS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.dev
	$(BIN)/mkdocs build

bench: $(VENV)/.bench
	$(BIN)/python -m benchmarks $(BENCHMARKS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.package: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.dev $(VENV)/.bench: $(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@
