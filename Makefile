PYTHON ?= python3
VENV ?= .venv
LABEL_STUDIO ?= $(VENV)/label-studio
LLAMA ?= $(VENV)/llama
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt
# The tests' processes already fill the cores, and further threads would only wait for each other.
ONE_THREAD := OMP_NUM_THREADS=1 RAYON_NUM_THREADS=1

.PHONY: run test lint docs guides test-ray test-wheel test-installs test-lowest test-label-studio test-llm fuzz

run: $(VENV)/.base
	$(BIN)/python -m spacy project run all

test: $(VENV)/.dev
	$(ONE_THREAD) $(BIN)/python -m pytest --numprocesses 2 --dist loadfile

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.docs
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build

# Runs the guides, or only those in PAGES, with the real models, and rewrites the output that they
# show. It goes on where it stopped, unless the code or the sample has changed since.
guides: $(VENV)/.dev build/guides/.started
	$(BIN)/python -m tests.manual.refresh build/guides $(PAGES)

build/guides/.started: $(wildcard $(shell git ls-files spacy_selective assets 2>/dev/null))
	rm -rf $(@D)
	mkdir -p $(@D)
	touch $@

# Ray listens on every interface and looks for cloud hosts, so it gets a network of its own.
test-ray: $(VENV)/.ray
	$(ONE_THREAD) scripts/loopback-only $(BIN)/python -m pytest -m ray

test-wheel: $(VENV)/.dev
	$(BIN)/python scripts/check_installs.py wheel

test-installs: $(VENV)/.dev
	$(BIN)/python scripts/check_installs.py wheel sdist git

test-lowest: $(VENV)/.dev
	$(BIN)/python scripts/check_lowest.py

# Label Studio pins other versions than ours, so it gets an environment of its own too.
test-label-studio: $(VENV)/.serve $(LABEL_STUDIO)/bin/label-studio
	scripts/loopback-only $(BIN)/python scripts/check_label_studio.py $(LABEL_STUDIO)/bin/label-studio

$(LABEL_STUDIO)/bin/label-studio:
	$(PYTHON) -m venv $(LABEL_STUDIO)
	$(LABEL_STUDIO)/bin/python -m pip install --quiet --disable-pip-version-check label-studio

test-llm: $(VENV)/.dev $(LLAMA)/weights/model.safetensors
	scripts/loopback-only $(BIN)/python scripts/check_llm.py run $(LLAMA)

# Ollama only converts the weights. Its own libraries clash with llama.cpp's in one prefix.
$(LLAMA)/weights/model.safetensors: | $(VENV)/.dev
	micromamba create --yes --quiet --prefix $(abspath $(LLAMA))/llama -c conda-forge 'llama.cpp=*=cpu*'
	micromamba create --yes --quiet --prefix $(abspath $(LLAMA))/ollama -c conda-forge 'ollama=*=cpu*'
	$(BIN)/python scripts/check_llm.py fetch $(LLAMA)

fuzz: $(VENV)/.dev
	$(INSTALL) atheris
	$(BIN)/python scripts/fuzz.py readers -max_total_time=600
	$(BIN)/python scripts/fuzz.py exports -max_total_time=600
	$(BIN)/python scripts/fuzz.py selector -max_total_time=600

$(VENV)/.base: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) torch
	$(INSTALL) -e .
	touch $@

$(VENV)/.dev: $(VENV)/.base
	$(INSTALL) -e '.[dev]'
	touch $@

$(VENV)/.serve: $(VENV)/.base
	$(INSTALL) -e '.[serve]'
	touch $@

$(VENV)/.docs: $(VENV)/.base
	$(INSTALL) -e '.[docs]'
	touch $@

$(VENV)/.ray: $(VENV)/.dev
	$(INSTALL) -e '.[ray]'
	touch $@

# Quicker than one after the other.
$(VENV)/.ci: $(VENV)/.base
	$(INSTALL) -e '.[dev,ray,docs]'
	touch $(VENV)/.dev $(VENV)/.ray $(VENV)/.docs $@
