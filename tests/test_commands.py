import io
import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from made import QUICK, make_clusters, make_photos, make_table
from torch import nn

import taskwise
from taskwise import TaskwiseError, TaskwiseWarning
from taskwise.api.recipes import RECIPES

FLAGS = [f"--set={key}={value}" for key, value in QUICK.items()]


def test_help_imports_no_numerical_library():
    script = "import sys, taskwise.cli; print(*{'torch', 'numpy', 'pandas', 'pydantic'} & set(sys.modules))"
    assert (
        subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout.strip() == b""
    )


def test_every_public_name_exists():
    assert [getattr(taskwise, name).__name__ for name in taskwise.__all__] == taskwise.__all__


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


def test_bad_input_gets_one_message_and_changes_nothing(cli, table_file, table_run, tmp_path):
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
        "not adapted": ["predict", table_run, table_file],
        "no run.json": ["evaluate", tmp_path / "empty"],
        "takes a table's rows": ["adapt", table_run, tmp_path / "few", "--out", out],
    }
    for message, words in cases.items():
        ended = cli(*words)
        assert (ended.code, ended.out, ended.err.count("\n")) == (2, "", 1), ended.err
        assert message in ended.err
        assert not out.exists()
    assert before == {path: path.read_bytes() for path in table_run.glob("*.*")}


def test_small_tasks_are_named_and_used_or_left_out():
    table = make_table()
    table = pd.concat([table, table.iloc[:1].assign(shop="single"), table.iloc[:3].assign(shop="small")])
    with pytest.warns(TaskwiseWarning) as caught:
        taskwise.fit(table, task="shop", target="sales", learner="ridge", steps=1, set=QUICK)
    assert [str(own.message).rpartition(": ")[2] for own in caught] == ["single.", "small."]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda run: (run / "weights.safetensors").write_bytes(b"cut"), "damaged"),
        (lambda run: (run / "run.json").write_text("{"), "damaged"),
        (lambda run: (run / "run.json").write_text(json.dumps({"format": 99})), "Upgrade taskwise"),
        (
            lambda run: (run / "run.json").write_text(
                (run / "run.json").read_text().replace('"split"', '"x"')
            ),
            "damaged",
        ),
    ],
)
def test_a_damaged_or_newer_folder_is_explained(table_run, tmp_path, damage, message):
    damage(run := shutil.copytree(table_run, tmp_path / "run"))
    with pytest.raises(TaskwiseError, match=message):
        taskwise.load(run)


def test_changed_data_is_noticed(tmp_path):
    make_table().to_csv(path := tmp_path / "table.csv", index=False)
    taskwise.fit(path, out=tmp_path / "run", task="shop", target="sales", learner="ridge", steps=1, set=QUICK)
    make_table(seed=1).to_csv(path, index=False)
    with pytest.raises(TaskwiseError, match="has changed"):
        taskwise.load(tmp_path / "run").evaluate()


def test_named_code_is_imported_only_when_allowed(cli, tmp_path):
    cli("fit", "sine", "--learner", "kernel_learner:Kernel", "--steps", 2, "--out", tmp_path / "run", *FLAGS)
    assert "--allow-import" in cli("evaluate", tmp_path / "run").err
    assert cli("evaluate", tmp_path / "run", "--allow-import", "--diagnose", "--episodes", 20).code == 0
    assert cli("report", tmp_path / "run", "--allow-import").code == 0


def test_your_own_module_and_data_set(tmp_path):
    inputs, labels = map(torch.from_numpy, make_clusters())
    module = nn.Linear(8, 6)
    before = module.weight.clone()
    run = taskwise.fit(torch.utils.data.TensorDataset(inputs, labels), encoder=module, steps=5, set=QUICK)
    run.save(tmp_path / "run")
    assert torch.equal(module.weight, before)
    with pytest.raises(TaskwiseError, match="encoder=module"):
        taskwise.load(tmp_path / "run")
    loaded = taskwise.load(tmp_path / "run", encoder=nn.Linear(8, 6))
    assert loaded.evaluate((inputs, labels), episodes=20).mean == run.evaluate(episodes=20).mean


@pytest.mark.parametrize("recipe", RECIPES)
def test_each_recipe_trains(recipe, photos):
    images = "bilevel" not in recipe
    settings = QUICK | {
        "validation.episodes": 2,
        "validation.calibration_episodes": 0,
        "training.batch": 2,
        "encoder.width": 4,
    }
    run = taskwise.fit(photos if images else "sine", recipe=recipe, steps=2, set=settings)
    assert run.history["step"].tolist() == [1, 2]
    assert np.isfinite(run.history["loss"]).all()


def test_a_configuration_file_is_under_the_flags(tmp_path):
    (tmp_path / "own.toml").write_text("[training]\nsteps = 9\nrate = 0.5\n[regularizers.tanh]\n")
    config = taskwise.fit("sine", config=tmp_path / "own.toml", steps=1, set=QUICK).config
    assert (config.training.steps, config.training.rate, list(config.regularizers)) == (1, 0.5, ["tanh"])
