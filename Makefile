PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: demo test lint format bench wheel clean

demo: $(VENV)/.run
	$(BIN)/tailrace demo

test: $(VENV)/.test
	$(BIN)/pytest --numprocesses auto $(ARGS)

lint: $(VENV)/.test build/tree/tailrace
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

format: $(VENV)/.test
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

bench: $(VENV)/.bench
	$(INSTALL) --no-deps capymoa
	$(BIN)/python benchmarks/matrix.py
	$(BIN)/python benchmarks/growth.py
	$(BIN)/python benchmarks/learners.py
	$(BIN)/python benchmarks/accuracy.py
	$(BIN)/python benchmarks/files.py
	$(BIN)/python benchmarks/topics.py
	$(BIN)/python benchmarks/serving.py
	$(BIN)/python benchmarks/rough_input.py
	$(BIN)/python benchmarks/jobs.py
	$(BIN)/python benchmarks/scaling.py

wheel: $(VENV)/.test
	$(BIN)/python -m build

clean:
	rm -rf build dist *.egg-info $(VENV)

$(BIN)/python:
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Tailrace needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.run: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

$(VENV)/.test $(VENV)/.bench: $(VENV)/.%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[$*]'
	touch $@

# The three folders install under one name. Type checkers need to see them that way.
build/tree/tailrace:
	mkdir -p $@
	for folder in learners connectors daemon; do ln -s ../../../$$folder $@/$$folder; done
