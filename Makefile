PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint

demo: .venv/demo.stamp
	$(BIN)/taskwise demo

# Two workers of one thread each: the tests are many small problems, which threads only slow down.
test: .venv/dev.stamp
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2

lint: .venv/dev.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/%.stamp: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
