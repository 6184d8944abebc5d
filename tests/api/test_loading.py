import json
import shutil

import pytest
from made import QUICK, make_table

import taskwise
from taskwise import TaskwiseError

FLAGS = [f"--set={key}={value}" for key, value in QUICK.items()]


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
