VERSION := $(shell cat .python-version)
# An interpreter's path, where uv does not find the right one by itself.
PYTHON ?= $(VERSION)
# A second index for torch alone, such as PyTorch's own for CPU builds.
TORCH_INDEX ?=

BIN := .venv/bin
INSTALLED := .venv/installed
RECSIM := recsim==0.2.4
OWN_UV := .uv/bin/uv
UV := $(shell uv --version >/dev/null 2>&1 && command -v uv || echo $(OWN_UV))
# Without bytecode, the first run would compile torch, Ray and MLflow in each of its processes.
INSTALL := $(UV) pip install --quiet --python .venv --compile-bytecode --constraint constraints.txt
IS_RIGHT_VENV := $(BIN)/python --version 2>/dev/null | grep -qF 'Python $(VERSION).'

.PHONY: install quickstart test test-slow lint bench schema constraints new-venv tables

install: $(INSTALLED)

# From /, where a pyenv shim does not obey .python-version and so any Python will do.
$(OWN_UV):
	@cd / && python3 -m pip install --quiet --disable-pip-version-check \
	  --target "$(CURDIR)/.uv" uv 2>/dev/null || { \
	  echo "Cannot fetch uv with python3's pip. Install it (https://docs.astral.sh/uv/), then run make again." >&2; \
	  exit 1; }

new-venv: | $(UV)
	@$(UV) venv --quiet --clear --python "$(PYTHON)" .venv 2>/dev/null && $(IS_RIGHT_VENV) || { \
	  echo "Confoundry needs Python $(VERSION), which is not here and could not be downloaded. Install it (https://www.python.org/downloads/), or name it: make PYTHON=/path/to/python$(VERSION)" >&2; \
	  exit 1; }

$(INSTALLED): pyproject.toml constraints.txt $(shell $(IS_RIGHT_VENV) || echo new-venv) | $(UV)
	@echo "Installing into .venv, with Python $(VERSION)."
	@$(if $(TORCH_INDEX),$(INSTALL) --index $(TORCH_INDEX) --index-strategy unsafe-best-match torch)
	@$(INSTALL) --editable '.[dev,recsim]'
	@# recsim declares TensorFlow, which the environment that we use does not need.
	@$(INSTALL) --no-deps $(RECSIM)
	@touch $@

quickstart: install
	$(BIN)/confoundry run experiments/quickstart.yaml

test: install
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

test-slow: install
	$(BIN)/pytest -m slow

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	$(BIN)/python benchmarks/interfaces.py

tables: install
	$(BIN)/python benchmarks/doc_tables.py

schema: install
	$(BIN)/confoundry schema > docs/experiment.schema.json

# Pins the latest release of each library that the others allow.
constraints: | $(UV)
	$(UV) pip compile pyproject.toml --all-extras --upgrade --quiet --python-version $(VERSION) \
	  --no-annotate --custom-compile-command 'make constraints' --output-file constraints.txt
	echo $(RECSIM) >> constraints.txt
