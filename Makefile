PYTHON ?= python3
BIN := .venv/bin
KERNELS := $(shell find dbnav -name '*.pyx' -o -name '*.pxi')

.PHONY: demo test check docs install clean

demo: install
	$(BIN)/dbnav demo

test: .venv/with-tests
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

check: .venv/with-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/with-tests
	$(BIN)/mkdocs build

install: .venv/installed

$(BIN)/python:
	$(PYTHON) -c 'import sys; sys.exit("dbnav needs Python 3.11 or later: make PYTHON=python3.12" if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml setup.py $(KERNELS) | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/with-tests: pyproject.toml setup.py $(KERNELS) | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@ .venv/installed

clean:
	rm -rf .venv build dbnav.egg-info
	find dbnav -name '*.so' -delete
