import numpy as np
import pytest
import torch
from made import make_clusters, make_table
from scipy import stats

import taskwise
from taskwise.learners import Prediction
from taskwise.likelihoods import Number
from taskwise.uncertainty.calibration import Calibration, Errors, Scale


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


def test_errors_over_spreads_do_not_depend_on_the_scale_of_their_fold():
    torch.manual_seed(0)
    zeros, truths = torch.zeros(20_000), 2 * torch.randn(20_000)
    errors = Errors.of(Prediction(zeros[:, None], zeros + 2), truths, zeros, scale=1000.0)
    doubt = Calibration.of([{(5, 1): errors}]).doubt(torch.tensor([0]))
    answer = Number(scale=10.0).distribution(Prediction(torch.zeros(1, 1), torch.tensor([3.0])), doubt)
    for probability in (0.05, 0.25, 0.5, 0.837, 0.95):
        assert float(answer.quantile(probability)) == pytest.approx(
            stats.norm.ppf(probability) * 30, rel=0.03
        )
