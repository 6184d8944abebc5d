"""How past tasks would have ranked a row, as features for the copula learner."""

import math
from typing import final

import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from taskwise.compute.devices import precise
from taskwise.compute.randomness import generator
from taskwise.encoders.grown import Grown, TrainingRows, take_stored_sizes
from taskwise.episodes.members import group_rows
from taskwise.errors import TaskwiseError
from taskwise.learners.copula import PAST_TASKS
from taskwise.likelihoods.ranks import normal_ranks
from taskwise.solvers.kernels import matern

_MOST_ROWS = 2000  # each task's process is conditioned on at most this many rows
_STEPS, _BATCH_TASKS, _BATCH_ROWS = 50, 6, 64  # for fitting the kernel by minibatches


@final
class History(Grown):
    """Fits a Gaussian process to the normal ranks of each past task, so that tasks need share no rows.

    A normal rank is a score's rank within its task, mapped to a standard normal quantile. The processes share
    one Matérn kernel, and are stored as weights on inducing points, the anchors, which are tried settings.

    A row's features are its own columns, the mean of the processes at that row, and the first `PAST_TASKS`
    processes' deviations from that mean. The deviations are scaled so that the inner product of two rows' is
    the covariance of their ranks across tasks.

    Args:
        shape: The shape of one row.
        anchors: The largest number of inducing points.
    """

    anchors: Tensor
    lengths: Tensor
    weights: Tensor

    def __init__(self, shape: tuple[int, ...], anchors: PositiveInt = 256) -> None:
        super().__init__()
        if len(shape) != 1:
            raise TaskwiseError(
                "The history encoder, which --goal uses, takes rows of settings. Pass a table."
            )
        self.rest, self._most_anchors = nn.Sequential(), anchors
        self.register_buffer("anchors", torch.zeros(1, *shape))
        self.register_buffer("lengths", torch.ones(shape))
        self.register_buffer("weights", torch.zeros(1, 2))  # for the mean, and then for each task
        self.register_load_state_dict_pre_hook(take_stored_sizes)

    def forward(self, inputs: Tensor) -> Tensor:
        """The features of (n, d) rows."""
        ranks = self._kernel(inputs) @ precise(self.weights)
        return _features(inputs, ranks[:, :1], ranks[:, 1:] - ranks[:, :1])

    def past_ranks(self, features: Tensor) -> Tensor:
        """(n, tasks): the normal rank that each past task is thought to give the rows with these features."""
        tasks, start = self.weights.shape[1] - 1, len(self.lengths)
        return features[:, start, None] + math.sqrt(tasks) * features[:, start + 1 : start + 1 + tasks]

    def grow(self, rows: TrainingRows) -> np.ndarray:
        """Fit the processes. A row's features for training leave its own task's process out."""
        random, inputs = generator("history"), torch.from_numpy(rows.inputs)
        members = group_rows(rows.tasks, int(rows.tasks.max()) + 1)
        members = [random.permutation(members[task]) for task in random.permutation(len(members))]
        tasks = [
            (inputs[task].double(), normal_ranks(torch.from_numpy(rows.targets[task]).double()))
            for task in (task[:_MOST_ROWS] for task in members)
        ]
        lengths, noise = _fitted_kernel(tasks, random)
        settings = random.permutation(np.unique(rows.inputs, axis=0))[: self._most_anchors]
        device, self.anchors, self.lengths = self.anchors.device, torch.from_numpy(settings), lengths.float()
        weights = self._fitted_weights(tasks, noise)
        self.weights = torch.cat([weights.mean(1, keepdim=True), weights[:, :PAST_TASKS]], 1).float()

        features = torch.zeros(len(inputs), len(lengths) + 1 + PAST_TASKS)
        for number, task in enumerate(members):
            others = weights[:, torch.arange(len(members)) != number] if len(members) > 1 else 0 * weights
            kernel = self._kernel(inputs[task])
            mean = kernel @ others.mean(1, keepdim=True)
            features[task] = _features(inputs[task], mean, kernel @ others[:, :PAST_TASKS] - mean)
        self.to(device)
        return features.numpy()

    def _kernel(self, inputs: Tensor) -> Tensor:
        return matern(precise(inputs) / self.lengths, precise(self.anchors) / self.lengths)

    def _fitted_weights(self, tasks: list[tuple[Tensor, Tensor]], noise: float) -> Tensor:
        """(anchors, tasks): each task's posterior mean, by Snelson and Ghahramani's FITC."""
        identity = torch.eye(len(self.anchors), dtype=torch.float64)
        factor = torch.linalg.cholesky(self._kernel(self.anchors) + 1e-5 * identity)
        whitening, columns = torch.linalg.solve_triangular(factor, identity, upper=False).T, []
        for inputs, ranks in tasks:
            basis = self._kernel(inputs) @ whitening
            weighted = basis / (noise + (1 - basis.square().sum(1, keepdim=True)).clamp_min(0))
            system = torch.linalg.cholesky(weighted.T @ basis + identity)
            columns.append(torch.cholesky_solve(weighted.T @ ranks[:, None], system))
        return whitening @ torch.cat(columns, 1)


def _features(inputs: Tensor, mean: Tensor, deviations: Tensor) -> Tensor:
    tasks = deviations.shape[1]
    past = torch.cat([mean, deviations / math.sqrt(tasks)], 1).to(inputs.dtype)
    return torch.cat([inputs, nn.functional.pad(past, (0, PAST_TASKS - tasks))], 1)


@torch.enable_grad()
def _fitted_kernel(tasks: list[tuple[Tensor, Tensor]], random: np.random.Generator) -> tuple[Tensor, float]:
    """Maximise the marginal likelihood. Returns the length scales, and the noise-to-signal ratio."""
    width = tasks[0][0].shape[1]
    logarithms = torch.tensor([1.0, 0.14, *[1.5 * math.sqrt(width)] * width]).double().log().requires_grad_()
    optimiser = torch.optim.Adam([logarithms])
    for step in range(_STEPS):
        optimiser.param_groups[0]["lr"] = 0.2 * (1 - step / _STEPS)
        inputs, ranks, mask = _minibatch(tasks, random)
        variance, noise, lengths = logarithms.exp().split([1, 1, width])
        covariance = variance * matern(inputs / lengths, inputs / lengths) * (mask[:, None] & mask[..., None])
        factor = torch.linalg.cholesky(covariance + (noise + 1e-3).where(mask, 1).diag_embed())
        whitened = torch.linalg.solve_triangular(factor, ranks[..., None], upper=False)
        optimiser.zero_grad()
        (whitened.square().sum() / 2 + factor.diagonal(dim1=1, dim2=2).log().sum()).backward()
        optimiser.step()
    variance, noise, lengths = logarithms.detach().exp().split([1, 1, width])
    return lengths, float((noise + 1e-3) / variance)


def _minibatch(tasks: list[tuple[Tensor, Tensor]], random: np.random.Generator) -> tuple[Tensor, ...]:
    """A padded batch of inputs, ranks and their mask."""
    drawn = []
    for task in random.integers(len(tasks), size=_BATCH_TASKS):
        inputs, ranks = tasks[task]
        rows = random.permutation(len(ranks))[:_BATCH_ROWS]
        drawn.append((inputs[rows], ranks[rows], torch.ones(len(rows), dtype=torch.bool)))
    return tuple(nn.utils.rnn.pad_sequence(list(part), batch_first=True) for part in zip(*drawn, strict=True))
