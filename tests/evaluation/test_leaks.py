"""Scores do not flatter: what was trained on is named, and a verdict claims only what was compared."""

import numpy as np
import pandas as pd
import pytest
from made import QUICK, make_clusters, make_table

import taskwise
from taskwise import TaskwiseWarning

TABLE = make_table(tasks=12, rows=12)
SETTINGS = QUICK | {"data.folds": 0}


def fitted(data, **options):
    return taskwise.fit(data, task="shop", target="sales", learner="ridge", steps=20, set=SETTINGS, **options)


def test_an_edited_training_file_is_not_new_and_has_no_pooled_baselines(tmp_path):
    TABLE.to_csv(path := tmp_path / "train.csv", index=False)
    fitted(path, out=tmp_path / "run")
    TABLE.assign(price=TABLE["price"].mask(TABLE.index == 0, 0.5)).to_csv(path, index=False)
    with pytest.warns(TaskwiseWarning, match="trained on tasks named 00"):
        result = taskwise.evaluate(tmp_path / "run", path, episodes=50)
    assert "helped" not in result.verdict
    assert 0 < result.uncertainty_ci95["coverage"] < 0.5 and "±" in str(result).partition("nominal")[2]


def test_training_tasks_under_other_names_and_copied_rows_are_named():
    renamed = TABLE.assign(shop="new " + TABLE["shop"])
    with (
        pytest.warns(TaskwiseWarning, match=r"trained on: new (\d+) repeats \1"),
        pytest.warns(TaskwiseWarning, match="144 of 288 rows are copies"),
    ):
        fitted(TABLE).evaluate(pd.concat([renamed] * 2), episodes=10)


def test_classes_that_were_trained_on_are_named():
    run = taskwise.fit(make_clusters(), steps=1, set=QUICK)
    with pytest.warns(TaskwiseWarning, match="trained on classes named"):
        run.evaluate(make_clusters(each=19), episodes=10)


def test_windows_meet_the_baselines_of_their_flat_numbers():
    random = np.random.default_rng(0)
    x, tasks = random.normal(size=(120, 3, 2)), np.arange(120) // 10
    y = x[:, -1, -1] + random.normal(size=12)[tasks]
    windows, flat = (
        taskwise.fit((inputs, y, tasks), encoder="mlp", steps=1, set=SETTINGS).evaluate(episodes=10).baselines
        for inputs in (x, x.reshape(120, -1))
    )
    assert windows["pooled linear + offset"].mean == pytest.approx(flat["pooled linear + offset"].mean)


def test_an_encoder_that_was_not_trained_is_not_said_to_have_meta_learned(photos):
    import timm
    from safetensors.torch import save_file

    save_file(
        timm.create_model("test_resnet").state_dict(), weights := photos.parent / "test_resnet.safetensors"
    )
    settings = {"encoder.weights": str(weights), "data.image_size": 32}
    result = taskwise.evaluate(taskwise.load("timm:test_resnet"), photos, episodes=10, set=settings)
    assert result.verdict.startswith("The encoder, with no training here")
