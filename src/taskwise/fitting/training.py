"""Training one configuration on one split."""

from dataclasses import dataclass

import torch
from torch import nn

from taskwise.candidates import candidate_of
from taskwise.config import Config
from taskwise.fitting.preparing import Prepared
from taskwise.models.trained import Trained
from taskwise.training import Outcome
from taskwise.training.meta_training import Slot
from taskwise.training.timing import Allowance, Budget
from taskwise.training.workspace import Workspace

FINAL = "run"
"""The name of the training that gives the run's own model. It alone streams its metrics."""

_CALIBRATION = 2  # calibrating takes about as long as this many validation checks


@dataclass(frozen=True)
class Training:
    """A fitted candidate, and how its training went."""

    trained: Trained
    outcome: Outcome


@dataclass(frozen=True)
class Trainer:
    """What all trainings of one `fit` share.

    Attributes:
        space: Where checkpoints are kept.
        device: Where to train.
        network: The user's own encoder, if any.
        budget: The time that `--minutes` allows, if it was given.
    """

    space: Workspace
    device: torch.device
    network: nn.Module | None = None
    budget: Budget | None = None

    def train(self, config: Config, prepared: Prepared, name: str, to_come: int = 1) -> Training:
        """Train, or go on from the checkpoint of this name.

        Args:
            config: What to train.
            prepared: What to train it on.
            name: The name of its checkpoint.
            to_come: How many trainings must share the time that is left, with this one.
        """
        candidate = candidate_of(config)
        method = candidate.build(config, prepared.preprocessing, self.network, load=True).to(self.device)
        afterwards = _CALIBRATION if to_come == 1 and config.validation.calibration_episodes else 0
        allowance = Allowance(self.budget, 1 / to_come, afterwards) if self.budget else None
        outcome = candidate.learn(method, config, prepared.pools, Slot(self.space, name, allowance))
        config = config.with_steps(outcome.step) if allowance else config
        return Training(
            Trained(config, prepared.preprocessing, prepared.pools.scenario, method.eval(), prepared.split),
            outcome,
        )
