"""The candidate `experts`, for series."""

import time
from dataclasses import replace
from typing import final

import numpy as np
import torch
from torch import nn

from taskwise.candidates.base import Candidate, Decisions
from taskwise.compute.console import note
from taskwise.config import Config, Settings
from taskwise.data.pool import Pool
from taskwise.data.preprocessing import Preprocessing
from taskwise.episodes import Examples
from taskwise.likelihoods.number import Numeric
from taskwise.models.experts import Experts
from taskwise.models.method import Method
from taskwise.scenarios import Series
from taskwise.series.history import Seasons
from taskwise.series.policy import Policy
from taskwise.series.tuning import tune
from taskwise.training import Outcome
from taskwise.training.meta_training import Pools, Slot

_MOST_STUDIED = 200_000  # steps of all series together


@final
class WeightedExperts(Candidate):
    """Levels, trends and seasons, weighted for each series by a policy that comes meta-trained."""

    gives_quantiles = True

    @classmethod
    def suits(cls, decisions: Decisions) -> bool:
        return decisions.scenario is Series

    @classmethod
    def settings(cls, decisions: Decisions) -> Settings:
        parts = {"encoder.name": "identity", "learner.name": "experts"}
        return parts | {"data.problem": "regression", "training.steps": 20, "training.rate": 1e-3}

    @classmethod
    def build(
        cls, config: Config, preprocessing: Preprocessing, network: nn.Module | None, load: bool
    ) -> Experts:
        assert isinstance(preprocessing.targets, Numeric) and config.data.seasons is not None
        with torch.random.fork_rng([]):
            policy = Policy.starting() if load else Policy()
        return Experts(policy, Seasons(*config.data.seasons), preprocessing.targets)

    @classmethod
    def learn(cls, method: Method, config: Config, pools: Pools, slot: Slot) -> Outcome:
        assert (
            isinstance(method, Experts)
            and isinstance(pools.scenario, Series)
            and isinstance(pools.train, Pool)
        )
        started, training = time.monotonic(), config.training
        panel = method.history(_sampled(pools.train, pools.scenario).to(method.device))
        method.study(panel)
        kept = tune(method.policy, panel, method.seasons, pools.scenario.steps, training.steps, training.rate)
        if not kept and slot.name == "run":
            note(
                "The forecaster keeps its built-in weights, as tuning them on these series did not clearly "
                "help."
            )
        steps, seconds = training.steps if kept else 0, time.monotonic() - started
        return Outcome([steps], [float("inf")], [0], step=steps, seconds=seconds)


def _sampled(pool: Pool, scenario: Series) -> Examples:
    """Return the latest rows of evenly spaced series, as many as are worth studying."""
    times, targets, memory = pool.rows.times, pool.rows.targets, scenario.seasons.memory
    assert times is not None and targets is not None
    stride = 1 + int(pool.sizes.clip(100, memory).sum()) // _MOST_STUDIED
    members = [rows[np.argsort(-times[rows])[:memory]] for rows in list(pool.members.values())[::stride]]
    rows = nn.utils.rnn.pad_sequence(list(map(torch.from_numpy, members)), batch_first=True, padding_value=-1)
    examples = Examples.of(rows, torch.from_numpy(targets)[rows], rows >= 0)
    return replace(examples, times=scenario.clock(times[rows.numpy()]))
