"""What a rule chooses from, and what it gives."""

from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor, nn

from taskwise.episodes import Examples
from taskwise.learners import Problem, Process
from taskwise.models.metalearner import MetaLearner
from taskwise.models.method import BATCH_NUMBERS, Method

_ROUNDING = 1e-5  # features of one input differ by less than this share of their length


@dataclass(frozen=True)
class Pick:
    """One chosen candidate.

    Attributes:
        position: Its place among the candidates.
        reason: The name of the rule that chose it.
        score: How much that rule valued it, given the earlier picks.
    """

    position: int
    reason: str
    score: float


@dataclass(frozen=True)
class Situation:
    """One task at the moment of choosing. Tensors are on the CPU.

    Attributes:
        method: The method whose encoder made the features.
        candidates: (n, ...) the features to choose among.
        tried: (N, ...) the features of the task's support.
        outcomes: (N,) the support's encoded targets.
    """

    method: Method
    candidates: Tensor
    tried: Tensor
    outcomes: Tensor

    def supposing(self, features: Tensor, outcomes: Tensor) -> "Situation":
        """The situation after these rows have been tried with these outcomes."""
        tried = torch.cat([self.tried, features])
        return replace(self, tried=tried, outcomes=torch.cat([self.outcomes, outcomes.float()]))

    def copies_of(self, features: Tensor) -> Tensor:
        """(n,): which candidates the model cannot tell from one of these rows."""
        candidates, rows = self.candidates.flatten(1).double(), features.flatten(1).double()
        return (torch.cdist(candidates, rows) <= _ROUNDING * rows.norm(dim=1).clamp_min(0.1)).any(1)

    def predict(self, queries: Tensor) -> tuple[Tensor, Tensor]:
        """The (Q,) means and spreads of these rows' outcomes."""
        inputs, targets = self.tried[None], self.outcomes[None]
        means, spreads = _predicted(self.method, inputs, targets, queries)
        return means[0], (self.spreads(inputs, targets, queries) if spreads is None else spreads)[0]

    def spreads(self, inputs: Tensor, targets: Tensor, queries: Tensor) -> Tensor:
        """(B, Q): the spreads at these rows, after each of B supports of (B, N, ...) inputs."""
        method = self.method
        if not method.has_spread:
            method, centre, scale = self._stand_in
            inputs, queries = (inputs.flatten(2) - centre) / scale, (queries.flatten(1) - centre) / scale
        spreads = _predicted(method, inputs, targets, queries)[1]
        assert spreads is not None
        return spreads

    @cached_property
    def _stand_in(self) -> tuple[Method, Tensor, float]:
        """For a learner without spreads: an untrained process, and how to standardise features for it."""
        rows = self.candidates.flatten(1)
        problem, centre = Problem(rows.shape[1], outputs=1), rows.median(0).values
        scale = float((rows - centre).square().mean(1).sqrt().quantile(0.75)) or 1.0
        return MetaLearner(nn.Identity(), Process(problem), problem).to(self.method.device), centre, scale


def _predicted(
    method: Method, inputs: Tensor, targets: Tensor, queries: Tensor
) -> tuple[Tensor, Tensor | None]:
    """(B, Q) means and perhaps spreads, in float64."""
    tasks, count = targets.shape
    mask = torch.ones(tasks, count, dtype=torch.bool)
    if not count:  # a learner takes an empty task as one row of padding
        inputs, targets = inputs.new_zeros(tasks, 1, *inputs.shape[2:]), targets.new_zeros(tasks, 1)
        mask = mask.new_zeros(tasks, 1)
    predictor = method.fit(Examples.of(inputs, targets, mask).to(method.device))
    parts = [
        predictor.distribution(part.to(method.device).expand(tasks, *part.shape)).cpu()
        for part in queries.split(max(1, BATCH_NUMBERS // (tasks * (count + queries[0].numel()))))
    ]
    spreads = [part.spread for part in parts if part.spread is not None]
    means = torch.cat([part.mean[..., 0] for part in parts], 1).double()
    return means, torch.cat(spreads, 1).double() if spreads else None
