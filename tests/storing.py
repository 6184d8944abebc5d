"""Writes the folders that `test_stored.py` opens. Run it once for each new format, never for an old one."""

import json
import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from made import QUICK, make_clusters, make_domains, make_table, make_visits
from made_series import SALES, cut, make_series
from made_text import TOPICS, make_sentence_model, make_texts
from made_trials import make_trials
from PIL import Image

import taskwise
from taskwise.storage.folders import FORMAT
from taskwise.training import Episodic

SHOPS = {"task": "shop", "target": "sales", "steps": 20}
TINY = QUICK | {"encoder.width": 4, "validation.calibration_episodes": 0}
UNFINISHED = {"steps": 8, "set": TINY | {"training.checkpoint_seconds": 0.0}}
TABLES = ("blend", "counts", "classes", "forecast", "trials", "text", "text-column")
TABLES_OF_FORMAT_3 = ("shares", "joint")


def pictures(classes, each):
    """They come from arithmetic, which no library's release can change."""
    labels, grid = np.repeat(np.arange(classes), each), np.arange(768).reshape(16, 16, 3)
    return [
        Image.fromarray(((grid * (3 + k) + 5 * n) % 256).astype("u1")) for n, k in enumerate(labels)
    ], labels


def uses(folder):
    """Each run's support and queries. Most tables have a file of their own, which serves as both."""
    images, labels = pictures(3, 3)
    arrays = np.sin(np.arange(45.0)).reshape(9, 5), np.arange(9) % 3
    return {
        "table": (folder / "support.csv", folder / "support.csv"),
        "images": ((images, labels), images),
        "maml": (arrays, arrays[0]),
        "domains": (arrays, arrays[0]),
    } | {name: (folder / f"{name}.csv",) * 2 for name in (*TABLES, *TABLES_OF_FORMAT_3)}


def answers(model, queries):
    return (model.predict_proba if hasattr(model, "classes_") else model.predict_interval)(queries).tolist()


def table_runs(sentences):
    """A run for each kind of table, on all of it but its last tasks or classes, which are its support."""

    def fit(name, rows, unit, settings=(), **options):
        is_new = rows[unit].isin(rows[unit].unique()[-2:])
        rows[is_new].groupby(unit).head(6).to_csv(f"{name}.csv", index=False)
        return taskwise.fit(rows[~is_new], **options, steps=10, set=QUICK | dict(settings))

    shops, folds = make_table(12, 12), {"data.folds": 3}
    sales = {"task": "shop", "target": "sales"}
    counts = shops.assign(sales=np.exp((shops["sales"] - 48) / 4).astype(int))
    classes = shops.assign(sales=pd.qcut(shops["sales"], 3, ["low", "usual", "high"]))
    dated = shops.assign(date=np.tile(pd.date_range("2024-01-01", periods=12, freq="W"), 12))
    shares = shops.assign(sales=1 / (1 + np.exp((50 - shops["sales"]) / 4)), hours=np.tile([1.0, 3.0], 72))
    outcomes = {"task": "patient", "target": ["bilirubin", "albumin"], "learner": "ridge"}
    texts = make_texts(TOPICS, 12)
    handled = texts.assign(agent=[*"abcdefgh"] * 21, minutes=texts["topic"].str.len()).drop(columns="topic")
    worded = {"text": "message", "encoder": sentences}
    return {
        "blend": fit("blend", shops, "shop", folds, **sales),
        "counts": fit("counts", counts, "shop", folds, **sales, learner="gp"),
        "shares": fit("shares", shares, "shop", folds, **sales, weight="hours"),
        "joint": fit("joint", make_visits(20), "patient", folds, **outcomes),
        "classes": fit("classes", classes, "shop", folds, **sales),
        "forecast": fit("forecast", dated, "shop", folds, **sales, order="date"),
        "trials": fit("trials", make_trials(8, 12), "job", folds, task="job", target="loss", goal="minimise"),
        "text": fit("text", texts, "topic", target="topic", **worded),
        "text-column": fit(
            "text-column", handled, "agent", folds, task="agent", target="minutes", learner="ridge", **worded
        ),
    }


def store_series():
    """Only a model, since a run holds a policy for each of its folds too. It gives its expected answers."""
    past, future = cut(make_series(4, 40), 4)
    past[-36:].to_csv("series.csv", index=False)
    future.to_csv("series-future.csv", index=False)
    (model := taskwise.fit(past, **SALES, horizon=4).adapt(past[:-36])).save("series-model")
    return answers(model.update("series.csv"), "series-future.csv")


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
    with tempfile.TemporaryDirectory() as scratch:
        sentences = make_sentence_model(Path(scratch, "sentences"))
        runs |= table_runs(sentences)
        for name, (support, queries) in uses(folder).items():
            runs[name].save(f"{name}-run")
            (model := runs[name].adapt(support)).save(f"{name}-model")
            expected[name] = answers(model, queries)
        pile = make_texts(TOPICS[-2:], seed=1)
        model = taskwise.adapt(sentences, "text.csv", text="message", target="topic", unlabelled=pile)
        model.save("unlabelled-model")
        expected["unlabelled"] = answers(model, "text.csv")
    expected["series"] = store_series()
    expected["resumed"] = taskwise.fit("sine", **UNFINISHED).history["validation_error"].tolist()
    Path("expected.json").write_text(json.dumps(expected))

    step = Episodic.step
    Episodic.step = lambda job, index: step(job, index) if index < 5 else os._exit(0)
    taskwise.fit("sine", out="unfinished", **UNFINISHED)


if __name__ == "__main__":
    main()
