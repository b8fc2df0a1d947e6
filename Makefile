PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt

.PHONY: run test lint test-ray test-wheel test-installs test-lowest fuzz

run: $(VENV)/.base
	$(BIN)/python -m spacy project run all

test: $(VENV)/.dev
	$(BIN)/python -m pytest

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Ray listens on every interface and looks for cloud hosts, so it gets a network of its own.
test-ray: $(VENV)/.ray
	scripts/loopback-only $(BIN)/python -m pytest -m ray

test-wheel: $(VENV)/.dev
	$(BIN)/python scripts/check_installs.py wheel

test-installs: $(VENV)/.dev
	$(BIN)/python scripts/check_installs.py wheel sdist git

test-lowest: $(VENV)/.dev
	$(BIN)/python scripts/check_lowest.py

fuzz: $(VENV)/.dev
	$(INSTALL) atheris
	$(BIN)/python scripts/fuzz.py readers -max_total_time=300
	$(BIN)/python scripts/fuzz.py selector -max_total_time=300

$(VENV)/.base: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) torch
	$(INSTALL) -e .
	touch $@

$(VENV)/.dev: $(VENV)/.base
	$(INSTALL) -e '.[dev]'
	touch $@

$(VENV)/.ray: $(VENV)/.dev
	$(INSTALL) -e '.[ray]'
	touch $@
