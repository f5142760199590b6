PYTHON ?= python3
BIN := .venv/bin
# A process for each core, so a thread each. A file's tests stay together, to share its fixtures.
PARALLEL := --numprocesses auto --maxprocesses 4 --dist loadfile

.PHONY: demo test test-base test-lowest lint install

demo: .venv/.base
	$(BIN)/icl-eval demo

test: .venv/.dev
	OMP_NUM_THREADS=1 $(BIN)/pytest $(PARALLEL)

# The wheel with no extra, at the tested versions.
test-base:
	.ci/install-wheel build/base constraints.txt
	build/base/bin/python -m tests.every_command

# The same at pyproject.toml's lower bounds, and then the tests, which need the extras.
test-lowest:
	mkdir -p build
	$(PYTHON) .ci/lowest.py > build/lowest.txt
	.ci/install-wheel build/lowest build/lowest.txt
	build/lowest/bin/python -m tests.every_command
	build/lowest/bin/pip install --quiet --constraint build/lowest.txt --editable ".[dev]"
	OMP_NUM_THREADS=1 build/lowest/bin/pytest $(PARALLEL)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

install: .venv/.base

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[dev,timm]"
	$(BIN)/python scripts/mend_torchvision.py
	touch $@ .venv/.base
