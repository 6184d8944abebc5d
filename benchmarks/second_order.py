"""Second-order MAML's gradient on 25 sine tasks, with 5 inner steps: against higher and TorchOpt."""

import higher
import numpy as np
import torch
import torchopt
from timing import DEVICE, race
from torch import Tensor, nn
from torch.func import functional_call, grad, vmap
from torch.nn.functional import mse_loss

from taskwise import MetaLearner
from taskwise.encoders import Mlp
from taskwise.episodes import FAMILIES, FamilySampler, Stream
from taskwise.learners import Maml, Problem

TASKS, STEPS, RATE = 25, 5, 0.01
torch.manual_seed(0)
episodes, problem = (
    Stream(FamilySampler(FAMILIES["sine"], 10, 10))(np.arange(TASKS)).to(DEVICE),
    Problem(40, 1),
)
data = [t for side in (episodes.support, episodes.query) for t in (side.inputs, side.targets[..., None])]
meta = MetaLearner(nn.Identity(), Maml(problem, Mlp((1,)), STEPS, RATE), problem).to(DEVICE)
network, ours = nn.Sequential(Mlp((1,)), nn.Linear(40, 1)).to(DEVICE), list(meta.parameters())
start = [meta.learner.hyperparameters[name] for name in meta.learner.hyperparameters if "start." in name]
for weight, declared in zip(network.parameters(), start, strict=True):
    weight.data.copy_(declared.default)


def with_taskwise() -> tuple[Tensor, ...]:
    return torch.autograd.grad(mse_loss(meta(episodes), data[3]), ours)


def with_higher() -> tuple[Tensor, ...]:
    optimiser, total = torch.optim.SGD(network.parameters(), RATE), 0
    for xs, ys, xq, yq in zip(*data, strict=True):
        with higher.innerloop_ctx(network, optimiser, copy_initial_weights=False) as (model, inner):
            for _ in range(STEPS):
                inner.step(mse_loss(model(xs), ys))
            total = total + mse_loss(model(xq), yq)
    return torch.autograd.grad(total / TASKS, list(network.parameters()))


def with_torchopt() -> tuple[Tensor, ...]:
    """Its fastest form: the functional optimiser under vmap."""
    optimiser = torchopt.sgd(RATE)

    def loss(weights: dict, x: Tensor, y: Tensor) -> Tensor:
        return (functional_call(network, weights, x) - y).square().mean()

    def task(xs: Tensor, ys: Tensor, xq: Tensor, yq: Tensor) -> Tensor:
        weights = dict(network.named_parameters())
        state = optimiser.init(weights)
        for _ in range(STEPS):
            updates, state = optimiser.update(grad(loss)(weights, xs, ys), state, inplace=False)
            weights = torchopt.apply_updates(weights, updates, inplace=False)
        return loss(weights, xq, yq)

    return torch.autograd.grad(vmap(task)(*data).mean(), list(network.parameters()))


if __name__ == "__main__":
    contestants = {"taskwise": with_taskwise, "higher": with_higher, "torchopt": with_torchopt}
    for peer in (with_higher, with_torchopt):
        mine, theirs = (sorted(work(), key=torch.norm) for work in (with_taskwise, peer))
        torch.testing.assert_close(mine, theirs, rtol=1e-3, atol=1e-5)
    race("Second-order MAML, equal gradients", contestants, rounds=21)
