"""`--minutes` on a pretend clock, which each step moves on."""

import json
import time
from collections import Counter

import numpy as np
import pytest
from made import QUICK, make_domains, make_table

import taskwise
from taskwise.domains.job import DomainJob
from taskwise.evaluation.episodes import Scorer
from taskwise.training import Episodic


class Clock:
    """A step takes `cost(now)` seconds, and nothing else takes any. Steps' positions are noted."""

    def __init__(self, monkeypatch, cost, stop_at=np.inf):
        self.now, self.positions, self.stop_at = 0.0, [], stop_at
        monkeypatch.setattr(time, "monotonic", lambda: self.now)
        for kind in (Episodic, DomainJob):
            monkeypatch.setattr(kind, "step", self._timed(kind.step, cost))

    def _timed(self, step, cost):
        def timed(job, index):
            if self.now >= self.stop_at:
                self.stop_at = np.inf
                raise KeyboardInterrupt
            self.positions.append((self.now, job.position(index)))
            self.now += cost(self.now)
            return step(job, index)

        return timed


@pytest.mark.parametrize(("before", "after"), [(1.0, 1.0), (0.5, 2.0), (2.0, 0.5)])
def test_the_schedule_follows_the_clock_when_the_machine_changes_speed(monkeypatch, before, after):
    clock = Clock(monkeypatch, lambda now: before if now < 30 else after)
    run = taskwise.fit("sine", minutes=1, set=QUICK | {"training.steps": 600})
    assert clock.now == pytest.approx(60, abs=1)
    times, positions = np.transpose(clock.positions)
    np.testing.assert_allclose(positions, 10 * times, atol=1e-6)
    assert run.config.training.steps == len(times) == 30 / before + 30 / after


def test_a_resumed_run_takes_the_time_that_was_left_from_where_it_stopped(monkeypatch, tmp_path):
    clock = Clock(monkeypatch, lambda now: 1.0, stop_at=40)
    options = {"minutes": 1, "out": tmp_path, "set": QUICK | {"training.checkpoint_seconds": 0}}
    with pytest.raises(KeyboardInterrupt):
        taskwise.fit("sine", **options)
    clock.now = 1000.0
    taskwise.fit("sine", **options, resume=True)
    assert clock.now == 1020
    np.testing.assert_allclose(np.diff([position for _, position in clock.positions]), 3000 / 60)


def test_a_checkpoint_that_fixed_its_steps_keeps_them(monkeypatch, tmp_path):
    Clock(monkeypatch, lambda now: 1.0, stop_at=0)
    with pytest.raises(KeyboardInterrupt):
        taskwise.fit("sine", minutes=1, out=tmp_path, set=QUICK)
    (tmp_path / "checkpoints" / "steps.json").write_text(json.dumps({"format": 1, "value": {"only": 7}}))
    assert taskwise.fit("sine", minutes=1, out=tmp_path, set=QUICK, resume=True).history["step"].max() == 7


def test_folds_share_the_time_evenly_with_the_final_training(monkeypatch):
    clock = Clock(monkeypatch, lambda now: 1.0)
    options = {"task": "shop", "target": "sales", "learner": "ridge", "set": QUICK | {"data.folds": 3}}
    run = taskwise.fit(make_table(), minutes=1, **options)
    assert (clock.now, run.config.training.steps) == (60, 15)


@pytest.mark.parametrize(("seconds", "scored"), [(0.0, 20), (1.0, 4)])
def test_a_late_calibration_makes_do_with_a_fifth_of_its_episodes(monkeypatch, seconds, scored):
    clock, distribution, shots = Clock(monkeypatch, lambda now: 10.0), Scorer.prediction, Counter()

    def slowly(scorer, episodes):
        clock.now += seconds
        shots[int(episodes.support.mask.sum())] += 1
        return distribution(scorer, episodes)

    monkeypatch.setattr(Scorer, "prediction", slowly)
    monkeypatch.setattr("taskwise.evaluation.episodes.BATCH_NUMBERS", 1)  # one episode in each batch
    taskwise.fit("sine", minutes=1, set=QUICK | {"validation.calibration_episodes": 20})
    assert shots == dict.fromkeys((0, 1, 2, 3, 5, 10, 20), scored)


def test_a_domain_method_shares_the_time_among_its_phases(monkeypatch):
    clock = Clock(monkeypatch, lambda now: 1.0)
    taskwise.fit_domains(make_domains(), method="feature-critic", holdout="c", minutes=1)
    assert [now for now, position in clock.positions if position == 0] == [0, 36]
    assert clock.now == 60
