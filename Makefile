# Each target sets up what it needs in .venv, so Python 3.11 or later is all that it takes.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
FLOORS := build/floors

.PHONY: demo test test-floors test-scikit-learn lint docs bench

demo: $(VENV)/.package
	$(BIN)/python examples/breast_cancer.py build/demo
	$(BIN)/widemargin train build/demo/train.csv --target diagnosis -o build/demo/model.wm
	$(BIN)/widemargin evaluate build/demo/model.wm build/demo/test.csv

test: $(VENV)/.dev
	$(BIN)/pytest -n auto --maxprocesses 4 $(TESTS)

test-scikit-learn: $(VENV)/.dev
	$(BIN)/python -m tests.scikit_learn -n auto --maxprocesses 4 $(TESTS)

# scikit-learn 1.6 gives pytest its estimator checks in a form that pytest has deprecated.
test-floors: $(FLOORS)/.installed
	$(FLOORS)/bin/pytest -n auto --maxprocesses 4 -W ignore::pytest.PytestRemovedIn10Warning $(TESTS)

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

# The oldest series of each dependency that pyproject.toml allows.
$(FLOORS)/.installed: pyproject.toml
	$(PYTHON) -m venv $(FLOORS)
	sed -n '/^dependencies/,/^]/s/^ *"\(.*\)>=\(.*\)",.*/\1==\2.*/p' $< > $(FLOORS)/constraints.txt
	$(FLOORS)/bin/python -m pip install --quiet --no-compile --constraint $(FLOORS)/constraints.txt \
		--editable '.[cluster,plots]' hypothesis 'pandas<3' 'pytest<10' pytest-xdist statsmodels xlsxwriter
	touch $@
