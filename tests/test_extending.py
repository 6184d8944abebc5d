"""A new likelihood, scenario or candidate is one class and one line."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from made import QUICK, make_table
from torch import nn

import taskwise
from taskwise.candidates import CANDIDATES, Candidate
from taskwise.episodes import TaskSampler
from taskwise.learners import Prediction, Predictor, Problem
from taskwise.likelihoods import LIKELIHOODS
from taskwise.likelihoods.number import Numeric
from taskwise.models.method import Method
from taskwise.scenarios import SCENARIOS
from taskwise.scenarios.random_rows import NamedTasks
from taskwise.training import Outcome

SHOPS = {"task": "shop", "target": "sales", "set": QUICK | {"data.folds": 3}}


class Share(Numeric, frozen=True):
    """A number between 0 and 1, which learners see as its logit."""

    kind: str = "share"

    @classmethod
    def claims(cls, labels, tasks, config):
        return labels.dtype.kind == "f" and 0 < labels.min() < labels.max() < 1

    @classmethod
    def fit(cls, labels, tasks, seen, config):
        return cls()

    def encode(self, labels):
        return np.log(labels / (1 - labels)).astype(np.float32)

    def decode(self, values):
        return values.double().sigmoid()


class OneVisit(NamedTasks, frozen=True):
    """However many shots are asked for, a new task has had a single visit."""

    kind: str = "one visit"

    @classmethod
    def claims(cls, data, config):
        return True

    def sampler(self, pool, shape):
        return TaskSampler(list(pool.members.values()), pool.rows.targets, 1, shape.queries)


class LastValue(Candidate, Method):
    """Goes on from a task's latest value, at the drift that the training tasks had."""

    def __init__(self, width):
        super().__init__()
        self.encoder, self.problem = nn.Identity(), Problem(width, outputs=1)
        self.register_buffer("drift", torch.zeros(()))

    @classmethod
    def suits(cls, decisions):
        return decisions.scenario.extrapolates

    @classmethod
    def settings(cls, decisions):
        return {}

    @classmethod
    def build(cls, config, preprocessing, network, load):
        return cls(*preprocessing.inputs.shape)

    @classmethod
    def learn(cls, method, config, pools, slot):
        changes = [np.diff(pools.train.rows.targets[rows]) for rows in pools.train.members.values()]
        method.drift.fill_(np.concatenate(changes).mean())
        return Outcome(chosen=[0], lowest=[np.inf], diverged=[0])

    def fit(self, support):
        def predict(tensors, features, times):
            mean = tensors["value"] + self.drift * (times - tensors["time"])
            return Prediction(mean[..., None])

        times = torch.zeros_like(support.targets) if support.times is None else support.times
        last = times.masked_fill(~support.mask, -torch.inf).argmax(1, keepdim=True)
        tensors = {"value": (support.targets * support.mask).gather(1, last), "time": times.gather(1, last)}
        return Predictor.over_time(predict, tensors)


def stored(run, support, folder):
    """The run after saving and loading it, and its model after the same."""
    run.save(folder / "run")
    (run := taskwise.load(folder / "run")).adapt(support).save(folder / "model")
    return run, taskwise.load(folder / "model")


def test_a_new_likelihood(monkeypatch, tmp_path):
    monkeypatch.setitem(LIKELIHOODS, "share", Share)
    table = make_table(12, 12).assign(sales=lambda table: 1 / (1 + np.exp((48 - table["sales"]) / 2)))
    run = taskwise.fit(table, **SHOPS, learner="ridge", steps=60)
    _, model = stored(run, table[::2], tmp_path)
    lower, upper = model.predict_interval(table[1::2], 0.99).T
    assert 0 < lower.min() < upper.max() < 1
    assert np.abs(model.predict(table[1::2]) - table["sales"][1::2]).mean() < 0.1


def test_a_new_scenario(monkeypatch, tmp_path):
    table = make_table(15, 12)
    usual = taskwise.fit(table, **SHOPS, learner="ridge", steps=60)
    monkeypatch.setitem(SCENARIOS, "one visit", OneVisit)
    run, model = stored(taskwise.fit(table, **SHOPS, learner="ridge", steps=60), table[::2], tmp_path)
    assert run.evaluate(table, episodes=60).mean > 2 * usual.evaluate(episodes=60).mean
    widths = [
        np.ptp(each.predict_interval(table), axis=1).mean() for each in (model, usual.adapt(table[::2]))
    ]
    assert widths[0] > 2 * widths[1]  # its calibration has met single visits only


def test_a_new_candidate_that_reads_its_supports_history(monkeypatch, tmp_path):
    monkeypatch.setitem(CANDIDATES, "last value", LastValue)
    sales = np.random.default_rng(0).normal(-0.5, 1, (18, 30)).cumsum(1)
    table = pd.DataFrame(
        {"shop": np.arange(18).repeat(30), "week": np.tile(range(30), 18), "sales": sales.ravel()}
    )
    run = taskwise.fit(table, **SHOPS, order="week", forecast=True, steps=5)
    assert run.config.blend["last value"].weight > 0
    history = table.sample(
        frac=1, random_state=0
    )  # the latest row is found by its time, and not by its place
    run, model = stored(run, history, tmp_path)
    asked = pd.DataFrame({"shop": range(18), "week": 32})
    walked = sales[:, -1] + 3 * np.diff(sales).mean()
    assert np.abs(model.predict(asked) - walked).mean() < 1
    alone = replace(run._record.trained, method=run.metalearner.members["last value"])
    run._record = replace(run._record, trained=alone)
    assert run.adapt(history).predict(asked) == pytest.approx(walked, abs=1e-3)
