"""Whatever promises a score draws its episodes from the scenario's one sampler."""

import numpy as np
import pandas as pd
import pytest
from made import QUICK, make_clusters, make_table
from made_trials import make_trials

import taskwise
from taskwise.diagnosis.inspection import Inspection
from taskwise.episodes import Stream
from taskwise.scenarios import SCENARIOS

TABLE = make_table(9, 12).assign(week=np.tile(range(12), 9))
SHOPS = {"task": "shop", "target": "sales"}
CASES = {
    "random rows": (TABLE.drop(columns="week"), SHOPS),
    "own clock": (TABLE, SHOPS | {"order": "week", "forecast": False}),
    "forecast": (TABLE.assign(week=TABLE["week"] ** 1.5), SHOPS | {"order": "week", "forecast": True}),
    "series": (TABLE, SHOPS | {"order": "week", "forecast": True}),
    "search": (make_trials(8, 12), {"task": "job", "target": "loss", "goal": "minimise"}),
    "classes": (make_clusters(), {}),
}


@pytest.mark.parametrize("name", CASES)
def test_blending_calibration_and_evaluate_share_the_sampler(name, monkeypatch):
    kind, made, drawn = SCENARIOS[name], [], []
    sampler, draw = kind.sampler, Stream.__call__

    def recording(scenario, pool, shape):
        made.append((sampler(scenario, pool, shape), shape.opening))
        return made[-1][0]

    monkeypatch.setattr(kind, "sampler", recording)
    monkeypatch.setattr(Stream, "__call__", lambda stream, at: drawn.append(stream) or draw(stream, at))
    data, options = CASES[name]
    taskwise.fit(data, **options, steps=2, set=QUICK).evaluate(episodes=6)
    scored = [stream for stream in drawn if stream.purpose not in ("train", "task scale", "baselines")]
    purposes = {"backtest"} if name == "series" else {"validation", "calibration"}
    assert {stream.purpose for stream in scored} == {*purposes, "test"}
    openings = {id(sampler): opening for sampler, opening in made}
    assert {openings[id(stream.sampler)] for stream in scored} == {1.0 if name == "own clock" else 0.0}


@pytest.mark.parametrize("learner", [None, "ridge"])
def test_a_tasks_own_clock_is_scored_from_its_first_rows(learner):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"child": np.arange(160).repeat(12), "age": np.tile(range(12), 160)})
    start, slope = random.normal(size=(2, 160))[:, table["child"]]
    table["size"] = start + (0.5 + 0.3 * slope) * table["age"] + random.normal(0, 0.4, len(table))
    old, new = table[table["child"] < 80], table[table["child"] >= 80]
    options = {"task": "child", "target": "size", "order": "age", "forecast": False, "learner": learner}
    run = taskwise.fit(old, **options, steps=30, set=QUICK | {"data.folds": 3})
    later = new[new["age"] >= 3]
    error = np.sqrt(np.mean((run.adapt(new[new["age"] < 3]).predict(later) - later["size"]) ** 2))
    assert run.evaluate(shots=3, episodes=160).mean == pytest.approx(error, rel=0.2)


def test_a_search_is_explained_on_its_held_out_tasks_alone():
    data, options = CASES["search"]
    run = taskwise.fit(data, **options, steps=2, set=QUICK)
    for split in Inspection(run._record, run._training_data()).splits:
        assert set(split.test.members) == set(split.trained.split.test)
