"""ONNX Runtime, in a process where PyTorch and taskwise cannot be imported."""

import json
import subprocess
import sys

import numpy as np
import onnx
import pytest
from made import QUICK, make_clusters, make_photos, make_table
from PIL import Image

import taskwise
from taskwise.learners import LEARNERS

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
def test_a_table_goes_in_by_column_with_a_task_index(encoder, learner, tmp_path):
    table = make_table()
    table.loc[::9, "price"] = np.nan
    options = {"task": "shop", "target": "sales", "encoder": encoder, "learner": learner, "steps": 3}
    model = taskwise.fit(table, set=QUICK | {"data.folds": 0}, **options).adapt(table.iloc[:48:4])
    asked = table.iloc[:72:3].assign(day=["weekday", "weekend", "holiday"] * 8)
    model.export(tmp_path / "first.onnx")
    metadata = {own.key: json.loads(own.value) for own in onnx.load(tmp_path / "first.onnx").metadata_props}

    def positions(values, known):
        return np.array([known.index(value) if value in known else -1 for value in values])

    day, task = (
        positions(asked["day"], metadata["inputs"][1]["categories"]),
        positions(asked["shop"], metadata["tasks"]),
    )
    outputs = exported(model, tmp_path, column0=asked["price"], column1=day, task=task)
    np.testing.assert_allclose(outputs["prediction"], model.predict(asked), atol=1e-4)
    np.testing.assert_allclose(
        np.column_stack([outputs["lower"], outputs["upper"]]), model.predict_interval(asked), atol=1e-4
    )
