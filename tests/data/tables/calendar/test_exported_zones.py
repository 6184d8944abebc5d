import numpy as np
import pandas as pd
from made import QUICK
from served import served

import taskwise


def test_an_exported_forecast_takes_the_local_clock_and_agrees_across_its_change(tmp_path):
    hours = pd.date_range("2024-03-07", periods=84, freq="h", tz="America/New_York")
    table = pd.DataFrame({"shop": [*"abcdef"]}).merge(pd.DataFrame({"when": hours[:72]}), "cross")
    table["sales"] = np.random.default_rng(0).normal(size=(6, 72)).cumsum(1).ravel()
    options = {"task": "shop", "target": "sales", "order": "when", "learner": "ridge", "steps": 2}
    model = taskwise.fit(table, **options, set=QUICK | {"data.folds": 3}).adapt(table[:72])
    model.export(tmp_path / "model.onnx")
    asked = pd.DataFrame({"shop": "a", "when": hours[72:]})
    outputs, expected = served(tmp_path / "model.onnx", asked), model.predict_interval(asked)
    np.testing.assert_allclose(np.column_stack([outputs["lower"], outputs["upper"]]), expected, atol=1e-3)
