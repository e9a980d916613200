# Each target sets up all that it needs, in .venv, without root.

PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# With a GPU, the CUDA 12 extra, which newer drivers run too. CUDA=cuda13 or CUDA= overrides it.
CUDA ?= $(shell nvidia-smi --list-gpus >/dev/null 2>&1 && echo cuda12)
INSTALLED := $(VENV)/.installed-$(or $(CUDA),cpu)
comma := ,

.PHONY: help install demo test lint

help:  ## List the targets
	@awk -F ':.*## ' '/^[a-z]+:.*## / {printf "make %-8s %s\n", $$1, $$2}' Makefile

install: $(INSTALLED)  ## Set up .venv

demo: $(INSTALLED)  ## Start the service, sort a dataset through it, and show the figures
	@$(BIN)/python scripts/demo.py

# Many tests wait for other processes, so one more runs at once than there are cores.
test: $(INSTALLED)  ## Run the tests on all cores; ARGS go to pytest, such as -n 0 for one process
	$(BIN)/python -m pytest -n $$(($$(nproc) + 1)) --dist worksteal $(ARGS)

lint: $(INSTALLED)  ## Check style, types and layers
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev$(if $(CUDA),$(comma)$(CUDA))]'
	@touch $@
