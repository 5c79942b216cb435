# Each target sets up what it needs in .venv, so Python 3.11 or later is all that it takes.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
FLOORS := build/floors
NEWEST := build/newest
# What the tests under the oldest and the newest dependencies need, in place of the dev extra.
TEST_TOOLS := hypothesis pandas pytest pytest-xdist statsmodels xlsxwriter

.PHONY: demo test test-floors test-newest test-scikit-learn lint docs bench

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

test-newest: $(NEWEST)/.installed
	$(NEWEST)/bin/pytest -n auto --maxprocesses 4 $(TESTS)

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
		--editable '.[cluster,plots]' $(TEST_TOOLS) 'pandas<3' 'pytest<10'
	touch $@

# The newest release of each dependency. The dev extra would pin scikit-learn.
$(NEWEST)/.installed: pyproject.toml
	$(PYTHON) -m venv $(NEWEST)
	$(NEWEST)/bin/python -m pip install --quiet --no-compile --editable '.[cluster,plots]' $(TEST_TOOLS)
	touch $@
