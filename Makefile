PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
NATIVE := $(shell find csrc -type f) setup.py pyproject.toml

.PHONY: demo test lint bench clean

demo: $(VENV)/built
	$(BIN)/python examples/demo.py

test: $(VENV)/built
	$(BIN)/python -m pytest

lint: $(VENV)/built
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(VENV)/built
	$(INSTALL) --editable '.[bench]'
	$(BIN)/python -m benchmarks $(ARGS)

clean:
	rm -rf build dist torchlingam/*.so $(VENV)/built

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/built: $(NATIVE) constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[dev]'
	touch $@
