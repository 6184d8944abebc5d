"""What a GPU would refuse or wait for, found without one."""

import numpy as np
import onnxruntime
import pytest
import torch
from made import QUICK, make_clusters, make_domains, make_table
from pretend_device import NAME, PretendDevice
from zoo import ZOO

import taskwise
from taskwise.compute import devices, probes
from taskwise.domains.methods import METHODS
from taskwise.learners import LEARNERS
from taskwise.training import Episodic

BRIEF = QUICK | {"validation.episodes": 2, "validation.calibration_episodes": 2, "validation.checks": 1}
SHOPS = {"task": "shop", "target": "sales", "device": NAME}


@pytest.fixture
def device():
    with PretendDevice() as pretend:
        yield pretend
    assert pretend.operations


def test_the_pretend_device_has_a_gpus_rules(device):
    there, here = torch.ones(2, device=NAME), torch.ones(2)
    for mistake in (lambda: there + here, lambda: here[there.long()], lambda: (2 * there).numpy()):
        with pytest.raises((RuntimeError, TypeError)):
            mistake()
    assert (there[here.long()] + here.sum() + here.to(there)).cpu().tolist() == [4, 4]
    assert device.waits.total() == 1


@pytest.mark.parametrize("learner", [name for name in LEARNERS if name != "reconstruction"])  # see images
def test_each_learner_fits_adapts_and_predicts_as_on_the_cpu(learner, device, tmp_path):
    table = make_table(10, 12)
    if learner in ("prototype", "svm", "logistic", "gaussian"):
        table["sales"] = np.where(table["price"] > 0, "high", "low")
    settings = BRIEF | {"data.folds": 0, "training.batch": 2}
    run = taskwise.fit(table, **SHOPS, learner=learner, policy="conditional", steps=2, set=settings)
    if learner in ("gp", "prototype"):  # one for numbers and one for classes, as the baselines take long
        run.evaluate(episodes=4)
    run.adapt(table[:20]).save(tmp_path / "model")
    there, here = (
        taskwise.load(tmp_path / "model", device=name).predict_table(table) for name in (NAME, "cpu")
    )
    np.testing.assert_allclose(there.select_dtypes("number"), here.select_dtypes("number"), rtol=1e-4)


def test_a_default_table_run_chooses_among_its_candidates(device):
    table = make_table(9, 8)
    run = taskwise.fit(table, **SHOPS, steps=2, set=BRIEF | {"data.folds": 3, "training.batch": 2})
    assert np.isfinite(run.adapt(table).predict_interval(table)).all()


@pytest.mark.parametrize("learner", ["prototype", "reconstruction", "maml"])
def test_images_are_augmented_and_labelled(learner, device, photos):
    settings = BRIEF | {"encoder.width": 4, "training.augment": ["crop", "affine", "bend", "jitter", "erase"]}
    settings |= {"training.batch": 1} | ({"training.pretrain": 0.5} if learner == "prototype" else {})
    run = taskwise.fit(
        photos, learner=learner, ways=2, shots=1, queries=1, steps=2, device=NAME, set=settings
    )
    paths = [photos / f"kind0{kind}" / f"{number}.png" for kind in range(2) for number in range(3)]
    assert len(run.adapt((paths, [0, 0, 0, 1, 1, 1])).predict_table(paths, sets=True, abstain=True)) == 6


@pytest.mark.parametrize("method", METHODS)
def test_each_domain_method_trains_and_its_run_predicts(method, device):
    inputs, labels, domains = make_domains(30)
    results = taskwise.fit_domains(
        (inputs, labels, domains),
        method=method,
        holdout="c",
        steps=4,
        device=NAME,
        set={"protocol.checks": 1},
    )
    assert len(results.runs["c"].as_model().predict(inputs)) == len(inputs)


def test_a_model_with_a_users_tensors_is_exported_and_stays_where_it_was(tmp_path):
    inputs, labels = make_clusters(width=3)
    with PretendDevice():
        module = ZOO["buffers"].make()
        run = taskwise.fit((inputs, labels), encoder=module, learner="maml", steps=1, device=NAME, set=BRIEF)
        model = run.adapt((inputs[15:25], labels[15:25]))
        model.export(tmp_path / "model.onnx")
        assert run.metalearner.device.type == NAME
        expected = model.predict_proba(inputs[:7])
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    np.testing.assert_allclose(session.run(["probabilities"], {"x": inputs[:7]})[0], expected, atol=1e-4)


@pytest.mark.parametrize("learner", [name for name in ("ridge", "gp", "maml", "bilevel") if name in LEARNERS])
def test_a_training_step_does_not_wait_for_the_device(learner, device, monkeypatch):
    waits, step = [], Episodic.step

    def counted(job, index):
        waits.append(device.waits.copy())
        return step(job, index)

    monkeypatch.setattr(Episodic, "step", counted)
    settings = BRIEF | {"data.folds": 0, "training.batch": 2}
    taskwise.fit(make_table(10, 12), **SHOPS, learner=learner, encoder="mlp", steps=6, set=settings)
    assert not waits[-1] - waits[-5]


def test_a_loss_that_is_read_late_still_names_the_step_that_diverged(device, monkeypatch):
    step = Episodic.step
    monkeypatch.setattr(Episodic, "step", lambda job, index: step(job, index) / (index != 2))
    with pytest.raises(taskwise.TaskwiseError, match="finite at step 3,"):
        taskwise.fit("sine", steps=20, device=NAME, set=BRIEF)


@pytest.fixture
def apple(monkeypatch):
    """A laptop whose MPS is the CPU under another name, and lacks what a test adds to the set."""
    lacking, result = set(), probes._result

    def on_mps(operation, name):
        if name == "mps" and operation.__name__ in lacking:
            raise NotImplementedError
        wrong = name == "mps" and f"wrong{operation.__name__}" in lacking
        return result(operation, "cpu") + wrong

    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(probes, "_result", on_mps)
    monkeypatch.setenv("TASKWISE_QUIET", "0")
    probes.lacking_operation.cache_clear()
    yield lacking
    probes.lacking_operation.cache_clear()


@pytest.mark.parametrize(
    ("fault", "second_order", "said"),
    [
        ("_solving", False, "Cholesky"),
        ("_inverting", False, "Cholesky inverses"),
        ("_orthogonalising", False, "QR"),
        ("wrong_searching", False, "sorted searches"),
        ("_warping", False, "image warps"),
        ("wrong_normalising", False, "batch normalisation"),
        ("_pooling_gradient", True, "max-pooling"),
    ],
)
def test_auto_passes_over_an_mps_that_cannot_do_the_job_and_says_why(
    fault, second_order, said, apple, capsys
):
    apple.add(fault)
    assert devices.pick_device("auto", second_order).type == "cpu"
    assert said in capsys.readouterr().err


def test_auto_takes_an_mps_that_can_unless_ranks_would_share_it(apple, monkeypatch):
    apple.add("_pooling_gradient")
    with monkeypatch.context() as patch:
        patch.setattr(torch, "empty", lambda *shape, device: None)
        assert devices.pick_device("auto").type == "mps"
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert devices.pick_device("auto").type == "cpu"
