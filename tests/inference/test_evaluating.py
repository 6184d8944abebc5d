"""A model's score is that of its own predictions."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from made import QUICK, make_photos, make_table
from made_text import TOPICS, make_sentence_model, make_texts
from made_trials import new_task, trials_run
from storing import uses

import taskwise
from taskwise import TaskwiseWarning

ROWS = make_table(4, 20, seed=3, first=50)
SUPPORT = ROWS.groupby("shop").head(5)
LATER = ROWS.drop(SUPPORT.index)
STORED = Path(__file__).parents[1] / "stored"


def rmse(said, truths):
    return np.mean((said - truths) ** 2) ** 0.5


def test_numbers_are_scored_beside_the_baselines_without_the_support(table_run):
    run = taskwise.load(table_run)
    model = run.adapt(SUPPORT)
    with pytest.warns(TaskwiseWarning, match="Left out 20 examples that the model was adapted to"):
        result = model.evaluate(ROWS)
    table, truths = model.predict_table(LATER), LATER["sales"]
    assert result.setting == "60 rows of 4 tasks"
    assert result.mean == pytest.approx(rmse(table["prediction"], truths))
    assert result.uncertainty["coverage"] == pytest.approx(
        truths.between(table["lower"], table["upper"]).mean()
    )
    assert result.by_unit["051"] == pytest.approx(rmse(table["prediction"], truths[LATER["shop"] == "051"]))
    means = LATER["shop"].map(SUPPORT.groupby("shop")["sales"].mean())
    assert result.baselines["support mean"].mean == pytest.approx(rmse(means, truths))
    assert result.baselines["prior"].mean == pytest.approx(rmse(run.adapt().predict(LATER), truths))
    assert result.minus(run.adapt(SUPPORT[::5]).evaluate(LATER)).mean < 0
    assert "has seen these answers" in model.evaluate(SUPPORT).verdict


def test_the_command_scores_a_model_that_has_no_run(cli, tmp_path):
    encoder, later = make_sentence_model(tmp_path / "encoder"), make_texts(TOPICS[:4], 6, seed=1)
    model = taskwise.adapt(encoder, make_texts(each=3), text="message", target="topic")
    model.save(tmp_path / "model")
    later.set_axis(["body", "team"], axis=1).to_csv(file := tmp_path / "later.csv", index=False)
    ended = cli("evaluate", tmp_path / "model", file, "--text", "body", "--target", "team", "--json")
    result = json.loads(ended.out)
    assert result["mean"] == pytest.approx(np.mean(model.predict(later) == later["topic"]))
    assert result["by_unit"]["dance"] == 0 < result["uncertainty"]["strangers_caught"]
    assert "lacks these classes" in ended.err
    for words, remedy in [([], "evaluate MODEL DATA"), ([file, "--shots", "0"], "Drop --shots")]:
        ended = cli("evaluate", tmp_path / "model", *words)
        assert (ended.code, remedy in ended.err) == (2, True)


def test_a_forecast_is_scored_beside_last_seasons_values():
    quarters = pd.date_range("2015-01-01", periods=24, freq="QS")
    rows = make_table(6, 24)[["shop", "sales"]].assign(quarter=np.tile(quarters, 6))
    past, later = rows[rows["quarter"] < "2020"], rows[rows["quarter"] >= "2020"]
    run = taskwise.fit(past, task="shop", target="sales", order="quarter", horizon=4, steps=2, set=QUICK)
    model = run.adapt(past)
    result, year_before = model.evaluate(later), past.groupby("shop").tail(4)["sales"].to_numpy()
    assert result.mean == pytest.approx(rmse(model.predict(later), later["sales"]))
    assert result.baselines["last season's value"].mean == pytest.approx(rmse(year_before, later["sales"]))
    assert not model.monitor(later).drifted
    assert model.monitor(later.assign(sales=later["sales"] + 6)).columns == ["sales"]


def test_images_are_scored(photo_run, tmp_path):
    model = taskwise.load(photo_run).adapt(make_photos(tmp_path / "known", each=2))
    later = make_photos(tmp_path / "later", seed=1, tint=60)
    right = model.predict(later) == [path.parent.name for path in sorted(later.glob("*/*"))]
    assert model.evaluate(later).mean == pytest.approx(right.mean())


def test_a_search_is_scored_on_its_finished_trials():
    trials = new_task(60)
    model, later = trials_run().adapt(trials[:10]), trials[10:].dropna(subset="loss")
    correlation = later["loss"].corr(pd.Series(model.predict(later), later.index), "spearman")
    result = model.evaluate(trials[10:])
    assert result.episodes == len(later)
    assert f"rank correlation of {correlation:.2f}" in result.verdict


def test_several_targets_are_scored_without_the_rows_other_targets():
    model, rows = taskwise.load(STORED / "3/joint-model"), pd.read_csv(STORED / "3/joint.csv").dropna()
    rows[model.targets_] += 0.5
    result, said = model.evaluate(rows), model.predict(rows.drop(columns=model.targets_))
    for target, own in zip(model.targets_, said.T, strict=True):
        assert result[target].mean == pytest.approx(rmse(own, rows[target]))
    assert model.monitor(rows).labelled == len(rows)


@pytest.mark.parametrize("stored", ["1/table", "1/images", "1/maml", "2/forecast", "2/classes", "2/counts"])
def test_older_models_are_scored_and_monitored(stored):
    folder, name = stored.split("/")
    model, (examples, inputs) = taskwise.load(STORED / f"{stored}-model"), uses(STORED / folder)[name]
    truths = (
        examples[1]
        if isinstance(examples, tuple)
        else pd.read_csv(examples)[model._trained.config.data.target]
    )
    result, said = model.evaluate(examples), model.predict(inputs)
    assert result.mean == pytest.approx(
        rmse(said, truths) if result.metric == "rmse" else np.mean(said == truths)
    )
    assert model.monitor(examples).checks
