"""The results of domain training, and how they are stored in a run's folder."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from pydantic import BaseModel
from torch import Tensor

from taskwise.domains.config import DomainConfig
from taskwise.errors import listing
from taskwise.evaluation import Evaluation
from taskwise.evaluation.result import BaselineScore
from taskwise.evaluation.tally import OURS
from taskwise.likelihoods.base import Label
from taskwise.models.trained import Trained
from taskwise.storage.folders import prefixed, under
from taskwise.training import Outcome
from taskwise.uncertainty.calibration import Calibration


class SharedHead(BaseModel, frozen=True):
    """The class labels of the head that all domains share, and its calibration on the source domains."""

    classes: list[Label]
    calibration: Calibration | None


class DomainFindings(BaseModel, frozen=True):
    """A domain run's settings and results.

    Attributes:
        config: All of the run's settings.
        steps: The total number of steps over all phases.
        validation_accuracy: The mean accuracy on the sources' validation splits.
        targets: Each target's `Evaluation.to_dict()`, with its accuracy at a few shots under `few_shot`.
        discrepancy: Each pair of domains, with its `theory.measures.discrepancy`.
        bound: Shu's bound of section 7.1, or None if it is infinite.
        head: The shared head, or None if each domain has its own.
    """

    config: DomainConfig
    steps: int
    validation_accuracy: float
    targets: dict[str, dict[str, Any]]
    discrepancy: list[tuple[str, str, float]]
    bound: float | None
    head: SharedHead | None = None


@dataclass(frozen=True)
class DomainRecord:
    """Everything that a domain run holds: the trained model, its history and its scores.

    Attributes:
        trained: The trained encoder with the prototype learner, which `adapt` uses for new classes.
        outcome: The training history.
        findings: The settings and the scores.
        right: Whether each scored target example was classified correctly, for paired comparisons of runs.
        head: The shared head as the tensors of an adapted model. It is empty if there is no shared head.
    """

    trained: Trained
    outcome: Outcome
    findings: DomainFindings
    right: Tensor
    head: dict[str, Tensor]

    def evaluation(self) -> Evaluation:
        """Return the score on the targets that was measured after training. Several targets are pooled."""
        targets, right = self.findings.targets, self.right.cpu().numpy()
        domains = np.repeat(list(targets), [score["episodes"] for score in targets.values()])
        pooled = Evaluation.of_examples(
            {OURS: right}, domains, f"{len(right):,} examples of {listing(targets)}"
        )
        if len(targets) > 1:
            return pooled
        (stored,) = targets.values()
        baselines = {name: BaselineScore(**score) for name, score in stored["baselines"].items()}
        return replace(
            pooled,
            baselines=baselines,
            setting=stored["setting"],
            verdict=stored["verdict"],
            by_unit=stored["by_unit"],
        )

    def manifest(self) -> dict[str, Any]:
        """Return the entries of `run.json` that only a domain run has."""
        return {"domains": self.findings.model_dump()}

    def tensors(self) -> dict[str, Tensor]:
        """Return the tensors to store beside those of the metalearner."""
        return {"head.right": self.right} | prefixed("head.tasks", self.head)

    @classmethod
    def restored(cls, manifest: Mapping[str, Any], tensors: Mapping[str, Tensor], trained: Trained) -> Self:
        """Rebuild the record from the manifest and the tensors of a run's folder."""
        return cls(
            trained=trained,
            outcome=Outcome(**manifest["outcome"]),
            findings=DomainFindings.model_validate(manifest["domains"]),
            right=tensors["head.right"],
            head=under("head.tasks", tensors),
        )
