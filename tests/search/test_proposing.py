"""Searching a space, with requirements and several objectives."""

import io

import numpy as np
import pandas as pd
import pytest
from made_trials import SPACE, laboratory_run, make_campaign, make_campaigns, new_task, reacted, trials_run

import taskwise
from taskwise import TaskwiseError, TaskwiseWarning

TRAINING = {
    "rate": (1e-6, 1.0),
    "method": ["adam", "sgd", "lion"],
    "momentum": {"low": 0.0, "high": 1.0, "when": {"method": "sgd"}},
}


def test_it_finds_the_best_of_a_conditional_space():
    model, losses = trials_run().adapt(), []
    for _ in range(4):
        rows = model.propose(TRAINING, 3)[list(TRAINING)]
        assert (rows["momentum"].notna() == (rows["method"] == "sgd")).all()
        handicap = (4 * (rows["momentum"] - 0.7) ** 2).fillna(1)
        losses += list((np.log10(rows["rate"]) + 3.6) ** 2 + handicap)
        model = model.update(rows.assign(loss=losses[-3:]))
    assert min(losses) < 0.1 < min(losses[:3])


def test_a_batch_is_spread_out_and_keeps_clear_of_running_trials():
    model = trials_run().adapt(new_task(8))
    running = model.propose(TRAINING, 2)
    pd.testing.assert_frame_equal(running, model.propose(TRAINING, 2))
    rows = pd.concat([running, model.propose(TRAINING, 2, pending=running)])
    points = np.column_stack(
        [np.log10(rows["rate"]), 5 * rows["momentum"].fillna(-1), rows["method"] == "adam"]
    )
    assert (abs(points[:, None] - points).max(2) + np.eye(4)).min() > 0.1


def test_requirements_on_settings_hold_however_little_room_they_leave():
    require = ["119.9 <= temperature + 10 * cycles <= 120", "cycles > 2"]
    rows = laboratory_run().alone["yield"].adapt().propose(SPACE, 3, require=require)
    assert (rows["temperature"] + 10 * rows["cycles"]).between(119.9, 120).all()
    assert (rows["cycles"] > 2).all()
    assert rows["cycles"].dtype == int
    assert rows["chance"].tolist() == [1, 1, 1]


def test_a_measured_limit_is_met_from_the_first_trial_and_the_front_is_wide():
    prior, require = laboratory_run().adapt(), ["impurity <= 0.5"]
    first = prior.propose(SPACE, 3, require=require)
    model = prior.update(reacted(first, 51))
    rows = pd.concat([first, model.propose(SPACE, 3, require=require)])
    results = reacted(rows, 51)
    assert (results["impurity"] <= 0.5).sum() >= 5
    assert rows["chance"].between(0.5, 1).all()
    assert results["cycles"].min() <= 2 < 6 <= results["cycles"].max()
    assert results["temperature"].max() > 55


def test_the_chance_is_that_of_the_calibrated_distribution():
    model = laboratory_run().adapt(make_campaign(52, 2))
    row = make_campaign(52, 3).head(1)[list(SPACE)]
    low, middle, high = model.alone["impurity"].predict_distribution(row).quantile([0.1, 0.5, 0.9])[0]
    heat = row["temperature"][0]
    for text, chance in {
        f"impurity <= {high}": 0.9,
        f"{low} <= impurity <= {middle}": 0.4,
        f"temperature - 2 * impurity <= {heat - 2 * low}": 0.9,
    }.items():
        assert model.suggest_table(row, require=text)["chance"][0] == pytest.approx(chance, abs=1e-3)


def test_the_front_has_the_trials_as_they_were_given(tmp_path):
    trials = make_campaign(53, 5).assign(
        **{
            "yield": [50, 40, 45, np.nan, 10.25],
            "cost": [9, 5, 9.5, 1, 2],
            "impurity": [0.7, 0.5, 0.1, 0.1, np.nan],
        }
    )
    laboratory_run().adapt(trials[:2]).update(trials[2:]).save(tmp_path / "model")
    model, shown = taskwise.load(tmp_path / "model"), trials.drop(columns="substrate").rename_axis("trial")
    pd.testing.assert_frame_equal(model.front(), shown.iloc[[0, 1, 4]], check_exact=True)
    assert model.front("impurity <= 0.5").index.tolist() == [2, 1]
    assert model.update(remove=trials[:1]).front()["yield"].tolist() == [45, 40, 10.25]
    page = taskwise.write_report(model, out=tmp_path / "page.html").read_text()
    assert "Of 5 trials, 3 are beaten" in page
    assert "data:image/png" in page


def test_candidates_may_be_limited_by_any_of_their_columns():
    rows = make_campaign(54, 60)[list(SPACE)].assign(price=[np.nan, *range(59)])
    picks = laboratory_run().adapt().suggest(rows, 4, require=["price <= 20", "impurity <= 0.5"])
    assert (rows["price"][picks] <= 20).all()
    assert (rows["temperature"][picks] < 72).all()


def test_each_task_gets_its_own_proposals():
    model = laboratory_run().adapt(pd.concat([make_campaign(55, 4), make_campaign(56, 4)]))
    assert model.propose(SPACE)["substrate"].tolist() == ["s55", "s56"]
    assert set(model.front()["substrate"]) == {"s55", "s56"}


def test_a_search_with_several_objectives_is_replayed():
    replay = laboratory_run().evaluate(pd.concat([make_campaign(n, 60) for n in (60, 61, 62)]), trials=6)
    assert "hypervolume" in str(replay)
    assert replay.mean < replay.baselines["random search"].mean


def test_the_command_searches_a_file(cli, tmp_path):
    laboratory_run().save(tmp_path / "run")
    (tmp_path / "space.toml").write_text('temperature = [20.0, 120.0]\ncycles = [1, 8]\nbase = "MTBD"\n')
    result = cli("suggest", tmp_path / "run", "--space", tmp_path / "space.toml", "--require", "cycles<=2")
    (row,) = pd.read_csv(io.StringIO(result.out)).to_dict("records")
    assert (row["base"], row["chance"], row["cycles"] <= 2) == ("MTBD", 1, True)
    assert "either CANDIDATES" in cli("suggest", tmp_path / "run").err


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({}, {"require": ["cycles >= 2", "temperature <= 5"]}, "space meet 'temperature <= 5'. Loosen"),
        ({}, {"require": ["cycles >= 7", "temperature + 20 * cycles <= 150"]}, "'cycles >= 7' together with"),
        ({}, {"require": "impurity <= -1"}, "likely to meet 'impurity <= -1'"),
        ({}, {"require": "purity <= 1"}, "no column 'purity'. Did you mean 'impurity'"),
        ({}, {"require": "base <= 1"}, "needs numbers for 'base'"),
        ({"temprature": (1.0, 2.0)}, {}, "no setting 'temprature'. Did you mean 'temperature'"),
        (
            {"temperature": (300.0, 400.0)},
            {},
            "'temperature' outside all past campaigns, which had it from 2",
        ),
        ({"base": ["DBU", "TEA"]}, {}, "No past campaign had 'base' as DBU, TEA"),
        ({"cycles": None, "temperature": ["hot"]}, {}, "'temperature' as hot"),
        ({"cycles": (1, 2), "temperature": 50}, {"count": 5}, "Lower --count to 4"),
        ({}, {"goal": "maximise"}, "takes its goals from fit"),
    ],
)
def test_bad_input_is_named(changes, options, message):
    with pytest.raises(TaskwiseError, match=message):
        laboratory_run().adapt().propose(SPACE | changes, **options)


def test_what_can_be_handled_is_warned_of():
    run = laboratory_run().alone["yield"]
    with pytest.warns(TaskwiseWarning, match="'temperature' outside all past campaigns"):
        assert run.adapt().propose(SPACE | {"temperature": (125.0, 160.0)})["temperature"][0] >= 125
    with pytest.warns(TaskwiseWarning, match="No past campaign had 'base' as DBU"):
        assert run.adapt().propose(SPACE | {"base": "DBU"})["base"][0] == "DBU"
    failures = make_campaign(57, 4)[list(SPACE)].assign(**{"yield": "failed"})
    with pytest.warns(TaskwiseWarning, match="Every trial so far has failed"):
        assert len(run.adapt(failures).propose(SPACE, 2)) == 2


@pytest.mark.parametrize(
    ("roles", "message"),
    [
        ({"target": "yield", "goal": ["maximise", "minimise"]}, "2 goals for 1 target"),
        ({"target": "yield", "measured": "impurity"}, "Add --goal"),
        ({"target": ["yield", "cost"], "goal": ["maximise", "least"]}, "goal"),
        ({"target": "yield", "goal": "maximise", "measured": "impurty"}, "Did you mean 'impurity'"),
        ({"target": "yield", "goal": "maximise", "measured": "yield"}, "named twice"),
    ],
)
def test_bad_roles_are_named(roles, message):
    with pytest.raises(TaskwiseError, match=message):
        taskwise.fit(make_campaigns(), task="substrate", **roles)
