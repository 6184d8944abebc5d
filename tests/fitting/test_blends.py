"""The default for a table is a blend, and does all that one method does."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch
from made import QUICK, make_table
from served import served

import taskwise
from taskwise import Examples
from taskwise.errors import TaskwiseError
from taskwise.fitting import choosing
from taskwise.training.episodic import Episodic

NAMES = {"task": "shop", "target": "sales"}
WEIGHTS = {"neural process": 0.5, "process": 0.125, "linear": 0.25, "logarithmic": 0.125, "prior": 0}
PRIOR_WEIGHTS = {"neural process": 0.25, "process": 0, "linear": 0, "logarithmic": 0, "prior": 0.75}


def make_counts(**shape):
    """Counts, mostly small, that also depend on which of 20 clerks served."""
    table, random = make_table(**shape), np.random.default_rng(0)
    clerks = random.integers(20, size=len(table))
    rates = np.exp((table["sales"] - 50) / 6 + np.sin(clerks))
    return table.assign(clerk=[f"c{n}" for n in clerks], sales=random.poisson(rates))


def fit(steps=12, **options):
    """With every candidate in the blend, whatever so few steps would call for."""

    def rigged(answers, *_):
        return np.array([*(WEIGHTS if answers[0].has_support else PRIOR_WEIGHTS).values()])

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(choosing, "blend_weights", rigged)
        return taskwise.fit(make_counts(tasks=15), **NAMES, steps=steps, set=QUICK, **options)


@pytest.fixture(scope="module")
def run():
    return fit()


@pytest.fixture(scope="module")
def new():
    return make_counts(tasks=3, rows=50, seed=1, first=100)


@pytest.mark.parametrize(("shots", "weights"), [(5, WEIGHTS), (0, PRIOR_WEIGHTS)])
def test_a_blend_is_the_mixture_of_its_members(run, shots, weights):
    meta, inputs = run.metalearner, torch.randn(2, 9, run._record.trained.format.shape[0])
    support = Examples.of(inputs[:, :5], torch.rand(2, 5), (torch.arange(5) < shots).expand(2, 5))
    queries = inputs[:, 5:].flatten(0, 1)

    def said(meta):
        return meta.fit(
            replace(support, inputs=meta.encoder(inputs[:, :5].flatten(0, 1)).unflatten(0, (2, 5)))
        ).distribution(meta.encoder(queries).unflatten(0, (2, 4)))

    whole, parts = said(meta), {name: said(meta.members[name]) for name in WEIGHTS}
    torch.testing.assert_close(whole.mean, sum(weights[name] * parts[name].mean for name in WEIGHTS))
    del parts["linear"]
    errors = [
        weights[n] * (part.spread**2 + (part.mean - whole.mean)[..., 0] ** 2) for n, part in parts.items()
    ]
    torch.testing.assert_close(whole.spread**2, sum(errors) / (1 - weights["linear"]))
    assert meta.has_closed_form


def test_it_is_stored_and_pickled_whole(run, new, tmp_path):
    run.save(tmp_path / "run")
    model = taskwise.load(tmp_path / "run").adapt(new[::2])
    model.save(tmp_path / "model")
    expected = run.adapt(new[::2]).predict_interval(new)
    for copy in (taskwise.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(copy.predict_interval(new), expected)
    assert {
        name: member.weight for name, member in taskwise.load(tmp_path / "run").config.blend.items()
    } == WEIGHTS


def test_it_exports(run, new, tmp_path):
    model = run.adapt(new[:-5])
    model.export(tmp_path / "model.onnx")
    rows = new[-7:]
    outputs = served(tmp_path / "model.onnx", rows)
    expected = model.predict_table(rows)
    for name in ("prediction", "lower", "upper"):
        np.testing.assert_allclose(outputs[name], expected[name], rtol=1e-4, atol=1e-4)


def test_a_stopped_fit_resumes_to_the_same_run(run, tmp_path, monkeypatch):
    step, taken = Episodic.step, iter(range(10**6))

    def failing(job, index):
        if next(taken) == 220:  # in the last training but one
            raise KeyboardInterrupt
        return step(job, index)

    monkeypatch.setattr(Episodic, "step", failing)
    with pytest.raises(KeyboardInterrupt):
        fit(out=tmp_path / "run")
    resumed = fit(out=tmp_path / "run", resume=True)
    assert next(taken) < 260
    torch.testing.assert_close(resumed.metalearner.state_dict(), run.metalearner.state_dict(), rtol=0, atol=0)


def test_counts_have_no_negative_bound_and_refuse_a_negative_count(run, new):
    assert run.config.data.target_kind == "count"
    assert run.adapt(new[::5].assign(sales=0)).predict_interval(new, 0.99).min() == 0
    with pytest.raises(TaskwiseError, match=r"a count, which cannot be negative.*-2"):
        run.adapt(new[:4].assign(sales=[1, -2, 0, 3]))


def test_it_is_evaluated_and_diagnosed(run):
    result = run.evaluate(episodes=30, diagnose=True)
    assert np.isfinite([result.mean, result.diagnosis["gap"], result.diagnosis["outer_stability"]]).all()
