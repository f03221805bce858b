PYTHON ?= python3
VENV ?= .venv
FLOORS ?= .venv-floors
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: run test test-all lint format clean
.PHONY: reference floors

run: $(VENV)/.core  ## the quickstart, on simulated data
	$(BIN)/optikit run quickstart

test: $(VENV)/.all
	$(BIN)/pytest -n 2 --dist worksteal

test-all: $(VENV)/.all  ## also the slow tests, which download pretrained models
	$(BIN)/pytest -n 2 --dist worksteal -m ""

lint: $(VENV)/.all
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(VENV)/.all
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

reference: $(VENV)/.all  ## docs/reference.md, from the docstrings
	$(BIN)/python -m tools.reference

floors:  ## the quickstart on the lowest versions that pyproject.toml allows; several GB with that torch
	$(PYTHON) -m venv --clear $(FLOORS)
	$(FLOORS)/bin/python -m pip install --quiet uv
	$(FLOORS)/bin/uv pip install --quiet --python $(FLOORS) --resolution lowest-direct \
		--editable ".[mealpy,cluster,formats,intent,onnx]"
	OPTIKIT_CACHE_DIR=$(FLOORS)/cache $(FLOORS)/bin/optikit run quickstart --out $(FLOORS)/results

clean:
	rm -rf $(VENV) $(FLOORS) build dist

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.core: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

$(VENV)/.all: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable ".[dev,mealpy,cluster,formats,intent,onnx]"
	touch $@ $(VENV)/.core
