"""Noise in the validation data does not decide which weights are kept."""

import itertools

import numpy as np
import pytest
import torch
from made import QUICK, make_domains

import taskwise
from taskwise.domains.job import DomainJob
from taskwise.domains.methods.feature_critic import Criticised
from taskwise.evaluation.episodes import Scorer
from taskwise.training import Episodic
from taskwise.training.selection import PARTS, clearly_beats, independent_parts


def test_luck_with_a_few_classes_rarely_beats_the_last_check_and_a_real_gain_does():
    rng = np.random.default_rng(0)
    units = np.array([rng.choice(16, 5, replace=False) for _ in range(500)])

    def check(error):
        errors = error + rng.normal(0, 0.03, 16)[units].mean(1) + rng.normal(0, 0.03, len(units))
        return independent_parts(errors, units), errors

    pairs = [(check(0.3), check(0.3)) for _ in range(200)]
    assert np.mean([clearly_beats(a[0], b[0]) for a, b in pairs]) < 0.09
    assert np.mean([clearly_beats(a[1], b[1]) for a, b in pairs]) > 0.3  # episodes are not independent
    assert np.mean([clearly_beats(check(0.25)[0], check(0.3)[0]) for _ in range(50)]) > 0.95


def test_a_last_check_that_blows_up_on_one_task_loses():
    assert clearly_beats(np.ones(50), np.append(np.ones(49), 1e6))


@pytest.mark.parametrize(("lead", "kept"), [(0.01, 8), (0.3, 2)])
def test_an_earlier_check_needs_a_clear_lead_also_after_resuming(lead, kept, monkeypatch, tmp_path):
    noise = np.tile([0.1, -0.1], 5)
    checks = itertools.chain([2 - lead + noise], itertools.repeat(2 - noise))
    monkeypatch.setattr(Scorer, "errors", lambda *_: next(checks)[None])
    settings, step = QUICK | {"validation.checks": 4, "training.checkpoint_seconds": 0}, Episodic.step
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Episodic, "step", lambda job, index: step(job, index) if index < 5 else 1 / 0)
        taskwise.fit("sine", out=tmp_path, steps=8, set=settings)
    run = taskwise.fit("sine", out=tmp_path, steps=8, set=settings, resume=True)
    assert run._record.outcome.chosen == [kept] and PARTS not in run.history


def test_a_second_phase_that_is_worse_gives_way_to_the_warm_up(monkeypatch):
    seen = {}

    def validate(job):
        is_second = isinstance(job, Criticised)
        seen[is_second] = {name: value.clone() for name, value in job.model.extractor.state_dict().items()}
        return {"validation_error": 0.3 if is_second else 0.2}

    monkeypatch.setattr(DomainJob, "validate", validate)
    settings = {"encoder.width": 4, "protocol.checks": 1}
    run = taskwise.fit_domains(
        make_domains(), method="feature-critic", holdout="c", steps=20, set=settings
    ).runs["c"]
    assert (run._record.outcome.chosen, run._record.outcome.lowest) == ([12], [0.2])
    kept = list(run.metalearner.encoder.state_dict().values())
    assert all(map(torch.equal, kept, seen[False].values())) and not all(
        map(torch.equal, kept, seen[True].values())
    )
