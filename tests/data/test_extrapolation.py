"""Far from the training range an interval widens, and then there is no answer."""

import numpy as np
import pandas as pd
import pytest
from made import QUICK
from served import served

import taskwise
from taskwise import TaskwiseError, TaskwiseWarning

SETTINGS = QUICK | {"data.folds": 3, "validation.calibration_episodes": 40}
FREIGHT = {"task": "shop", "target": "freight", "steps": 40, "set": SETTINGS}


def shipments(curve=lambda units: 3 * units):
    random = np.random.default_rng(0)
    shop, units = np.arange(24).repeat(12), random.uniform(0, 10, 288)
    return pd.DataFrame(
        {"shop": shop, "units": units, "freight": shop / 8 + curve(units) + random.normal(size=288)}
    )


@pytest.fixture(scope="module")
def run():
    return taskwise.fit(shipments(), **FREIGHT, learner="ridge")


@pytest.mark.parametrize("curve", [lambda x: 3 * x, lambda x: 8 * x.clip(0) ** 0.5], ids=["line", "root"])
@pytest.mark.parametrize("learner", [None, "ridge"])
def test_an_interval_holds_the_truth_or_there_is_no_number(learner, curve):
    table, asked = shipments(curve), pd.DataFrame({"shop": 0, "units": [18.0, 24, 29, 40, 300, -100]})
    answers = taskwise.fit(table, **FREIGHT, learner=learner).adapt(table).predict_table(asked)
    near, far = answers[:3], answers[3:]
    assert curve(near["units"]).between(near["lower"], near["upper"]).all()
    assert (near["upper"] - near["lower"]).is_monotonic_increasing and near["problem"].isna().all()
    assert far[["prediction", "lower", "upper"]].isna().all(axis=None)
    assert far["problem"].str.contains("'units' lies too far outside").all()


def test_a_typo_in_the_support_is_left_out(run):
    table = shipments()[:6]
    typo = pd.concat([table, table[:1].assign(units=700.0)], ignore_index=True)
    with pytest.warns(TaskwiseWarning, match=r"row 6 \('units' lies too far"):
        np.testing.assert_allclose(run.adapt(typo).predict(table), run.adapt(table).predict(table))


def test_the_graph_widens_and_abstains_as_python_does(run, tmp_path):
    model, asked = run.adapt(shipments()[:24]), pd.DataFrame({"shop": 1, "units": [5.0, 22, 90, np.nan]})
    model.export(tmp_path / "model.onnx")
    *outputs, _ = served(tmp_path / "model.onnx", asked).values()
    expected = model.predict_table(asked)[["prediction", "lower", "upper"]]
    assert expected["prediction"].isna().tolist() == [False, False, True, False]
    np.testing.assert_allclose(np.column_stack(outputs), expected, rtol=1e-4)


def test_arrays_have_a_training_range_too():
    table = shipments()
    arrays = table[["units"]].to_numpy(), table["freight"].to_numpy(), table["shop"].to_numpy()
    model = taskwise.fit(arrays, learner="ridge", steps=20, set=SETTINGS).adapt(
        (arrays[0][:6], arrays[1][:6])
    )
    inside, outside, far = np.ptp(model.predict_interval([[5.0], [20.0], [90.0]]), axis=1)
    assert outside > 5 * inside and np.isnan(far)


def test_classes_grow_less_sure_and_then_get_no_label():
    table = shipments().assign(freight=lambda table: table["freight"] > 15)
    model = taskwise.fit(table, **FREIGHT, learner="logistic").adapt(table)
    answers = model.predict_table(pd.DataFrame({"shop": 0, "units": [10.0, 29.0, 90.0]}))
    assert answers["confidence"][0] > 0.9 > answers["confidence"][1] and pd.isna(answers["prediction"][2])
    with pytest.raises(TaskwiseError, match="no answer for row 0"):
        model.predict(pd.DataFrame({"shop": [0], "units": [90.0]}))
