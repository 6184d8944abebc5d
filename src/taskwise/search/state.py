"""An acquisition rule's input, which is one task's candidates and observations, and its output."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import torch
from torch import Tensor, nn

from taskwise.episodes import Examples
from taskwise.learners import Problem, Process
from taskwise.models.metalearner import MetaLearner
from taskwise.models.method import BATCH_NUMBERS, Method

_ROUNDING = 1e-5  # two encodings of one input differ by less than this share of their norm


@dataclass(frozen=True)
class Pick:
    """One chosen candidate.

    Attributes:
        position: Its position among the candidates.
        reason: The name of the rule that chose it.
        score: Its acquisition value under that rule, given the earlier picks.
        chance: That it meets a search's requirements.
    """

    position: int
    reason: str
    score: float
    chance: float = 1.0


@dataclass(frozen=True)
class SearchState:
    """The state of a search on one task: its candidates, and what has been observed. Tensors are on the CPU.

    Attributes:
        method: The method whose encoder made the features.
        candidates: (n, ...) the features to choose among.
        tried: (N, ...) the features of the rows that were tried or labelled, which are the task's support.
        outcomes: (N,) their encoded targets.
    """

    method: Method
    candidates: Tensor
    tried: Tensor
    outcomes: Tensor

    def with_outcomes(self, features: Tensor, outcomes: Tensor) -> Self:
        """Return the state after these rows have been tried, with these real or made-up outcomes."""
        tried = torch.cat([self.tried, features])
        return replace(self, tried=tried, outcomes=torch.cat([self.outcomes, outcomes.float()]))

    def copies_of(self, features: Tensor) -> Tensor:
        """Return an (n,) mask of the candidates whose features equal one of these rows', up to rounding."""
        return are_copies(self.candidates, features)

    def predict(self, queries: Tensor) -> tuple[Tensor, Tensor]:
        """Return the (Q,) means and standard deviations of these rows' outcomes, given the support."""
        inputs, targets = self.tried[None], self.outcomes[None]
        means, spreads = _fit_and_predict(self.method, inputs, targets, queries)
        if spreads is None or not self.method.has_spread:
            spreads = self.spreads(inputs, targets, queries)
        return means[0], spreads[0]

    def spreads(self, inputs: Tensor, targets: Tensor, queries: Tensor) -> Tensor:
        """Return the (B, Q) standard deviations at the queries, given each of B supports of N rows."""
        method = self.method
        if not method.has_spread:
            method, centre, scale = self._fallback_process
            inputs, queries = (inputs.flatten(2) - centre) / scale, (queries.flatten(1) - centre) / scale
        spreads = _fit_and_predict(method, inputs, targets, queries)[1]
        assert spreads is not None
        return spreads

    @cached_property
    def _fallback_process(self) -> tuple[Method, Tensor, float]:
        """An untrained process for a method that has no spreads, and the centre and scale of its inputs."""
        rows = self.candidates.flatten(1)
        problem, centre = Problem(rows.shape[1], outputs=1), rows.median(0).values
        scale = float((rows - centre).square().mean(1).sqrt().quantile(0.75)) or 1.0
        return MetaLearner(nn.Identity(), Process(problem), problem).to(self.method.device), centre, scale


def are_copies(features: Tensor, others: Tensor) -> Tensor:
    """Return an (n,) mask of the rows whose features equal one of the others', up to rounding."""
    rows, others = features.flatten(1).double(), others.flatten(1).double()
    return (torch.cdist(rows, others) <= _ROUNDING * others.norm(dim=1).clamp_min(0.1)).any(1)


def _fit_and_predict(
    method: Method, inputs: Tensor, targets: Tensor, queries: Tensor
) -> tuple[Tensor, Tensor | None]:
    """Fit B supports, and return the (B, Q) means and any standard deviations at the queries, in float64."""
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
