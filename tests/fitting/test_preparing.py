import json

import numpy as np
import pandas as pd
import pytest
from made import QUICK, make_table

import taskwise
from taskwise import TaskwiseError, TaskwiseWarning

ONE_SPLIT = QUICK | {"data.folds": 0}


@pytest.fixture(scope="module")
def run(table_run):
    return taskwise.load(table_run)


def test_preprocessing_is_measured_on_training_tasks_only():
    table = make_table()
    trained = taskwise.fit(
        table, task="shop", target="sales", learner="ridge", steps=1, set=ONE_SPLIT
    )._record.trained
    train = table[table["shop"].isin(trained.split.train)]
    assert len(train) < len(table)
    assert trained.preprocessing.targets.mean == pytest.approx(train["sales"].mean())
    assert trained.preprocessing.inputs.columns[0].mean == pytest.approx(train["price"].mean())


def test_shared_classes_dates_order_and_identifiers():
    table = make_table()
    table = table.assign(sales=np.where(table["sales"] > 51, "high", "low"), number=np.arange(len(table)))
    table["date"] = (pd.Timestamp("2024-01-01") + pd.to_timedelta(table["number"] % 24, "D")).dt.strftime(
        "%d/%m/%Y"
    )
    with pytest.warns(TaskwiseWarning, match="'number' looks like an identifier"):
        run = taskwise.fit(
            table, task="shop", target="sales", order="date", learner="logistic", steps=10, set=ONE_SPLIT
        )
    assert run._record.trained.preprocessing.inputs.columns[-1].type == "date"
    model = run.adapt(table[table["sales"] == "low"].head(3).drop(columns="shop"))
    assert model.classes_.tolist() == ["high", "low"]
    assert 0 < model.predict_proba(table.drop(columns="shop"))[:, 0].mean() < 0.5
    with pytest.raises(TaskwiseError, match="The support named no task, and these rows are of several"):
        model.predict(table)
    assert run.evaluate(episodes=20).log_loss.baselines["pooled boosting + offset"].mean > 0


def test_the_validation_classes_can_be_trained_on_and_the_test_classes_stay(photos, tmp_path):
    splits = []
    for both in (False, True):
        settings = QUICK | {"encoder.width": 4, "data.train_on_validation": both}
        run = taskwise.fit(photos, steps=1, set=settings, out=tmp_path / str(both))
        splits.append(json.loads((tmp_path / str(both) / "run.json").read_text())["split"])
    usual, joined = splits
    assert joined == {"train": sorted(usual["train"] + usual["val"]), "val": [], "test": usual["test"]}
    assert "is rough" in str(run.adapt(photos))
