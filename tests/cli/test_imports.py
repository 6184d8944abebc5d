"""A command imports only what its job needs. Each test is a new process, in which nothing is imported yet."""

import json
import subprocess
import sys
from pathlib import Path

STORED = Path(__file__).parents[1] / "stored" / "3"
COMMANDS = """import contextlib, io, json, sys
from taskwise.cli import app
for words in json.loads(sys.argv[1]):
    with contextlib.redirect_stdout(io.StringIO()):
        assert not app(words, standalone_mode=False)
    print(json.dumps(list(sys.modules)))"""
OTHER_JOBS = {
    *("chronos", "dask", "distributed", "jinja2", "matplotlib", "onnx", "openpyxl", "optuna", "sklearn"),
    *("sympy", "timm", "torch._dynamo", "torchvision", "transformers"),
    *("taskwise.distributed", "taskwise.report", "taskwise.studies", "taskwise.theory"),
}


def imported(*commands):
    """Run commands in turn, and give the modules that are there after each."""
    words = json.dumps([list(map(str, command)) for command in commands])
    printed = subprocess.check_output([sys.executable, "-c", COMMANDS, words], text=True)
    return [set(json.loads(line)) for line in printed.splitlines()]


def test_help_imports_no_numerical_library():
    modules = imported(["--help"], ["predict", "--help"])[-1]
    assert not modules & {"numpy", "pandas", "torch", *OTHER_JOBS}


def test_serving_a_table_imports_nothing_for_training_pictures_or_pages(tmp_path):
    table, model = STORED / "blend.csv", tmp_path / "model"
    predicting, *others = imported(
        ["predict", STORED / "blend-model", table],
        ["adapt", STORED / "blend-run", table, "--out", model],
        ["explain", model, table],
        ["data", "check", table, "--task", "shop", "--target", "sales"],
    )
    assert "torch" in predicting and not predicting & {"scipy.linalg", "scipy.sparse", "scipy.stats"}
    assert [modules & OTHER_JOBS for modules in (predicting, *others)] == [set()] * 4
