"""Suggesting with a goal."""

import io

import numpy as np
import pandas as pd
import pytest
import torch
from made import make_table
from made_trials import fit_trials, make_trials, new_task, trials_run
from scipy.integrate import quad
from scipy.stats import norm, spearmanr
from served import served

import taskwise
from taskwise import TaskwiseError
from taskwise.search.improvement import log_expected_improvement


def searched(run, rows, trials):
    model, order = run.adapt(), []
    for _ in range(trials):
        order += model.suggest(rows.drop(columns="loss")).tolist()
        model = model.update(rows.iloc[order[-1:]])
    return order


@pytest.mark.parametrize("lead", [-25.0, -3.0, 0.0, 0.5, 12.0])
def test_expected_improvement_is_the_integral(lead):
    expected = quad(lambda gain: gain * norm.pdf(gain, lead, 2), 0, 40, epsabs=0)[0]
    ours = log_expected_improvement(*torch.tensor([[lead], [2.0]], dtype=torch.float64))
    assert float(ours) == pytest.approx(np.log(expected), abs=1e-6)


def test_it_starts_from_what_was_good_and_soon_finds_the_best():
    rows = new_task()
    order, places = searched(trials_run(), rows, 10), rows["loss"].rank()
    assert places[order[0]] <= 45
    assert places[order].min() <= 2
    assert len(set(order)) == 10


def test_only_the_order_of_the_scores_counts():
    rows = new_task().dropna(subset="loss").reset_index(drop=True)
    batches = [
        trials_run().adapt(rows.head(8).assign(loss=change(rows["loss"]))).suggest(rows, 4).tolist()
        for change in (lambda loss: loss, lambda loss: 1e-12 * loss, lambda loss: loss + 1e9, np.log)
    ]
    assert batches[0] == batches[1] == batches[2] == batches[3]


def test_a_trial_whose_settings_were_rounded_does_not_come_again():
    rows = new_task(12)
    typed = rows.assign(
        rate=rows["rate"].map("{:.2g}".format).astype(float), momentum=rows["momentum"].round(2)
    )
    assert set(trials_run().adapt(typed[:9]).suggest(rows, 3)) == {9, 10, 11}


def test_untried_rows_are_covered_although_the_trials_were_chosen_for_being_good():
    rows = new_task().query("rate < 0.3").reset_index(drop=True)
    tried = searched(trials_run(), rows, 8)
    model, rest = trials_run().adapt(rows.iloc[tried]), rows.drop(tried)
    assert rest["loss"].between(*model.predict_interval(rest).T).mean() > 0.8
    assert np.median(model.predict(rest) / rest["loss"]) == pytest.approx(1, abs=0.35)


def test_maximising_is_minimising_the_negative():
    history, rows = make_trials(), new_task()
    upwards = fit_trials(history.assign(loss=-history["loss"]), "maximise")
    assert searched(upwards, rows.assign(loss=-rows["loss"]), 6) == searched(fit_trials(history), rows, 6)


def test_a_task_can_overrule_its_history():
    rows = new_task()
    rows["loss"] = (np.log10(rows["rate"]) + 5.5) ** 2 + (rows["method"] != "lion")
    assert rows["loss"].rank()[searched(trials_run(), rows, 25)].min() <= 5


def test_failures_are_kept_clear_of():
    rows = new_task()
    rows.loc[rows["method"] == "sgd", "loss"] = np.nan
    tried = rows.groupby("method").head(4)
    model = trials_run().adapt(tried)
    assert (
        rows["method"][trials_run().adapt().suggest(rows)[0]]
        == "sgd"
        != rows["method"][model.suggest(rows)[0]]
    )
    assert np.isfinite(model.predict_interval(rows)).all()
    failures = rows[rows["loss"].isna()]
    assert not set(trials_run().adapt(failures).suggest(rows, 5)) & set(failures.index)


@pytest.mark.parametrize("tried", [0, 6])
def test_a_batch_is_diverse_among_near_copies(tried):
    rows = new_task(60)
    copies = pd.concat([rows.assign(rate=rows["rate"] * (1 + n / 1000)) for n in range(5)], ignore_index=True)
    model = trials_run().adapt(rows.tail(tried) if tried else None)
    assert len(set(model.suggest(copies, 5) % 60)) == 5


def test_each_task_gets_its_own_choice():
    first, second = new_task(seed=1), new_task(seed=2)
    model = trials_run().adapt(pd.concat([first.head(8), second.head(5)]))
    alone = [trials_run().adapt(rows.head(n)).suggest(rows, 2) for rows, n in ((first, 8), (second, 5))]
    assert model.suggest(pd.concat([first, second]), 2).tolist() == [*alone[0], *(300 + alone[1])]
    assert len(trials_run().adapt().suggest(pd.concat([first, second]), 2)) == 4


def test_predictions_are_on_the_tasks_own_scale_and_export(tmp_path):
    rows = new_task().query("rate < 0.3")
    model = trials_run().adapt(rows.head(20))
    predictions, (lower, upper) = model.predict(rows), model.predict_interval(rows).T
    assert spearmanr(predictions, rows["loss"]).statistic > 0.9
    assert np.median(predictions / rows["loss"]) == pytest.approx(1, abs=0.2)
    assert rows["loss"].between(lower, upper).mean() > 0.8
    model.export(tmp_path / "model.onnx")
    np.testing.assert_allclose(served(tmp_path / "model.onnx", rows)["prediction"], predictions, rtol=1e-3)


def test_a_run_without_a_goal_or_spreads_can_search(table_run):
    rows = make_table(1, 60, seed=3, first=70)
    model = taskwise.adapt(table_run, rows.head(10))
    for goal, places in (("maximise", (-rows["sales"][10:]).rank()), ("minimise", rows["sales"][10:].rank())):
        assert places[model.suggest(rows, goal=goal)[0]] <= 3


def test_a_goal_works_with_another_learner():
    rows = new_task()
    run = fit_trials(make_trials(), learner="gp")
    assert rows["loss"].rank()[searched(run, rows, 12)].min() <= 15


def test_the_commands_from_history_to_next_trial(cli, tmp_path):
    rows = new_task(40)
    rows.drop(columns="loss").to_csv(tmp_path / "candidates.csv", index=False)
    trials_run().save(tmp_path / "run")
    first = pd.read_csv(io.StringIO(cli("suggest", tmp_path / "run", tmp_path / "candidates.csv").out))
    assert list(first)[4:] == ["prediction", "lower", "upper", "reason", "reason_score"]
    assert first["reason"].tolist() == ["portfolio"]

    rows.head(37).to_csv(tmp_path / "tried.csv", index=False)
    cli("update", tmp_path / "run", tmp_path / "tried.csv", "--out", tmp_path / "model")
    rest = pd.read_csv(
        io.StringIO(cli("suggest", tmp_path / "model", tmp_path / "candidates.csv", "--count", 3).out)
    )
    np.testing.assert_allclose(np.sort(rest["rate"]), np.sort(rows["rate"][37:]))
    ended = cli("suggest", tmp_path / "model", tmp_path / "candidates.csv", "--count", 4)
    assert (ended.code, ended.out) == (2, "")
    assert "Lower --count to 3" in ended.err


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda rows: rows.head(0), {}, "no candidates"),
        (lambda rows: [], {}, "no candidates"),
        (lambda rows: rows.head(2), {"count": 3}, "asks for 3, but the candidates number 2"),
        (lambda rows: rows.iloc[[0, 0, 0]], {"count": 2}, "number 1 once repeats"),
        (lambda rows: rows.drop(columns="rate"), {}, "lacks the columns rate"),
        (lambda rows: rows, {"count": 0}, "at least 1"),
        (lambda rows: rows, {"goal": "minimize"}, "Did you mean 'minimise'"),
        (lambda rows: rows, {"goal": "maximise"}, "fitted to minimise"),
    ],
)
def test_bad_input_is_named(change, options, message):
    with pytest.raises(TaskwiseError, match=message):
        trials_run().adapt().suggest(change(new_task(10)), **options)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ("sine", {}, "synthetic"),
        (make_trials().assign(loss=1.0), {}, "No task has two different scores"),
        (make_trials(), {"order": "rate"}, "Drop --goal, or --order"),
    ],
)
def test_a_history_that_is_no_use_is_refused(data, options, message):
    with pytest.raises(TaskwiseError, match=message):
        fit_trials(data, **options)
