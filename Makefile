PYTHON ?= python3
VENV ?= .venv
TORCH_INDEX ?= https://download.pytorch.org/whl/cpu

BIN := $(VENV)/bin
INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt
TORCH := $(shell grep '^torch==' constraints.txt)

.PHONY: demo install test lint benchmarks

demo: install
	$(BIN)/me2vec run

install: $(VENV)/.installed

# Torch for the CPU is a twentieth of the size of the default build, which is the last resort.
$(VENV)/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) --no-deps '$(TORCH)+cpu' 2>/dev/null \
		|| $(INSTALL) --no-deps --retries 1 --index-url $(TORCH_INDEX) '$(TORCH)' \
		|| $(INSTALL) '$(TORCH)'
	$(INSTALL) --editable '.[dev]'
	touch $@

test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmarks: install
	$(INSTALL) --editable '.[benchmarks]'
	$(INSTALL) --no-deps pecanpy  # its type annotations would force NumPy 1
	$(BIN)/python -m benchmarks $(ONLY)
