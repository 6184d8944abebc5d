"""Runs and models with several targets, as users meet them."""

import json
import shutil
import warnings

import numpy as np
import pandas as pd
import pytest
from made import QUICK, make_visits
from served import served

import taskwise
from taskwise import TaskwiseError, TaskwiseWarning

TARGETS = ["bilirubin", "albumin"]
SMALL = {"task": "patient", "target": TARGETS, "learner": "gp", "steps": 40}
SETTINGS = QUICK | {"validation.calibration_episodes": 60, "data.folds": 3}


def with_gaps(table):
    gaps = np.random.default_rng(0).integers(0, 6, len(table))
    return table.assign(
        bilirubin=table["bilirubin"].mask(gaps == 0), albumin=table["albumin"].mask(gaps == 1)
    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, table = tmp_path_factory.mktemp("joint"), with_gaps(make_visits())
    table.loc[table["bilirubin"].isna(), "ward"] = "d"  # so that the targets' own categories differ
    table.to_csv(folder / "visits.csv", index=False)
    taskwise.fit(folder / "visits.csv", out=folder / "run", set=SETTINGS, **SMALL)
    return folder


@pytest.fixture(scope="module")
def run(folder):
    return taskwise.load(folder / "run")


@pytest.fixture(scope="module")
def new():
    """The support and the queries of new patients."""
    table = make_visits(300, seed=1)
    is_early = table.groupby("patient").cumcount() < 9
    return table[is_early], table[~is_early]


def compared(model, rows, truths):
    """The first target's RMSE and width over those of its own model, and its coverage."""
    alone, (lower, upper) = model.alone["bilirubin"], model.predict_interval(rows)[:, 0].T
    rmse = np.linalg.norm(model.predict(rows)[:, 0] - truths) / np.linalg.norm(alone.predict(rows) - truths)
    width = (upper - lower).mean() / np.diff(alone.predict_interval(rows)).mean()
    return rmse, width, ((lower <= truths) & (truths <= upper)).mean()


@pytest.mark.parametrize("where", ["support", "row"])
def test_a_correlated_outcome_cuts_the_error_and_narrows_the_interval(run, new, where):
    support, rows = new
    model = run.adapt(support.assign(bilirubin=np.nan) if where == "support" else support)
    asked = rows.drop(columns=TARGETS if where == "support" else "bilirubin")
    rmse, width, coverage = compared(model, asked, rows["bilirubin"])
    assert rmse < 0.78
    assert width < 0.8
    assert 0.84 < coverage < 0.96


def test_an_unrelated_outcome_costs_nothing():
    run, table = taskwise.fit(make_visits(correlation=0), set=SETTINGS, **SMALL), make_visits(200, 0, seed=1)
    model, rows = run.adapt(table[::2].drop(columns="bilirubin")), table[1::2]
    assert compared(model, rows.drop(columns="bilirubin"), rows["bilirubin"])[0] < 1.02


def test_curves_that_go_together_do_not_make_unrelated_noise_count():
    """The mixed model takes each patient's curve for noise, and the adapted models have learned it."""

    def visits(patients, seed):
        table = make_visits(patients, 0, seed, visits=24)
        curve = np.random.default_rng(seed).normal(size=patients).repeat(24) * 2 * np.cos(2 * table["dose"])
        return table.assign(bilirubin=table["bilirubin"] + curve, albumin=table["albumin"] + 5 * curve)

    run, table = taskwise.fit(visits(40, 0), set=SETTINGS, **SMALL | {"steps": 150}), visits(100, 1)
    model, rows = run.adapt(table[table.index % 6 > 0]), table[::6]
    rmse, _, coverage = compared(model, rows.drop(columns="bilirubin"), rows["bilirubin"])
    assert run.correlations["noise"][0] > 0.7
    assert rmse < 1.03
    assert coverage > 0.85


def test_no_target_is_an_input_and_a_table_of_truths_leaks_none(run, new):
    support, rows = new
    assert all(each._record.trained.format.names == ["dose", "ward"] for each in run.alone.values())
    model = run.adapt(support)
    np.testing.assert_allclose(model.predict(rows), model.predict(rows.drop(columns=TARGETS)))


def test_all_forms_of_an_answer_agree(run, new):
    model, rows = run.adapt(with_gaps(new[0][:90])), new[1][:30].assign(bilirubin=np.nan)
    means, bounds, answers = (
        model.predict(rows),
        model.predict_interval(rows),
        model.predict_distribution(rows),
    )
    table = model.predict_table(rows, quantile=0.5)
    assert (means.shape, model.predict_interval(rows, [0.5, 0.9]).shape) == ((30, 2), (2, 30, 2, 2))
    assert list(table)[: rows.shape[1]] == list(rows)
    for k, target in enumerate(TARGETS):
        assert isinstance(answers[target], taskwise.Distribution)
        np.testing.assert_allclose(answers[target].mean, means[:, k])
        np.testing.assert_allclose(table[[f"{target}_lower", f"{target}_upper"]], bounds[:, k])
        np.testing.assert_allclose(table[f"{target}_quantile_50"], answers[target].quantile(0.5))
    totals = model.predict_table(rows, total_by="patient")
    assert totals["bilirubin_prediction"].sum() == pytest.approx(means[:, 0].sum())
    np.testing.assert_allclose(model.predict(rows[7:8]), means[7:8], rtol=1e-4)
    parts = model.explain(rows[:2]).rows
    np.testing.assert_allclose(parts["alone"] + parts["other targets"], means[:2].ravel(), rtol=1e-4)


def test_updating_a_saved_model_equals_adapting_to_all_rows(run, new, tmp_path):
    first, second = new[0][:14].drop(columns="bilirubin"), with_gaps(new[0][14:27])
    run.adapt(first).save(tmp_path / "model")
    updated, whole = taskwise.load(tmp_path / "model").update(second), run.adapt(pd.concat([first, second]))
    assert updated.tasks_ == sorted(whole.tasks_) == ["p1-0", "p1-1", "p1-2"]
    with warnings.catch_warnings(action="error", category=TaskwiseWarning):  # every task has support
        np.testing.assert_allclose(updated.predict(new[1][:9]), whole.predict(new[1][:9]), atol=1e-4)


def test_copied_rows_and_codes_change_nothing(run, new):
    support, rows = new[0][:18].drop(columns="bilirubin"), new[1][:6].drop(columns=TARGETS)
    expected = run.adapt(support).predict_interval(rows)
    np.testing.assert_allclose(
        run.adapt(pd.concat([support] * 3)).predict_interval(rows), expected, atol=1e-4
    )
    coded = rows.assign(albumin=[-9999, 41, *[np.nan] * 4])
    with pytest.warns(TaskwiseWarning, match="-9999"):
        np.testing.assert_allclose(run.adapt(support).predict_interval(coded)[0], expected[0])


def test_a_file_with_decimal_commas_gives_the_same_answers(run, new, tmp_path):
    support, rows = with_gaps(new[0][:18]), with_gaps(new[1][:6]).assign(bilirubin=np.nan)
    for name, table in {"support": support, "rows": rows}.items():
        table.to_csv(tmp_path / f"{name}.csv", sep=";", decimal=",", index=False)
    answers = run.adapt(tmp_path / "support.csv").predict(tmp_path / "rows.csv")
    np.testing.assert_allclose(answers, run.adapt(support).predict(rows), atol=1e-4)


def test_a_support_of_one_task_needs_no_task_column(run, new):
    support, rows = with_gaps(new[0][:9]), new[1][:3].assign(bilirubin=np.nan)
    unnamed = run.adapt(support.drop(columns="patient")).predict(rows.drop(columns="patient"))
    np.testing.assert_allclose(unnamed, run.adapt(support).predict(rows))


def test_the_exported_graph_gives_the_same_answers(run, new, tmp_path):
    model = run.adapt(with_gaps(new[0][:18]).assign(bilirubin=np.nan))
    rows = with_gaps(new[1][:9]).assign(ward=[*"abcdabcdz"])
    rows.iloc[0, -1] = -999
    model.export(tmp_path / "model.onnx", quantile=0.3)
    means, lower, upper, quantile, _ = served(tmp_path / "model.onnx", rows).values()
    np.testing.assert_allclose(means, model.predict(rows), atol=1e-3)
    np.testing.assert_allclose(np.stack([lower, upper], 2), model.predict_interval(rows), atol=1e-3)
    np.testing.assert_allclose(
        quantile[:, 1], model.predict_distribution(rows)["albumin"].quantile(0.3), atol=1e-3
    )


@pytest.mark.parametrize("data", [None, "new"])
def test_evaluate_scores_each_target_and_what_the_other_adds(run, data):
    result = run.evaluate(data and make_visits(40, seed=2), episodes=20)
    gains = result.gains.assign(ratio=result.gains["rmse"] / result.gains["alone"]).groupby("known")["ratio"]
    assert result["albumin"].mean > 3 * result["bilirubin"].mean
    assert ("new tasks" in result["albumin"].setting) == bool(data)
    assert gains.max()["the others on the row as well"] < 0.8
    assert gains.min()["all targets in the support"] > 0.95
    assert json.dumps(result.to_dict())


def test_the_commands(folder, new, cli, tmp_path):
    with_gaps(new[0][:18]).to_csv(support := tmp_path / "support.csv", index=False, na_rep="NA")
    new[1][:6].assign(bilirubin=np.nan).to_csv(rows := tmp_path / "rows.csv", index=False)
    columns = ["--task", "patient", "--target", "bilirubin", "--target", "albumin"]
    checked = cli("data", "check", folder / "visits.csv", *columns).out
    assert "Target 'bilirubin'" in checked and "Target 'albumin'" in checked and "No problems" in checked
    model = tmp_path / "model"
    assert "2 tasks" in cli("adapt", folder / "run", support, "--out", model).out
    assert "albumin_upper" in cli("predict", model, rows).out
    assert set(json.loads(cli("explain", model, "--json").out)["alone"]) == set(TARGETS)
    assert "bilirubin and albumin" in cli("explain", folder / "run").out
    assert cli("report", model, "--data", rows).code == 0
    assert "bilirubin_prediction" in (model / "report.html").read_text("utf-8")
    refused = cli("suggest", model, rows)
    assert refused.code == 2 and "a --goal for each" in refused.err


def test_a_report_of_the_run(folder, tmp_path):
    page = taskwise.write_report(folder / "run", out=tmp_path / "run.html").read_text("utf-8")
    assert "the others on the row as well" in page and "albumin, for researchers" in page


def test_a_run_resumes_with_the_target_that_it_lacks(folder, run, new, tmp_path):
    shutil.copytree(
        folder / "run", out := tmp_path / "run", ignore=shutil.ignore_patterns("target2", "joint-*")
    )
    with pytest.raises(TaskwiseError, match="--resume"):
        taskwise.load(out)
    resumed = taskwise.fit(folder / "visits.csv", out=out, resume=True, set=SETTINGS, **SMALL)
    resumed.save(tmp_path / "copy")
    rows = new[1][:5].drop(columns="albumin")
    for each in (out, tmp_path / "copy"):
        np.testing.assert_allclose(
            taskwise.load(each).adapt().predict(rows), run.adapt().predict(rows), atol=1e-4
        )


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (
            lambda t: t.assign(albumin=t["albumin"].mask(t["patient"] == "p0-3")),
            {},
            "'albumin' is empty .* p0-3",
        ),
        (
            lambda t: t.assign(albumin=np.where(t["albumin"] > 40, "high", "low")),
            {},
            "'albumin' is read as classes",
        ),
        (lambda t: t.drop(columns="albumin"), {}, "no column 'albumin'"),
        (lambda t: t, {"target": ["albumin", "Albumin"]}, "named twice"),
        (lambda t: t, {"order": "albumin"}, "named twice"),
        (lambda t: t, {"set": {"data.goal": "maximise"}}, "Give --goal for each"),
        (lambda t: t, {"weight": "dose"}, "drop --weight"),
        (lambda t: t, {"task": None}, "need --task"),
        (lambda t: "sine", {}, "sine"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(change, options, message, tmp_path):
    with pytest.raises(TaskwiseError, match=message):
        taskwise.fit(change(make_visits(8)), out=tmp_path / "run", **SMALL | options)
    assert not (tmp_path / "run").exists()


def test_a_support_without_any_target_is_refused(run, new):
    with pytest.raises(TaskwiseError, match="No row has a value"):
        run.adapt(new[0].drop(columns=TARGETS))
