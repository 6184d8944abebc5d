import numpy as np
import pytest
import torch
from made import make_clusters, make_table

import taskwise
from taskwise.learners import Prediction
from taskwise.uncertainty.calibration import Errors, Scale


def test_calibration_finds_the_true_temperature():
    torch.manual_seed(0)
    logits = torch.randn(20_000, 4)
    targets = torch.multinomial((3 * logits).softmax(1), 1)[:, 0]
    assert Scale.of(
        1, 4, Errors.of(Prediction(logits), targets, torch.zeros(20_000))
    ).temperature == pytest.approx(3, rel=0.04)


def test_intervals_cover_new_tasks_and_narrow_with_shots(table_run):
    run, new, widths = taskwise.load(table_run), make_table(tasks=300, seed=1, first=100), []
    for shots in (1, 5, 10):
        support = new.groupby("shop").head(shots)
        asked = new.drop(support.index)
        low, high = run.adapt(support).predict_interval(asked).T
        assert 0.83 < asked["sales"].between(low, high).mean() < 0.96
        widths.append((high - low).mean())
    assert widths == sorted(widths, reverse=True)


def test_sets_cover_and_strangers_get_none_of_these():
    run = taskwise.fit(make_clusters(60), encoder="identity", steps=0, set={"encoder.neck": False})
    assert run.evaluate(episodes=100).uncertainty["coverage"] > 0.87
    inputs, labels = make_clusters(classes=6, each=40, seed=9)
    shown = (np.arange(240) % 40 < 5) & (labels < 5)
    table = run.adapt((inputs[shown], labels[shown])).predict_table(inputs[~shown], sets=True, abstain=True)
    refused, truths = table["prediction"] == "none of these", labels[~shown]
    assert refused[truths == 5].mean() > 0.6 > 0.3 > refused[truths < 5].mean()
    assert (
        np.mean([str(t) in s.split("|") for t, s in zip(truths, table["set"], strict=True) if t < 5]) > 0.87
    )
