# The tests need the version in .python-version, for onnxruntime. The demo also runs on later versions.
PYTHON_CANDIDATES := python$(shell cat .python-version) python3.15 python3 python
PYTHON ?= $(or $(shell for name in $(PYTHON_CANDIDATES); do \
	$$name -c 'import sys; sys.exit(sys.version_info < (3, 14))' 2>/dev/null && echo $$name && break; done), \
	$(error Python 3.14 or later is required. Install it, or run make PYTHON=/path/to/python))
BIN := .venv/bin

.PHONY: demo install test test-slow lint docs

demo: .venv/.base
	@$(BIN)/modelassay demo

# Tests run side by side, where idle OpenMP threads that spin would take cores from the others.
PYTEST := OMP_WAIT_POLICY=passive $(BIN)/pytest -q -n auto --dist worksteal

test: .venv/.test
	$(PYTEST) -m "not slow"

test-slow: .venv/.test
	$(PYTEST) -m slow

lint: .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.base
	$(BIN)/python docs/generate.py

install: | $(BIN)/python
	$(BIN)/python -m pip install -q uv
	$(BIN)/uv pip install -q --python $(BIN)/python -c constraints.txt -e '.[test,lint]'
	@touch .venv/.test .venv/.lint

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -c constraints.txt -e .
	@touch $@

.venv/.test .venv/.lint: .venv/.%: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install -q -c constraints.txt -e '.[$*]'
	@touch $@
