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


def test_an_edited_training_file_is_scored_on_its_untrained_tasks_without_pooled_baselines(tmp_path):
    TABLE.to_csv(path := tmp_path / "train.csv", index=False)
    fitted(path, out=tmp_path / "run")
    TABLE.assign(price=TABLE["price"].mask(TABLE.index == 0, 0.5)).to_csv(path, index=False)
    with pytest.warns(TaskwiseWarning, match="Left out 8 of 12 tasks that the run was trained on"):
        result = taskwise.evaluate(tmp_path / "run", path, episodes=50)
    assert "4 new tasks" in result.setting and "helped" not in result.verdict
    assert 0 < result.uncertainty_ci95["coverage"] < 1 and "±" in str(result).partition("nominal")[2]


def test_a_stored_run_knows_its_tasks_under_other_names_and_not_others_under_its_names(tmp_path):
    fitted(TABLE).save(tmp_path / "run")
    run, new = taskwise.load(tmp_path / "run"), make_table(tasks=12, rows=12, seed=1)
    assert "12 new tasks" in run.evaluate(new, episodes=10).setting
    renamed = TABLE.assign(shop="old " + TABLE["shop"]).sample(frac=0.9, random_state=0)
    with pytest.warns(TaskwiseWarning, match="Left out 8 of 24 tasks that the run was trained on: old"):
        assert "16 new tasks" in run.evaluate(pd.concat([new, renamed]), episodes=10).setting


def test_data_with_no_new_task_is_refused():
    run = taskwise.fit(TABLE, task="shop", target="sales", learner="ridge", steps=2, set=QUICK)
    with pytest.raises(taskwise.TaskwiseError, match=r"trained on 12 of these 12 tasks.*without DATA"):
        run.evaluate(TABLE.iloc[1:], episodes=10)


def test_a_forecast_is_scored_on_the_later_rows_of_its_own_tasks():
    table = make_table(tasks=6, rows=30).assign(week=np.tile(np.arange(30), 6))
    run = fitted(table[table["week"] < 24], order="week", forecast=True)
    assert "6 new tasks" in run.evaluate(table, episodes=10).setting


def test_classes_that_were_trained_on_are_left_out_under_any_number():
    inputs, labels = make_clusters()
    run = taskwise.fit((inputs, labels), steps=1, set=QUICK)
    with pytest.warns(TaskwiseWarning, match="Left out 10 of 20 classes that the run was trained on"):
        assert "10 new classes" in run.evaluate((inputs, labels + 50), episodes=10).setting
    assert "20 new classes" in run.evaluate(make_clusters(seed=1), episodes=10).setting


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
