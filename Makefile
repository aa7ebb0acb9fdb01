PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --constraint constraints.txt
INSTALLED := .venv/installed
# A second index for torch alone, such as PyTorch's own for CPU builds.
TORCH_INDEX ?=

.PHONY: install quickstart test test-slow lint bench schema

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) $(if $(TORCH_INDEX),--extra-index-url $(TORCH_INDEX)) torch
	$(PIP) --editable '.[dev,recsim]'
	@# recsim declares TensorFlow, which the environment that we use does not need.
	$(PIP) --no-deps recsim
	touch $@

quickstart: install
	$(BIN)/confoundry run experiments/quickstart.yaml

test: install
	$(BIN)/pytest

test-slow: install
	$(BIN)/pytest -m slow

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	$(BIN)/python benchmarks/interfaces.py

schema: install
	$(BIN)/confoundry schema > docs/experiment.schema.json
