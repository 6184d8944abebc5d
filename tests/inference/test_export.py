"""ONNX Runtime gives Python's answers, also in a process where PyTorch and taskwise cannot be imported."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from made import QUICK, make_clusters, make_photos, make_table
from made_series import SALES, cut, make_series
from PIL import Image
from served import served

import taskwise
from taskwise.learners import LEARNERS

STORED = Path(__file__).parents[1] / "stored" / "3"
RUNTIME = """
import sys
sys.modules["torch"] = sys.modules["taskwise"] = None
import numpy as np, onnxruntime
session = onnxruntime.InferenceSession(sys.argv[1] + "/model.onnx")
outputs = session.run(None, dict(np.load(sys.argv[1] + "/inputs.npz")))
named = {o.name: v.astype(str) if v.dtype == object else v for o, v in zip(session.get_outputs(), outputs)}
np.savez(sys.argv[1] + "/outputs.npz", **named)
"""


def exported(model, folder, **inputs):
    model.export(folder / "model.onnx")
    np.savez(folder / "inputs.npz", **inputs)
    subprocess.run([sys.executable, "-c", RUNTIME, folder], check=True)
    return np.load(folder / "outputs.npz")


@pytest.mark.parametrize("learner", [*sorted({*LEARNERS} - {"gp"}), "kernel_learner:Kernel"])
def test_every_learner_of_classes_exports(learner, tmp_path):
    inputs, labels = make_clusters(3, 7, seed=1)
    model = taskwise.fit(make_clusters(), learner=learner, steps=1, set=QUICK).adapt(
        (inputs[::2], labels[::2] + 5)
    )
    outputs = exported(model, tmp_path, x=inputs)
    assert outputs["label"].tolist() == model.predict(inputs).astype(str).tolist()
    np.testing.assert_allclose(outputs["probabilities"], model.predict_proba(inputs), atol=1e-4)


@pytest.mark.parametrize("learner", ["prototype", "maml"])
def test_images_go_in_as_bytes(learner, photo_run, photos, tmp_path):
    settings = QUICK | {"encoder.width": 4, "validation.calibration_episodes": 0}
    run = (
        taskwise.fit(photos, learner=learner, steps=1, set=settings)
        if learner == "maml"
        else taskwise.load(photo_run)
    )
    model, paths = run.adapt(make_photos(tmp_path / "few")), sorted(photos.glob("*/0.png"))
    outputs = exported(model, tmp_path, images=np.stack([Image.open(path) for path in paths]))
    np.testing.assert_allclose(outputs["probabilities"], model.predict_proba(paths), atol=1e-4)


@pytest.mark.parametrize(("encoder", "learner"), [("trees", "ridge"), ("mlp", "maml")])
def test_a_table_goes_in_by_its_own_columns(encoder, learner, tmp_path):
    table = make_table()
    table.loc[::9, "price"] = np.nan
    options = {"task": "shop", "target": "sales", "encoder": encoder, "learner": learner, "steps": 3}
    model = taskwise.fit(table, set=QUICK | {"data.folds": 0}, **options).adapt(table.iloc[:48:4])
    asked = table.iloc[:72:3].assign(day=["weekday", "weekend", "holiday"] * 8)
    asked.iloc[:4, 1] = [-999, 999.9, 99, 50]  # three codes, and a number that is too far out
    model.export(tmp_path / "model.onnx", level=0.5)
    outputs, expected = served(tmp_path / "model.onnx", asked), model.predict_table(asked, level=0.5)
    for name in ("prediction", "lower", "upper"):
        np.testing.assert_allclose(outputs[name], expected[name], atol=1e-4)
    assert np.flatnonzero(outputs["problem"]).tolist() == [3]
    assert expected["problem"].iloc[3].startswith(outputs["problem"][3])


def test_classes_of_tasks_with_two_keys_abstain_and_have_sets(tmp_path):
    table = make_table(12).rename(columns={"price": "label", "day": "mean"})  # names that the graph uses too
    table = table.assign(sales=np.where(table["label"] > 0, "high", "low"), region=["a/b", "7"] * 144)
    options = {"task": ["region", "shop"], "target": "sales", "learner": "ridge", "steps": 3}
    model = taskwise.fit(table, set=QUICK | {"data.folds": 3}, **options).adapt(table[:72])
    asked = table[:96:3].assign(label=np.linspace(-16, 16, 32), region=["a/b", " 7.0", "7", "a"] * 8)
    model.export(tmp_path / "model.onnx", abstain=True)
    outputs = served(tmp_path / "model.onnx", asked.rename(columns={"label": "input_label"}))
    expected = model.predict_table(asked, abstain=True, sets=True, probabilities=True)
    assert set(outputs["label"]) == {"high", "low", "none of these", ""}
    assert outputs["label"].tolist() == expected["prediction"].fillna("").tolist()
    assert ["|".join(model.classes_[row]) for row in outputs["set"]] == expected["set"].fillna("").tolist()
    np.testing.assert_allclose(outputs["probabilities"], expected.filter(like="probability_"), atol=1e-4)


def test_a_forecast_answers_up_to_its_stated_horizon(tmp_path):
    past, future = (t.assign(month=t["month"].dt.strftime("%b %Y")) for t in cut(make_series(6, 36), 4))
    model = taskwise.fit(past, **SALES, horizon=4, set={"training.steps": 0}).adapt(past)
    model.export(tmp_path / "model.onnx", horizon=3)
    outputs, expected = served(tmp_path / "model.onnx", future), model.predict_table(future)
    is_within = np.arange(len(future)) % 4 < 3
    assert (outputs["problem"] == "").tolist() == is_within.tolist()
    for name in ("prediction", "lower", "upper"):
        np.testing.assert_allclose(outputs[name], expected[name].where(is_within), rtol=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"abstain": True}, "is for classes"),
        ({"level": 90}, "level"),
        ({"level": [0.5, 0.9]}, "one level"),
        ({"horizon": 3}, "is no forecast"),
    ],
)
def test_options_that_do_not_suit_are_refused(options, message, tmp_path):
    with pytest.raises(taskwise.TaskwiseError, match=message):
        taskwise.load(STORED / "table-model").export(tmp_path / "model.onnx", **options)
    assert not list(tmp_path.iterdir())
