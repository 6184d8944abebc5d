"""What every learner promises, the documented example among them."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
import references
import torch
from kernel_learner import Kernel
from made import QUICK, make_clusters
from torch import nn

import taskwise
from taskwise import Episodes, Examples, MetaLearner
from taskwise.learners import LEARNERS, Bilevel, Learner, Maml, Problem
from taskwise.policies import Conditional, Constant

KINDS = LEARNERS | {"kernel": Kernel}
CLASSES_ONLY = ("prototype", "gaussian", "reconstruction", "svm", "logistic")
NUMBERS_ONLY = ("gp",)
CASES = [
    (name, classes)
    for name in KINDS
    for classes in (True, False)
    if name not in (NUMBERS_ONLY if classes else CLASSES_ONLY)
]
OPTIONS = {"logistic": {"tolerance": 1e-12}, "bilevel": {"rate": 0.1}, "kernel": {"width": 3.0}}
NAMES = [*(name for name in LEARNERS if name not in NUMBERS_ONLY), "kernel_learner:Kernel"]


def body():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(4, 4), nn.Tanh()).double()


@dataclass
class Case:
    name: str
    problem: Problem
    learner: Learner
    support: Examples
    queries: torch.Tensor
    psi: dict

    def predict(self, support=None, queries=None, psi=None):
        predictor = self.learner.fit(self.support if support is None else support, psi or self.psi)
        return predictor(self.queries if queries is None else queries)


def make_case(name, classes, **options):
    problem = Problem(4, None if classes else 1, descriptors=2)
    given = (body(),) if name == "maml" else ()
    learner = KINDS[name](problem, *given, **OPTIONS.get(name, {}) | options)
    torch.manual_seed(1)
    targets = torch.arange(6).repeat(2, 1) % 3 if classes else torch.randn(2, 6).double()
    support = Examples.of(torch.randn(2, 6, 4).double(), targets)
    psi = Constant(learner.hyperparameters, problem).double()(support)
    psi = {key: value.detach() * (1 + 0.3 * torch.rand_like(value)) for key, value in psi.items()}
    return Case(name, problem, learner, support, torch.randn(2, 5, 4).double(), psi)


@pytest.fixture(params=CASES, ids=lambda case: f"{case[0]}-{'classes' if case[1] else 'numbers'}")
def case(request):
    return make_case(*request.param)


def comparable(outputs):
    """Logits mean the same whatever is added to all of them."""
    outputs = torch.as_tensor(outputs)
    return outputs if outputs.shape[-1] == 1 else outputs.log_softmax(-1)


def as_numpy(case, task):
    psi = {key: value[task].detach().numpy() for key, value in case.psi.items()}
    return case.support.inputs[task].numpy(), case.support.dense_targets()[task].numpy(), psi


def test_agrees_with_an_independent_reference(case):
    outputs = case.predict()
    for task in range(2):
        x, y, psi = as_numpy(case, task)
        if case.name == "maml":
            expected = references.fitted_network(body(), x, y, psi)(case.queries[task]).detach()
        else:
            expected = getattr(references, case.name)(x, y, case.queries[task].numpy(), psi)
        torch.testing.assert_close(comparable(outputs[task]), comparable(expected), atol=1e-6, rtol=0)


def test_gradients_match_finite_differences(case):
    names = [name for name, spec in case.learner.hyperparameters.items() if spec.reach or spec.learned]

    def outputs(x, queries, *values):
        psi = case.psi | dict(zip(names, values, strict=True))
        return case.predict(replace(case.support, inputs=x), queries, psi)

    inputs = [
        t.clone().requires_grad_() for t in (case.support.inputs, case.queries, *map(case.psi.get, names))
    ]
    assert torch.autograd.gradcheck(outputs, inputs, atol=1e-5, fast_mode=True)


def test_padding_changes_nothing(case):
    support, pad = case.support, nn.functional.pad
    padded = replace(
        support,
        inputs=pad(support.inputs, (0, 0, 0, 3), value=7.0),
        targets=pad(support.targets, (0, 3), value=1),
        mask=pad(support.mask, (0, 3)),
        classes=None if support.classes is None else pad(support.classes, (0, 2)),
    )
    psi = case.psi | {"weights": pad(case.psi["weights"], (0, 3), value=1.0)}
    expected = case.predict()
    torch.testing.assert_close(case.predict(padded, psi=psi)[..., : expected.shape[2]], expected)


def test_a_query_is_the_same_alone_in_a_batch_and_reordered(case):
    together, order = case.predict(), torch.tensor([3, 0, 4, 2, 1])
    torch.testing.assert_close(case.predict(queries=case.queries[:, order]), together[:, order])
    psi = {name: value[1:] for name, value in case.psi.items()}
    torch.testing.assert_close(case.predict(case.support[1:], case.queries[1:, 2:3], psi), together[1:, 2:3])


def test_a_task_without_examples_is_finite(case):
    assert case.predict(replace(case.support, mask=case.support.mask & False)).isfinite().all()


@pytest.mark.parametrize("policy", [Constant, Conditional])
def test_leave_one_out_equals_refitting_without_each(case, policy):
    meta = MetaLearner(
        nn.Identity(), case.learner, case.problem, policy(case.learner.hyperparameters, case.problem)
    )
    for weight in meta.double().parameters():
        weight.data += 0.05 * torch.randn_like(weight)
    outputs, _ = meta.predict(Episodes(case.support, case.support), "loo")
    for row in range(6):
        others = [n for n in range(6) if n != row]
        fewer = Examples.of(case.support.inputs[:, others], case.support.targets[:, others])
        expected = meta.fit(fewer)(case.support.inputs[:, row, None])[:, 0]
        torch.testing.assert_close(outputs[:, row], expected, atol=1e-6, rtol=0)


def test_first_order_maml_has_the_gradient_at_the_fitted_weights():
    case = make_case("maml", False, order=1)
    case.psi["start.body.0.weight"].requires_grad_()
    case.predict().square().sum().backward()
    network = references.fitted_network(body(), *as_numpy(case, 0))
    network.zero_grad()
    network(case.queries[0]).square().sum().backward()
    torch.testing.assert_close(case.psi["start.body.0.weight"].grad[0], network[0][0].weight.grad)


def test_a_detached_head_passes_gradient_through_the_queries_alone():
    case = make_case("bilevel", False, gradient="detached")
    x, queries = case.support.inputs.clone().requires_grad_(), case.queries.clone().requires_grad_()
    case.predict(replace(case.support, inputs=x), queries).sum().backward()
    inputs, targets, psi = as_numpy(case, 0)
    head = references.bilevel(inputs, targets, np.eye(5, 4), psi)[:, 0]
    assert x.grad is None
    np.testing.assert_allclose(queries.grad[0, 0], head[:4] - head[4])


def test_the_implicit_gradient_is_that_of_the_minimiser():
    gradients = []
    for case in (
        make_case("bilevel", False, gradient="implicit", steps=400, bias=False, damping=0.0),
        make_case("ridge", False),
    ):
        x, ones = case.support.inputs.clone().requires_grad_(), torch.ones(2).double()
        exact = {
            "norm": 0.5 * ones,
            "penalty": 0 * ones,
            "gates": torch.ones(2, 4),
            "weights": torch.ones(2, 6),
        }
        case.predict(replace(case.support, inputs=x), x.detach(), case.psi | exact).sum().backward()
        gradients.append(x.grad)
    torch.testing.assert_close(*gradients, atol=1e-6, rtol=0)


def test_adam_steps_on_an_mlp_head_match_pytorch():
    case = make_case("bilevel", False, head="mlp", optimizer="adam", start="random")
    start = Bilevel(case.problem, head="mlp", start="random").fit(
        case.support, case.psi | {"rate": torch.zeros(2)}
    )
    weights = {name: value.detach().clone().requires_grad_() for name, value in start[:1].tensors.items()}
    optimiser = torch.optim.Adam(weights.values(), float(case.psi["rate"][0]))
    for _ in range(5):
        optimiser.zero_grad()
        errors = start.forward(weights, case.support.inputs[:1])[..., 0] - case.support.targets[:1]
        (case.psi["weights"][:1] * errors**2).mean().backward()
        optimiser.step()
    torch.testing.assert_close(case.predict()[:1], start.forward(weights, case.queries[:1]))


def test_maml_with_batch_normalisation_is_inductive_and_keeps_no_graph():
    problem = Problem(4, None)
    meta = MetaLearner(
        nn.Identity(), Maml(problem, nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4))), problem
    )
    case = make_case("maml", True)
    with torch.no_grad():
        predictor = meta.double().fit(case.support)
    assert not any(tensor.requires_grad for tensor in predictor.tensors.values())
    torch.testing.assert_close(predictor(case.queries)[:, :1], predictor(case.queries[:, :1]))


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    ("strategy", "policy"), [("sq", "conditional"), ("loo", "constant"), ("traditional", "constant")]
)
def test_the_same_seed_gives_the_same_run(name, strategy, policy):
    def weights(seed):
        options = {
            "learner": name,
            "strategy": strategy,
            "policy": policy,
            "ways": 3,
            "shots": 2,
            "seed": seed,
        }
        run = taskwise.fit(
            make_clusters(), steps=2, set=QUICK | {"validation.calibration_episodes": 0}, **options
        )
        return torch.cat([weight.flatten() for weight in run.metalearner.state_dict().values()])

    first = weights(0)
    assert torch.equal(first, weights(0))
    assert not torch.equal(first, weights(1))


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("labels", [[3, 7], ["cat", "dog"], [True, False]], ids=str)
def test_labels_come_back_as_given(name, labels, tmp_path):
    options = {"learner.rate": 0.3} if name == "maml" else {}
    run = taskwise.fit(make_clusters(), learner=name, steps=1, set=QUICK | options)
    inputs, which = make_clusters(classes=2, seed=5)
    given = [labels[n] for n in which]
    run.adapt((inputs[::2], given[::2])).save(tmp_path / "model")
    predicted = taskwise.load(tmp_path / "model", allow_import=True).predict(inputs[1::2]).tolist()
    assert {type(label) for label in predicted} == {type(labels[0])}
    assert np.mean([a == b for a, b in zip(predicted, given[1::2], strict=True)]) > 0.8
