PYTHON ?= python3
SCRIPTS := $(if $(filter Windows_NT,$(OS)),Scripts,bin)
BIN := .venv/$(SCRIPTS)

.PHONY: demo test test-lowest lint docs site policy benchmarks gpu

demo: .venv/demo.stamp
	$(BIN)/taskwise demo

# Two workers of one thread each: the tests are many small problems, which threads only slow down.
# Each file stays on one worker, so that its fitted runs are made once.
test: .venv/dev.stamp
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist loadfile

# The same tests with each dependency at the lowest version that pyproject.toml allows.
test-lowest: .venv/dev.stamp
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv venv --clear --python $(BIN)/python .venv-lowest
	$(BIN)/uv pip install --python .venv-lowest --resolution lowest-direct --only-binary :all: --editable ".[dev]"
	OMP_NUM_THREADS=1 .venv-lowest/$(SCRIPTS)/pytest -q -n 2

lint: .venv/dev.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Runs every example of the manual at its real size, and writes what it prints into its page.
docs: .venv/dev.stamp
	$(BIN)/python docs/tools/outputs.py
	$(MAKE) site

# A broken link, or a docstring that cannot be read, fails the build.
site: .venv/dev.stamp
	$(BIN)/mkdocs build

# The starting policy for forecasts, from simulated series. It takes about 15 CPU minutes and 8 GB.
policy: .venv/dev.stamp
	OMP_NUM_THREADS=1 $(BIN)/python -m taskwise.series.starting

benchmarks: .venv-peers/stamp
	for name in stacking second_order leave_one_out svm protonet domain_steps profiles speed scaling; do \
		.venv-peers/$(SCRIPTS)/python benchmarks/$$name.py || exit; done

# Ten minutes of the work that needs a GPU. Repeat it to go on.
gpu: .venv-peers/stamp
	.venv-peers/$(SCRIPTS)/python benchmarks/gpu.py runs/gpu $(FLAGS)

# The peers have a venv of their own, which borrows taskwise and PyTorch from the first.
.venv-peers/stamp: benchmarks/peers.txt .venv/dev.stamp
	$(PYTHON) -m venv .venv-peers
	$(BIN)/python -c 'import site; print(f"import site; site.addsitedir({site.getsitepackages()[0]!r})")' \
		> "$$(.venv-peers/$(SCRIPTS)/python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')/taskwise.pth"
	.venv-peers/$(SCRIPTS)/python -m pip install --quiet cvxpy optree graphviz botorch statsforecast==2.1.1 mlforecast==1.1.0
	.venv-peers/$(SCRIPTS)/python -m pip install --quiet --no-deps --requirement $<
	touch $@

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv

.venv/%.stamp: pyproject.toml | .venv/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
