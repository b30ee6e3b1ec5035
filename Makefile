# Each target sets up the environment that it needs, in $(VENV).
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST := -m pytest -n 2 --dist loadfile

.PHONY: demo test quick newest lint docs bench

demo: $(VENV)/demo.installed
	$(BIN)/ldtsa demo

test: $(VENV)/test.installed
	$(BIN)/python $(PYTEST)

quick: $(VENV)/test.installed
	$(BIN)/python $(PYTEST) -m "not slow"

# The tests against every dependency's newest release, in an environment of their own.
newest:
	$(PYTHON) -m venv --clear .venv-newest
	.venv-newest/bin/python -m pip install --quiet --upgrade --upgrade-strategy eager --editable '.[test]'
	.venv-newest/bin/python $(PYTEST)

lint: $(VENV)/lint.installed
	$(BIN)/ruff check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/docs.installed
	$(BIN)/python docs/build_api.py build/api

bench: $(VENV)/bench.installed
	$(BIN)/python -m benchmarks.command
	$(BIN)/python -m benchmarks.headline

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/%.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@
