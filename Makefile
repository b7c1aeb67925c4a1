PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
NATIVE := $(shell find csrc -type f) setup.py pyproject.toml

.PHONY: demo test lint docs sanitize bench gpu-check clean

demo: $(VENV)/built
	$(BIN)/python examples/demo.py

test: $(VENV)/built
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses auto --dist worksteal

lint: $(VENV)/built
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/built
	$(BIN)/mkdocs build --strict

sanitize: $(VENV)/built
	bash .ci/sanitize $(abspath $(BIN))/python

bench: $(VENV)/built
	$(INSTALL) andrey-core==0.10.0 causaldata==0.1.5 dagma==1.1.1 flopsearch==0.3.0 igraph tigramite==5.2.10.1
	$(BIN)/python -m benchmarks $(ARGS)

# Offline: it uses the torch that $(PYTHON) already has, and installs nothing.
gpu-check:
	bash .ci/gpu-check $(PYTHON) $(STAGES)

clean:
	rm -rf build dist site torchlingam/*.so $(VENV)/built

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/built: $(NATIVE) constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[dev]'
	touch $@
