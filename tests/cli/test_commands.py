import io
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
from made import QUICK, make_clusters, make_photos, make_table

import taskwise

FLAGS = [f"--set={key}={value}" for key, value in QUICK.items()]


def test_help_imports_no_numerical_library():
    script = "import sys, taskwise.cli; print(*{'torch', 'numpy', 'pandas', 'pydantic'} & set(sys.modules))"
    assert (
        subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout.strip() == b""
    )


def test_a_model_folder_can_be_moved_and_needs_no_run(table_run, cli, tmp_path):
    new = make_table(tasks=3, seed=4, first=50)
    new.groupby("shop").head(5).to_csv(tmp_path / "support.csv", index=False)
    new.to_csv(tmp_path / "new.csv", index=False)
    run = shutil.copytree(table_run, tmp_path / "run")
    assert (
        "Leave-one-out rmse" in cli("adapt", run, tmp_path / "support.csv", "--out", tmp_path / "model").out
    )
    shutil.rmtree(run)
    moved = (tmp_path / "model").rename(tmp_path / "moved")
    assert (
        cli("predict", moved, tmp_path / "new.csv", tmp_path / "new.csv", "--out", tmp_path / "out.csv").code
        == 0
    )
    written = pd.read_csv(tmp_path / "out.csv")
    assert len(written) == 2 * len(new)
    assert (written["prediction"] - written["sales"]).std() < 1


def test_arrays_go_through_the_commands(cli, tmp_path):
    for name, (x, y) in {"all": make_clusters(), "few": make_clusters(3, 5, seed=1)}.items():
        np.savez(tmp_path / name, x=x, y=y)
    assert cli("fit", tmp_path / "all.npz", "--out", tmp_path / "run", "--minutes", 0.02, *FLAGS).code == 0
    assert (
        taskwise.load(tmp_path / "run").config.training.steps
        == pd.read_csv(tmp_path / "run" / "metrics.csv")["step"].max()
    )
    cli("adapt", tmp_path / "run", tmp_path / "few.npz", "--out", tmp_path / "model")
    written = pd.read_csv(io.StringIO(cli("predict", tmp_path / "model", tmp_path / "few.npz", "--sets").out))
    assert list(written.columns) == ["row", "prediction", "confidence", "set"]
    assert (written["prediction"] == y).mean() > 0.8


def test_bad_input_gets_one_message_and_changes_nothing(cli, table_file, table_run, photo_run, tmp_path):
    (tmp_path / "empty").mkdir()
    out, before = tmp_path / "out", {path: path.read_bytes() for path in table_run.glob("*.*")}
    cases = {
        "does not exist": ["fit", tmp_path / "nothing.csv", "--out", out],
        "Did you mean 'sales'": ["fit", table_file, "--task", "shop", "--target", "sale", "--out", out],
        "needs --task": ["fit", table_file, "--out", out],
        "holds no images": ["fit", tmp_path / "empty", "--out", out],
        "taskwise adapt timm:": ["fit", make_photos(tmp_path / "few"), "--out", out],
        "already exists": ["fit", "sine", "--out", table_run],
        "only classifies": ["fit", "sine", "--learner", "svm", "--out", out],
        "cannot be used here": ["fit", "sine", "--device", "cuda:99", "--out", out],
        "not adapted": ["predict", photo_run, table_file],
        "no run.json": ["evaluate", tmp_path / "empty"],
        "takes a table's rows": ["adapt", table_run, tmp_path / "few", "--out", out],
    }
    for message, words in cases.items():
        ended = cli(*words)
        assert (ended.code, ended.out, ended.err.count("\n")) == (2, "", 1), ended.err
        assert message in ended.err
        assert not out.exists()
    assert before == {path: path.read_bytes() for path in table_run.glob("*.*")}
