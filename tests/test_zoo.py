"""Under every learner, the network that is trained, stored and run is the user's."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
import zoo
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from zoo import ZOO

import taskwise
from taskwise import Episodes, Examples
from taskwise.config import Config, validated
from taskwise.learners import LEARNERS
from taskwise.likelihoods.losses import losses
from taskwise.models.assembly import assemble

pytestmark = pytest.mark.filterwarnings("ignore:.*weight_norm.*:FutureWarning")

SHOTS, STEPS, RATE = (6, 4), 2, 0.05  # the second task is padded
NUMBERS_ONLY = ("gp",)
OPTIONS = {
    "maml": {"learner.steps": STEPS, "learner.rate": RATE},
    "logistic": {"learner.tolerance": 1e-12},
}


def settings(learner, animal):
    return OPTIONS.get(learner, {}) | ({"learner.order": animal.order} if learner == "maml" else {})


def made(animal):
    torch.manual_seed(0)
    return animal.make()


def assembled(learner, animal):
    given = {"encoder.name": "module", "learner.name": learner, "data.integers": animal.integers}
    config = validated(Config, given | settings(learner, animal))
    outputs = 1 if learner in NUMBERS_ONLY else None
    return assemble(config, animal.shape, outputs, made(animal)).double().eval()


def episodes_for(meta, animal):
    inputs, mask = animal.inputs(2, 12).double(), torch.arange(6) < torch.tensor(SHOTS)[:, None]
    targets = torch.arange(6).repeat(2, 1) % 2
    targets = targets if meta.problem.classification else targets.double()
    sides = (Examples.of(side, targets, mask).map(lambda rows: rows) for side in inputs.split(6, 1))
    return Episodes(*sides)


def own_features(module, animal, rows):
    with sdpa_kernel(SDPBackend.MATH):
        return module(rows.long() if animal.integers else rows).flatten(1)


def one_task(examples, task):
    count = SHOTS[task]
    return Examples.of(examples.inputs[task, None, :count], examples.targets[task, None, :count])


class Reference:
    """The user's module in float64, called as PyTorch calls it, on one task at a time and with no padding."""

    def __init__(self, animal):
        self.animal, self.module = animal, made(animal).double().eval()
        self.places = [
            (layer, name, weight)
            for layer in self.module.modules()
            for name, weight in layer.named_parameters(recurse=False)
            if weight.requires_grad
        ]
        self.weights = [weight for weight in self.module.parameters() if weight.requires_grad]

    def adapted(self, weights, support, rows):
        """Features of `rows` under other weights, with trained batch normalisation measured on `support`."""
        replacements = dict(zip(self.weights, weights, strict=True))
        for layer, name, weight in self.places:
            layer._parameters[name] = replacements[weight]
        measured, batch_norm = [], nn.functional.batch_norm

        def normalised(x, statistics, weight, bias, eps):
            mean, variance, weight, bias = (
                t.view(-1, *[1] * (x.ndim - 2)) for t in (*statistics, weight, bias)
            )
            return (x - mean) / (variance + eps).sqrt() * weight + bias

        def measure(x, mean, variance, weight, bias, training, momentum, eps):
            own = torch.var_mean(x, [0, *range(2, x.ndim)], correction=0)[::-1]
            measured.append(own if weight.requires_grad else (mean, variance))
            return normalised(x, measured[-1], weight, bias, eps)

        def reuse(x, mean, variance, weight, bias, training, momentum, eps):
            return normalised(x, measured.pop(0), weight, bias, eps)

        try:
            for nn.functional.batch_norm, inputs in ((measure, support), (reuse, rows)):
                features = own_features(self.module, self.animal, inputs)
        finally:
            nn.functional.batch_norm = batch_norm
        return features

    def maml(self, meta, support, query):
        head = [meta.policy.stored(f"start.head.{name}").detach() for name in ("weight", "bias")]
        weights = self.weights + [t.repeat_interleave(2, 0).requires_grad_() for t in head]

        def outputs(weights, rows):
            return nn.functional.linear(self.adapted(weights[:-2], support.inputs[0], rows), *weights[-2:])

        for _ in range(STEPS):
            loss = nn.functional.cross_entropy(outputs(weights, support.inputs[0]), support.targets[0])
            slopes = torch.autograd.grad(loss, weights, create_graph=self.animal.order == 2)
            weights = [w - float(np.float32(RATE)) * slope for w, slope in zip(weights, slopes, strict=True)]
        return outputs(weights, query.inputs[0])[None]

    def on_features(self, meta, support, query):
        known, asked = (own_features(self.module, self.animal, s.inputs[0])[None] for s in (support, query))
        return meta.fit(replace(support, inputs=known))(asked)


@pytest.fixture(params=ZOO)
def animal(request):
    return ZOO[request.param]


@pytest.mark.parametrize("learner", LEARNERS)
def test_the_module_runs_as_itself_in_value_and_gradient_and_query_by_query(learner, animal):
    meta, reference = assembled(learner, animal), Reference(animal)
    episodes = episodes_for(meta, animal)
    rows = episodes.support.inputs[0]
    own = own_features(reference.module, animal, rows)
    if meta.learner.shares_encoder:
        torch.testing.assert_close(meta.encoder(rows), own)
    else:
        prior = meta.fit(replace(episodes.support, mask=episodes.support.mask & False))
        expected = own @ prior.tensors["head.weight"][0].T + prior.tensors["head.bias"][0]
        torch.testing.assert_close(prior(episodes.support.inputs)[0], expected)

    outputs, looped = meta(episodes), 0
    for task in range(2):
        support, query = one_task(episodes.support, task), one_task(episodes.query, task)
        plain = (reference.on_features if meta.learner.shares_encoder else reference.maml)(
            meta, support, query
        )
        torch.testing.assert_close(outputs[task, : SHOTS[task]], plain[0], atol=1e-6, rtol=1e-5)
        looped = looped + losses(plain, query).mean()
    loss = episodes.query.mean(losses(outputs, episodes.query)).sum()
    torch.testing.assert_close(
        torch.autograd.grad(loss, list(meta.network_weights().values())),
        torch.autograd.grad(looped, reference.weights),
        atol=1e-6,
        rtol=1e-5,
    )

    query = episodes.query
    alone = Examples.of(query.inputs[:, 2:3], query.targets[:, 2:3])
    with torch.no_grad():
        torch.testing.assert_close(meta(replace(episodes, query=alone)), outputs[:, 2:3])
    assert meta.learner.shares_encoder or meta.learner.body.batched == animal.batched


def test_a_model_predicts_the_same_in_a_new_process_with_a_fresh_module(tmp_path):
    quick = {"validation.episodes": 1, "validation.checks": 1, "validation.calibration_episodes": 0}
    quick |= {"training.batch": 2, "data.folds": 0, "episodes.shots": 4, "episodes.queries": 2}
    expected = {}
    for name, animal in ZOO.items():
        inputs, labels, tasks = animal.inputs(48).numpy(), np.arange(48) % 2, np.arange(48) // 6
        for learner in [name for name in LEARNERS if name != "reconstruction"]:  # it needs new classes
            problem = "regression" if learner in NUMBERS_ONLY else "classification"
            options = quick | settings(learner, animal) | {"data.problem": problem}
            options.pop("learner.tolerance", None)
            run = taskwise.fit(
                (inputs, labels, tasks), encoder=made(animal), learner=learner, steps=1, set=options
            )
            model = run.adapt((inputs[:4], labels[:4]))
            model.save(tmp_path / name / learner)
            expected[f"{name}/{learner}"] = zoo.answers(model, animal)
    subprocess.run([sys.executable, zoo.__file__, tmp_path], check=True)
    for name, answers in expected.items():
        np.testing.assert_allclose(np.load(tmp_path / f"{name}.npy"), answers, atol=1e-6, err_msg=name)
