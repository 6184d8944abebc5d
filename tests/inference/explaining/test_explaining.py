"""Explanations recover what was planted in simulated tables."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from made import QUICK, make_clusters
from made_trials import trials_run

import taskwise
from taskwise.diagnosis.explanation import RunExplanation

SETTINGS = {
    "data.folds": 0,
    "validation.episodes": 30,
    "validation.checks": 1,
    "validation.calibration_episodes": 60,
}


def shops(count, rows=16, seed=0):
    """Sales fall by 0.3 for each cent, more in some shops than in others, and rise by 1 for each advert."""
    random, shop = np.random.default_rng(seed), np.repeat(np.arange(count), rows)
    price, adverts, noise, error = random.normal(size=(4, len(shop)))
    level, slope = random.normal(0, [3, 1.5], (count, 2))[shop].T
    table = pd.DataFrame({"shop": shop, "price": 100 + 10 * price, "adverts": adverts, "noise": noise})
    table["day"] = random.choice(["weekday", "weekend"], len(shop))
    weekend = table["day"] == "weekend"
    return table.assign(sales=50 + level + (slope - 3) * price + adverts + 4 * weekend + 0.7 * error)


@pytest.fixture(scope="module", params=["ridge", "gp"])
def run(request):
    return taskwise.fit(
        shops(300), task="shop", target="sales", learner=request.param, steps=200, set=SETTINGS
    )


def test_a_run_gives_the_order_signs_and_sizes_of_the_columns(run):
    explanation = run.explain()
    columns = explanation.columns.set_index("column")
    assert list(columns.index) == ["price", "day", "adverts", "noise"]
    assert list(columns["direction"])[:3] == [
        "lowers sales",
        "weekend over weekday raises sales",
        "raises sales",
    ]
    np.testing.assert_allclose(columns["effect"], [-0.3, 4, 1, 0], rtol=0.2, atol=0.1)
    assert columns.loc["price", "between tasks"] == pytest.approx(0.15, rel=0.3)
    assert explanation.between_tasks == pytest.approx(9 / (9 + 9 + 2.25 + 1 + 4 + 0.49), abs=0.12)
    assert "from task to task: price." in str(explanation)
    assert columns.loc["price", "between tasks"] < 0.15
    assert "between tasks, at least" in str(explanation)
    assert 2 <= explanation.examples_needed <= 5


def test_a_model_ranks_an_odd_task_first_and_finds_a_wrong_row(run):
    table = shops(30, seed=1)
    table.loc[table["shop"] == 7, "sales"] += 1.2 * (table["price"] - 100)
    table.loc[200, "sales"] += 9
    explanation = run.adapt(table).explain()
    assert explanation.tasks.iloc[0][["task", "mostly"]].tolist() == ["7", "the effect of price"]
    assert explanation.tasks["sureness"][0] > 0.99
    wrong = explanation.suspects.iloc[0]
    assert (wrong["example"], wrong["task"]) == ("row 200", "12")
    assert wrong["given"] - wrong["expected"] == pytest.approx(9, abs=2)
    assert len(explanation.suspects) <= 2


def test_task_effects_agree_with_a_mixed_model(run):
    table = shops(60, seed=2)
    table["centred"] = (table["price"] - 100) / 10
    mixed = smf.mixedlm("sales ~ centred + adverts + day", table, groups="shop", re_formula="~centred").fit()
    intercepts, slopes = np.array(list(mixed.random_effects.values())).T
    explanation = run.adapt(table.drop(columns="centred")).explain()
    tasks = explanation.tasks.astype({"task": int}).sort_values("task")
    levels = intercepts + slopes * table.groupby("shop")["centred"].mean()
    np.testing.assert_allclose(
        tasks["difference"] - tasks["difference"].mean(), levels - levels.mean(), atol=0.5
    )
    ours = explanation.effects.query("column == 'price'")["slope"]
    np.testing.assert_allclose(10 * ours, mixed.fe_params["centred"] + slopes, atol=0.5)
    deviations = [covariance.iloc[0, 0] ** 0.5 for covariance in mixed.random_effects_cov.values()]
    assert tasks["ci95"].mean() == pytest.approx(1.96 * np.mean(deviations), rel=0.35)


def test_a_rows_parts_add_up_and_are_the_right_ones(run):
    table = shops(3, 8, seed=3)
    model, asked = run.adapt(table.iloc[:14]), table.iloc[[0, 15, 20]].assign(adverts=[0.0, 2.0, -2.0])
    explanation = model.explain(asked)
    rows = explanation.rows
    np.testing.assert_allclose(rows["prediction"], model.predict(asked), rtol=1e-6)
    np.testing.assert_allclose(rows["prior"], run.adapt().predict(asked), rtol=1e-6)
    parts = pd.concat([explanation.columns, explanation.support]).groupby("row")["contribution"].sum()
    np.testing.assert_allclose(rows["typical"] + parts, rows["prediction"], rtol=1e-6)
    np.testing.assert_allclose(rows["typical"], rows["typical"][0], rtol=1e-6)
    np.testing.assert_allclose(
        explanation.columns.query("column == 'adverts'")["contribution"], [0, 2, -2], atol=0.4
    )
    named = explanation.support[explanation.support["contribution"].abs() > 1e-3]
    assert set(named.query("row == 1")["example"]) == {f"row {n}" for n in range(8, 14)}
    assert rows["support"][2] == 0  # its shop had no support
    assert "associations" in str(explanation)


def test_shared_classes_are_explained_in_probabilities(cli, tmp_path):
    table = shops(220, 10).assign(sales=lambda rows: np.where(rows["sales"] > 52, "high", "low"))
    table.to_csv(tmp_path / "all.csv", index=False)
    options = {"task": "shop", "target": "sales", "learner": "logistic", "steps": 30, "set": SETTINGS | QUICK}
    run = taskwise.fit(tmp_path / "all.csv", out=tmp_path / "run", **options)
    first = json.loads(cli("explain", tmp_path / "run", "--json").out)["columns"][0]
    assert (first["column"], first["direction"]) == ("price", "raises the chance of low")
    model = run.adapt(table.head(30))
    rows = model.explain(table.head(4)).rows
    np.testing.assert_allclose(rows["prediction"], model.predict_proba(table.head(4)).max(1))
    model.save(tmp_path / "model")
    assert "the chance that sales is low" in cli("explain", tmp_path / "model").out


def test_new_classes_get_their_nearest_examples_and_their_mistaken_labels():
    inputs, labels = make_clusters(3, 8, seed=1)
    labels[2] = 1
    model = taskwise.fit(make_clusters(), steps=20, set=QUICK).adapt((inputs, labels))
    assert model.explain().suspects[["example", "given", "expected"]].to_numpy().tolist() == [["row 2", 1, 0]]
    nearest = model.explain(inputs[[20]] + 0.01).nearest
    assert (nearest["example"][0], list(nearest["label"])) == ("row 20", [2, 2, 2])


def test_a_tuning_run_is_explained_in_ranks():
    columns = trials_run().explain().columns
    assert columns.iloc[0][["column", "direction"]].tolist() == ["log rate", "raises and lowers loss"]


def patients(count, seed):
    """A log-normal laboratory value. A dose raises it in half of the patients, and lowers it in the rest."""
    random, patient = np.random.default_rng(seed), np.repeat(np.arange(count), 8)
    dose, noise = random.normal(size=(2, len(patient)))
    level, slope = random.normal(0, 0.9, count)[patient], np.where(patient % 2, 0.4, -0.4)
    table = pd.DataFrame({"patient": patient, "day": np.tile(np.arange(8) * 91, count), "dose": dose})
    return table.assign(bilirubin=np.exp(level + slope * dose + 0.45 * noise))


@pytest.fixture(scope="module")
def clinic():
    options = {"task": "patient", "target": "bilirubin", "order": "day", "learner": "gp", "steps": 100}
    return taskwise.fit(patients(300, 0), set=SETTINGS | {"validation.calibration_episodes": 200}, **options)


def test_the_long_tail_of_a_skewed_target_is_not_called_wrong(clinic):
    table = patients(150, 1)
    assert clinic.adapt(table).explain().suspects.empty
    table.loc[table.groupby("patient")["bilirubin"].mean().idxmin() * 8 + 2, "bilirubin"] = 25
    assert clinic.adapt(table).explain().suspects["given"].tolist() == pytest.approx([25])


def test_visits_are_named_by_their_time_and_no_others_are_invented(clinic):
    table = patients(1, 2)
    explanation = clinic.adapt(table[:3]).explain(table[6:7])
    assert explanation.rows["input"].tolist() == ["day 546 (row 6)"]
    assert "from day 182 (row 2)" in str(explanation)
    assert "other examples" not in str(explanation)
    assert explanation.support["contribution"].sum() == pytest.approx(explanation.rows["support"][0])
    assert "other examples" in str(clinic.adapt(table[:7]).explain(table[7:]))


def test_a_date_is_named_as_it_was_written():
    table = shops(6, 8).assign(
        month=np.tile([f"2021 Q{n}" for n in "1234"] + [f"2022 Q{n}" for n in "1234"], 6)
    )
    run = taskwise.fit(table, task="shop", target="sales", order="month", learner="ridge", steps=2, set=QUICK)
    assert "from month 2021 Q2 (row 1)" in str(run.adapt(table[:3]).explain(table[3:4]))


def test_an_effect_that_averages_nothing_has_no_direction():
    table = shops(120, seed=4)
    sign = np.where(table["shop"] % 2, 1, -1)
    table["sales"] += sign * (3 * table["noise"] + 8 * (table["day"] == "weekend")) - 4 * (
        table["day"] == "weekend"
    )
    options = {"task": "shop", "target": "sales", "learner": "ridge", "steps": 100}
    columns = taskwise.fit(table, set=SETTINGS, **options).explain().columns.set_index("column")
    assert columns.loc["noise", "direction"] == "raises and lowers sales"
    assert columns.loc["day", "direction"].endswith("raises and lowers sales")
    assert columns.loc["price", "direction"] == "lowers sales"


@pytest.mark.parametrize(("shots", "needed"), [([0, 1], 0), ([0, 1], 1), ([0, 1, 5], 1)])
def test_one_example_is_not_plural(shots, needed):
    assert "1 examples" not in RunExplanation(pd.DataFrame({"shots": shots}), needed).advice()
