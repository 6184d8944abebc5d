"""Writes the folders that `test_stored.py` opens. Run it once for each new format, never for an old one."""

import json
import os
from pathlib import Path

import numpy as np
from made import QUICK, make_clusters, make_domains, make_table
from PIL import Image

import taskwise
from taskwise.storage.folders import FORMAT
from taskwise.training import Episodic

SHOPS = {"task": "shop", "target": "sales", "steps": 20}
TINY = QUICK | {"encoder.width": 4, "validation.calibration_episodes": 0}
UNFINISHED = {"steps": 8, "set": TINY | {"training.checkpoint_seconds": 0.0}}


def pictures(classes, each):
    """They come from arithmetic, which no library's release can change."""
    labels, grid = np.repeat(np.arange(classes), each), np.arange(768).reshape(16, 16, 3)
    return [
        Image.fromarray(((grid * (3 + k) + 5 * n) % 256).astype("u1")) for n, k in enumerate(labels)
    ], labels


def uses(folder):
    """Each run's support and queries."""
    images, labels = pictures(3, 3)
    arrays = np.sin(np.arange(45.0)).reshape(9, 5), np.arange(9) % 3
    return {
        "table": (folder / "support.csv", folder / "support.csv"),
        "images": ((images, labels), images),
        "maml": (arrays, arrays[0]),
        "domains": (arrays, arrays[0]),
    }


def answers(model, queries):
    return (model.predict_proba if hasattr(model, "classes_") else model.predict_interval)(queries).tolist()


def main():
    (folder := Path(__file__).parent / "stored" / str(FORMAT)).mkdir(parents=True)
    os.chdir(folder)
    make_table(2, 4, first=90).to_csv("support.csv", index=False)
    table = make_table(9, 4)
    runs = {
        "table": taskwise.fit(
            table,
            **SHOPS,
            encoder="trees",
            policy="conditional",
            set=QUICK | {"encoder.count": 3, "policy.width": 4, "data.folds": 3},
        ),
        "images": taskwise.fit(pictures(8, 8), steps=4, set=TINY),
        "maml": taskwise.fit(make_clusters(width=5), learner="maml", steps=4, set=TINY),
        "domains": taskwise.fit_domains(
            make_domains(), method="agg", holdout="c", steps=8, set={"encoder.width": 4}
        ).runs["c"],
    }
    expected = {}
    for name, (support, queries) in uses(folder).items():
        runs[name].save(f"{name}-run")
        (model := runs[name].adapt(support)).save(f"{name}-model")
        expected[name] = answers(model, queries)
    expected["resumed"] = taskwise.fit("sine", **UNFINISHED).history["validation_error"].tolist()
    Path("expected.json").write_text(json.dumps(expected))

    step = Episodic.step
    Episodic.step = lambda job, index: step(job, index) if index < 5 else os._exit(0)
    taskwise.fit("sine", out="unfinished", **UNFINISHED)


if __name__ == "__main__":
    main()
