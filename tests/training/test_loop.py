import errno
import itertools
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from made import QUICK, make_domains

import taskwise
from taskwise import TaskwiseError
from taskwise.defaults.recipes import recipe_settings
from taskwise.domains.job import DomainJob
from taskwise.evaluation.episodes import Scorer
from taskwise.fitting.preparing import Prepared
from taskwise.storage import exclusive, read_tensors
from taskwise.studies.frozen_tasks import Batch, FrozenOptions, frozen_config
from taskwise.training import Episodic, Plan, train
from taskwise.training.muon import orthogonalised

ALWAYS = QUICK | {"training.checkpoint_seconds": 0}


def weights(folder):
    return (folder / "weights.safetensors").read_bytes()


def interrupt(monkeypatch, kind, after):
    """Make the job's step raise once it has been called that often."""
    step, calls = kind.step, iter(range(after, -1, -1))

    def counted(self, index):
        if not next(calls):
            monkeypatch.setattr(kind, "step", step)
            raise KeyboardInterrupt
        return step(self, index)

    monkeypatch.setattr(kind, "step", counted)
    return pytest.raises(KeyboardInterrupt)


def test_a_run_killed_20_times_ends_bit_for_bit_as_one_left_alone(photos, tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    subprocess.run(
        [sys.executable, Path(__file__).parents[1] / "killing.py", photos, tmp_path], check=True, timeout=280
    )
    assert weights(tmp_path / "killed") == weights(tmp_path / "alone")
    assert (tmp_path / "killed" / "metrics.csv").read_text() == (
        tmp_path / "alone" / "metrics.csv"
    ).read_text()


@pytest.mark.parametrize("method", ["crossgrad", "metareg", "feature-critic"])
@pytest.mark.parametrize("after", [2, 8])
def test_domain_training_resumes_in_either_phase(method, after, tmp_path, monkeypatch):
    options = {
        "method": method,
        "holdout": "c",
        "steps": 10,
        "set": {"training.checkpoint_seconds": 0},
        "resume": True,
    }
    taskwise.fit_domains(make_domains(), out=tmp_path / "alone", **options)
    with interrupt(monkeypatch, DomainJob, after):
        taskwise.fit_domains(make_domains(), out=tmp_path / "stopped", **options)
    taskwise.fit_domains(make_domains(), out=tmp_path / "stopped", **options)
    assert weights(tmp_path / "stopped") == weights(tmp_path / "alone")


def test_a_study_resumes_within_a_stack(tmp_path, monkeypatch):
    options = {"budget": "smoke", "set": {"training.checkpoint_seconds": 0}, "resume": True}
    taskwise.study("gap-vs-tasks", out=tmp_path / "alone", **options)
    with interrupt(monkeypatch, Episodic, 9):
        taskwise.study("gap-vs-tasks", out=tmp_path / "stopped", **options)
    taskwise.study("gap-vs-tasks", out=tmp_path / "stopped", **options)
    assert (tmp_path / "stopped" / "results.csv").read_text() == (
        tmp_path / "alone" / "results.csv"
    ).read_text()


def test_resuming_with_other_settings_or_data_names_the_change(tmp_path, monkeypatch):
    with interrupt(monkeypatch, Episodic, 3):
        taskwise.fit("sine", out=tmp_path, steps=9, set=ALWAYS)
    with pytest.raises(TaskwiseError, match=r"the data, training.steps \(was 9, is 8\)"):
        taskwise.fit("mixture", out=tmp_path, steps=8, set=ALWAYS, resume=True)
    with pytest.raises(TaskwiseError, match="unfinished run"):
        taskwise.load(tmp_path)


def test_a_full_disk_leaves_the_last_good_checkpoint(tmp_path, monkeypatch):
    write, room = Path.write_bytes, iter(range(3, -1, -1))

    def filling(path, content):
        if not next(room):
            write(path, content[:100])
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, content)

    with monkeypatch.context() as patch, pytest.raises(TaskwiseError, match="No space left"):
        patch.setattr(Path, "write_bytes", filling)
        taskwise.fit("sine", out=tmp_path, steps=9, set=ALWAYS)
    assert (
        b'"step": 3'
        in read_tensors(tmp_path / "checkpoints" / "run.safetensors")["outcome"].numpy().tobytes()
    )


def test_two_writers_cannot_share_a_run(tmp_path):
    with exclusive(tmp_path), pytest.raises(TaskwiseError, match="Another process"):
        taskwise.fit("sine", out=tmp_path, steps=1, resume=True)


def test_a_loss_that_is_not_finite_ends_the_run_and_keeps_a_finite_model(cli, tmp_path):
    settings = [
        "training.rate=1e6",
        "training.optimizer=sgd",
        "training.clip=none",
        "validation.calibration_episodes=0",
    ]
    ended = cli(
        "fit", "sine", "--learner", "bilevel", "--out", tmp_path, *(f"--set={own}" for own in settings)
    )
    assert ended.code == 2
    assert "stopped being finite at step" in ended.err
    assert all(weight.isfinite().all() for weight in taskwise.load(tmp_path).metalearner.parameters())


def test_fit_raises_if_it_diverged_before_any_trained_weights_were_kept(tmp_path):
    wild = QUICK | {"training.rate": 1e6, "training.optimizer": "sgd", "training.clip": None}
    for resume in (False, True):
        with pytest.raises(TaskwiseError, match="The initial weights were kept"):
            taskwise.fit("sine", learner="bilevel", out=tmp_path, set=wild, resume=resume)
    assert all(weight.isfinite().all() for weight in taskwise.load(tmp_path).metalearner.parameters())


def test_accumulating_gives_the_same_step():
    runs = [
        taskwise.fit("sine", steps=4, set=QUICK | {"training.accumulate": n, "training.optimizer": "sgd"})
        for n in (1, 5)
    ]
    torch.testing.assert_close(*(run.metalearner.state_dict() for run in runs))


def test_the_best_check_is_kept_and_metrics_stream(tmp_path, monkeypatch):
    errors = itertools.cycle([5.0, 4.0, 1.0, 2.0, 3.0])
    monkeypatch.setattr(Scorer, "errors", lambda *_: np.full((1, 10), next(errors)))
    settings = {"training.batch": 2, "training.schedule": "constant", "training.tensorboard": True}
    run = taskwise.fit("sine", out=tmp_path, steps=20, set=QUICK | settings | {"validation.checks": 4})
    best = int(run.history["step"][run.history["validation_error"].idxmin()])
    again = taskwise.fit("sine", steps=best, set=QUICK | settings | {"validation.select": "last"})
    assert 0 < best < 20
    torch.testing.assert_close(run.metalearner.state_dict(), again.metalearner.state_dict())
    assert list((tmp_path / "tensorboard").iterdir())


def test_muon_evens_out_the_singular_values():
    torch.manual_seed(0)
    values = torch.linalg.svdvals(orthogonalised(torch.randn(8, 30) * torch.logspace(0, 1, 8)[:, None]))
    assert 0.6 < values.min() < values.max() < 1.25


@pytest.mark.parametrize(
    ("recipe", "settings"),
    [
        ("chen-bilevel", {}),
        ("chen-bilevel", {"strategy": "loo"}),
        ("maml", {"learner.order": 2, "training.clip": 0.5}),
        ("shu-bilevel", {"regularizers.diverse": {}, "encoder.width": 3, "regularizers.tanh": {}}),
        ("shu-bilevel", {"learner.name": "ridge", "strategy": "traditional"}),
    ],
)
def test_stacked_runs_equal_the_same_runs_alone(recipe, settings):
    varied = [
        {"seed": 0},
        {"seed": 1, "episodes.shots": 3, "episodes.queries": 2},
        {"seed": 2, "regularizers.norm": {}},
    ]
    shared = recipe_settings(recipe), settings | {"training.optimizer": "sgd"}
    configs = [
        frozen_config(FrozenOptions(seeds=1), 5 + n, 1, *shared, own | {"training.steps": 20})
        for n, own in enumerate(varied)
    ]

    def errors(own):
        batch = Batch(own, Prepared.of_family("sine"), torch.device("cpu"))
        train(batch.job(), Plan(20, 1, "last"))
        return np.stack(list(batch.errors(10, 10).values()), 1)

    np.testing.assert_allclose(errors(configs), np.concatenate([errors([own]) for own in configs]), rtol=1e-3)
