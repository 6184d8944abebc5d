import json

import numpy as np
import pytest
import torch
from made import QUICK, make_clusters, make_table
from scipy import stats

import taskwise
from taskwise.evaluation import estimate
from taskwise.evaluation.calibration import Errors, Scale
from taskwise.evaluation.intervals import wilson


def test_the_interval_over_tasks_is_students_on_their_means():
    random = np.random.default_rng(0)
    values = np.repeat(random.normal(size=8), 100) + 0.1 * random.normal(size=800)
    found = estimate(values, np.repeat(np.arange(8), 100)[:, None])
    low, high = stats.ttest_1samp(values.reshape(8, -1).mean(1), 0).confidence_interval()
    assert found.ci95 == pytest.approx((high - low) / 2, rel=0.01)
    assert found.ci95 > 5 * found.ci95_episodes


def test_the_interval_over_few_classes_covers_where_that_over_episodes_does_not():
    random, found = np.random.default_rng(0), []
    for _ in range(200):
        units = random.random((500, 20)).argsort(1)[:, :5]
        found.append(estimate(random.normal(size=20)[units].mean(1) + 0.5 * random.normal(size=500), units))
    assert 0.9 <= np.mean([abs(own.mean) <= own.ci95 for own in found]) <= 0.99
    assert np.mean([abs(own.mean) <= own.ci95_episodes for own in found]) < 0.4


def test_wilson_agrees_with_scipy():
    assert wilson(17, 18) == pytest.approx(stats.binomtest(17, 18).proportion_ci(method="wilson"), abs=1e-4)


def test_calibration_finds_the_true_temperature():
    torch.manual_seed(0)
    logits = torch.randn(20_000, 4)
    targets = torch.multinomial((3 * logits).softmax(1), 1)[:, 0]
    assert Scale.of(1, 4, Errors(logits, targets, torch.zeros(20_000))).temperature == pytest.approx(
        3, rel=0.04
    )


def test_a_table_run_beats_baselines_that_lack_slopes_and_says_so(table_run, cli):
    result = json.loads(cli("evaluate", table_run, "--json", "--episodes", 300).out)
    assert (result["metric"], result["episodes"], len(result["baselines"])) == ("rmse", 300, 6)
    assert result["mean"] < 1 < result["baselines"]["pooled linear + offset"]["mean"]
    assert result["verdict"].startswith("Meta-learning helped")
    assert "30 out-of-fold tasks" in result["setting"]


def test_intervals_cover_new_tasks_and_narrow_with_shots(table_run):
    run, new, widths = taskwise.load(table_run), make_table(tasks=300, seed=1, first=100), []
    for shots in (1, 5, 10):
        support = new.groupby("shop").head(shots)
        asked = new.drop(support.index)
        low, high = run.adapt(support).predict_interval(asked).T
        assert 0.83 < asked["sales"].between(low, high).mean() < 0.96
        widths.append((high - low).mean())
    assert widths == sorted(widths, reverse=True)


def test_no_fold_trains_on_the_tasks_that_it_is_scored_on(table_run):
    folds = taskwise.load(table_run)._selected.folds
    assert sorted(name for fold in folds for name in fold.split.test) == [f"{n:03}" for n in range(30)]
    assert not any(set(fold.split.train) & set(fold.split.test) for fold in folds)


def test_fit_chooses_a_bending_model_where_a_line_will_not_do():
    table = make_table(tasks=12, rows=40)
    table["sales"] = 10 * (table["price"].abs() > 0.7) + table["sales"] / 20
    run = taskwise.fit(table, task="shop", target="sales", steps=60, set=QUICK | {"data.folds": 3})
    assert run.config.encoder.name == "trees"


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


def test_diagnose_finds_the_gap_of_few_tasks_and_calls_bounds_vacuous():
    run = taskwise.fit(
        "sine", tasks=4, queries=2, steps=150, set=QUICK | {"training.batch": 4, "validation.select": "last"}
    )
    result = run.evaluate(diagnose=True)
    found = result.diagnosis
    assert found["gap"] > found["gap_ci95"] > 0
    assert found["outer_stability"] > 0
    assert found["held_out_bound"] < found["clip"] < found["shu_bound"]
    assert "vacuous" in str(result)
