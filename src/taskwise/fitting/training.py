"""Training one configuration on one split."""

import time
from dataclasses import dataclass

import torch
from torch import nn

from taskwise.assembly import assemble
from taskwise.config import Config
from taskwise.fitting.preparing import Prepared
from taskwise.metalearner import MetaLearner
from taskwise.trained import Trained
from taskwise.training import Outcome
from taskwise.training.meta_training import episodic_job, meta_train
from taskwise.training.timing import steps_within
from taskwise.training.workspace import Workspace

FINAL = "run"
"""The name of the training that gives the run's own model. It alone streams its metrics."""


@dataclass(frozen=True)
class Training:
    """A trained metalearner, and how its training went."""

    trained: Trained
    outcome: Outcome


@dataclass(frozen=True)
class Trainer:
    """What all trainings of one `fit` share.

    Attributes:
        space: Where checkpoints are kept.
        device: Where to train.
        network: The user's own encoder, if any.
        deadline: The monotonic time that `--minutes` allows, if any.
    """

    space: Workspace
    device: torch.device
    network: nn.Module | None = None
    deadline: float | None = None

    def train(self, config: Config, prepared: Prepared, name: str) -> Training:
        """Train, or go on from the checkpoint of this name."""
        meta = self._assembled(config, prepared)
        outcome = meta_train(meta, config, prepared.pools, self.space, name)
        return Training(Trained(config, prepared.preprocessing, meta, prepared.split), outcome)

    def timed(self, candidates: dict[str, Config], prepared: Prepared, trainings: int) -> dict[str, Config]:
        """With a deadline, give each candidate the steps that fill its share of the time that many times."""
        if (deadline := self.deadline) is None:
            return candidates

        def steps(config: Config) -> int:
            job = episodic_job(self._assembled(config, prepared), config, prepared.pools, self.space.ranks)
            share = max(deadline - time.monotonic(), 1) / (len(candidates) * trainings)
            return steps_within(job, share, config.validation.checks + 3)  # calibration is worth three

        counts = self.space.decided("steps", lambda: {name: steps(c) for name, c in candidates.items()})
        return {name: config.with_steps(counts[name]) for name, config in candidates.items()}

    def _assembled(self, config: Config, prepared: Prepared) -> MetaLearner:
        inputs, targets = prepared.preprocessing.inputs, prepared.preprocessing.targets
        return assemble(config, inputs.shape, targets.outputs, self.network).to(self.device)
