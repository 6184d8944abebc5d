"""What `fit` found, and its stored form."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from torch import Tensor

from taskwise.candidates.restoring import Loading
from taskwise.models.trained import Trained
from taskwise.storage.folders import prefixed
from taskwise.training import Outcome


@dataclass(frozen=True)
class EpisodicRecord:
    """The result of meta-training on episodes.

    Attributes:
        trained: The run's own model.
        outcome: How its training went.
        losses: Each candidate's loss on the held-out tasks.
        folds: After cross-validation, the models that `evaluate` scores.
    """

    trained: Trained
    outcome: Outcome
    losses: dict[str, float] = field(default_factory=dict)
    folds: list[Trained] = field(default_factory=list)

    @property
    def tested(self) -> list[Trained]:
        """The models that have test tasks of their own."""
        return self.folds or [self.trained]

    def manifest(self) -> dict[str, Any]:
        """Return the entries of `run.json` that only this kind of run has."""
        return {"candidates": self.losses, "folds": [fold.manifest() for fold in self.folds]}

    def tensors(self) -> dict[str, Tensor]:
        """Return the tensors to store beside those of the run's own model."""
        tensors = prefixed("format", self.trained.format.tensors())  # which the folds share
        for number, fold in enumerate(self.folds):
            tensors |= prefixed(f"fold{number}", fold.method.state_dict())
        return tensors

    @classmethod
    def restored(cls, manifest: Mapping[str, Any], tensors: Mapping[str, Tensor], loading: Loading) -> Self:
        """Rebuild the record in a run's folder."""
        trained = loading.restore(manifest, tensors, "meta")
        folds = [loading.restore(fold, tensors, f"fold{n}") for n, fold in enumerate(manifest["folds"])]
        return cls(trained, Outcome(**manifest["outcome"]), manifest["candidates"], folds)
