"""Skipped without a CUDA device."""

import numpy as np
import pytest
import torch
from made import QUICK, make_domains, make_table
from zoo import ZOO, answers

import taskwise
from taskwise.domains.methods import METHODS
from taskwise.learners import LEARNERS

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")


@pytest.mark.parametrize("learner", [name for name in LEARNERS if name != "gp"])  # gp takes no classes
@pytest.mark.parametrize("mixed", [False, True])
def test_a_run_from_the_gpu_scores_the_same_on_the_cpu(learner, mixed, photos, tmp_path):
    settings = QUICK | {"training.mixed_precision": mixed}
    run = taskwise.fit(photos, out=tmp_path, learner=learner, steps=4, device="cuda", set=settings)
    on_cpu = taskwise.load(tmp_path, device="cpu")
    assert run.evaluate(episodes=10).mean == pytest.approx(on_cpu.evaluate(episodes=10).mean, abs=0.03)


def test_a_gp_from_the_gpu_scores_the_same_on_the_cpu(tmp_path):
    run = taskwise.fit("sine", out=tmp_path, learner="gp", steps=4, device="cuda", set=QUICK)
    on_cpu = taskwise.load(tmp_path, device="cpu")
    assert run.evaluate(episodes=10).mean == pytest.approx(on_cpu.evaluate(episodes=10).mean, rel=1e-3)


def test_a_table_predicts_the_same_on_both(table_run):
    new = make_table(tasks=3, seed=1)
    first, second = (
        taskwise.load(table_run, device=name).adapt(new).predict(new) for name in ("cuda", "cpu")
    )
    np.testing.assert_allclose(first, second, rtol=1e-4)


@pytest.mark.parametrize("method", METHODS)
def test_each_domain_method_learns(method):
    assert (
        taskwise.fit_domains(make_domains(), method=method, holdout="c", steps=40, device="cuda").mean > 0.8
    )


@pytest.mark.parametrize("name", ZOO)
def test_maml_trains_a_users_module_whose_model_predicts_the_same_on_the_cpu(name, tmp_path):
    animal, labels = ZOO[name], np.arange(120) % 20
    inputs, settings = animal.inputs(120).numpy(), QUICK | {"learner.order": animal.order}
    run = taskwise.fit(
        (inputs, labels), encoder=animal.make(), learner="maml", steps=2, device="cuda", set=settings
    )
    model = run.adapt((inputs[:6], labels[:6] % 2))
    model.save(tmp_path / "model")
    on_cpu = taskwise.load(tmp_path / "model", encoder=animal.make(), device="cpu")
    np.testing.assert_allclose(answers(model, animal), answers(on_cpu, animal), atol=1e-2)


def test_a_model_on_the_gpu_is_exported(table_run, tmp_path):
    taskwise.load(table_run, device="cuda").adapt(make_table(tasks=3, seed=1)).export(tmp_path / "model.onnx")
    assert (tmp_path / "model.onnx").stat().st_size
