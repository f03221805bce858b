PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: run test test-all lint format clean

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

clean:
	rm -rf $(VENV) build dist

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.core: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

$(VENV)/.all: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable ".[dev,mealpy,cluster,intent,onnx]"
	touch $@ $(VENV)/.core
