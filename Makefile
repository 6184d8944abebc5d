PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint benchmarks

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

benchmarks: .venv-peers/stamp
	for name in stacking second_order leave_one_out svm protonet domain_steps scaling; do \
		.venv-peers/bin/python benchmarks/$$name.py || exit; done

# The peers have a venv of their own, which borrows taskwise and PyTorch from the first.
.venv-peers/stamp: benchmarks/peers.txt .venv/dev.stamp
	$(PYTHON) -m venv .venv-peers
	$(BIN)/python -c 'import site; print(f"import site; site.addsitedir({site.getsitepackages()[0]!r})")' \
		> "$$(echo .venv-peers/lib/python*/site-packages)/taskwise.pth"
	.venv-peers/bin/python -m pip install --quiet cvxpy optree graphviz
	.venv-peers/bin/python -m pip install --quiet --no-deps --requirement $<
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/%.stamp: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
