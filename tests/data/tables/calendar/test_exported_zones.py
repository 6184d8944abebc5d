import numpy as np
import pandas as pd
import pytest
from made import QUICK

import taskwise


def test_an_exported_forecast_takes_the_local_clock_and_agrees_across_its_change(tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    hours = pd.date_range("2024-03-07", periods=84, freq="h", tz="America/New_York")
    table = pd.DataFrame({"shop": [*"abcdef"]}).merge(pd.DataFrame({"when": hours[:72]}), "cross")
    table["sales"] = np.random.default_rng(0).normal(size=(6, 72)).cumsum(1).ravel()
    options = {"task": "shop", "target": "sales", "order": "when", "learner": "ridge", "steps": 2}
    model = taskwise.fit(table, **options, set=QUICK | {"data.folds": 3}).adapt(table[:72])
    model.export(tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    days = ((hours[72:].tz_localize(None) - pd.Timestamp(0)) / pd.Timedelta(days=1)).to_numpy()
    given = dict(zip((each.name for each in session.get_inputs()), (days, np.zeros(12, int)), strict=False))
    expected = model.predict_interval(pd.DataFrame({"when": hours[72:]}))
    np.testing.assert_allclose(np.transpose(session.run(["lower", "upper"], given)), expected, atol=1e-3)
