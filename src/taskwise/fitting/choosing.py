"""Training each candidate, choosing among them on held-out tasks, and calibrating the choice."""

import time
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import nn

from taskwise.assembly import assemble
from taskwise.config import Config
from taskwise.console import progress
from taskwise.data.collection import Collection
from taskwise.data.splits import Split, cross_validation
from taskwise.errors import quietly
from taskwise.evaluation import Calibration
from taskwise.evaluation.episodes import Scorer, stream
from taskwise.fitting.preparing import Prepared
from taskwise.metalearner import MetaLearner
from taskwise.trained import Trained
from taskwise.training import Outcome
from taskwise.training.meta_training import episodic_job, meta_train, thin
from taskwise.training.timing import steps_within
from taskwise.training.workspace import Workspace
from taskwise.uncertainty.calibration import Errors, held_out_errors


@dataclass(frozen=True)
class Selected:
    """All that training found.

    Attributes:
        errors: Each candidate's on held-out tasks.
        folds: After cross-validation, the models that `evaluate` scores.
        domains: After domain training, its settings and results, and `head` its classifier.
    """

    trained: Trained
    outcome: Outcome
    errors: dict[str, float] = field(default_factory=dict)
    folds: list[Trained] = field(default_factory=list)
    domains: dict[str, Any] | None = None
    head: dict[str, torch.Tensor] = field(default_factory=dict)


@dataclass(frozen=True)
class Trainer:
    """`network` is the user's own encoder, and `deadline` the monotonic time that `--minutes` allows."""

    space: Workspace
    device: torch.device
    network: nn.Module | None = None
    deadline: float | None = None

    def held_out(self, candidates: dict[str, Config], prepared: Prepared) -> Selected:
        """Train on the training part, and choose and calibrate on the validation part."""
        trained = {}
        for number, (name, config) in enumerate(self._timed(candidates, prepared, 1).items()):
            trained[name] = self._train(
                config, prepared, f"candidate{number}" if len(candidates) > 1 else "run"
            )
        errors = {name: outcome.lowest[0] for name, (_, outcome) in trained.items()}
        trained, outcome = trained[min(errors, key=errors.__getitem__)]
        if prepared.pools.val is not None:
            trained = replace(trained, calibration=Calibration.of([_errors(trained, prepared)]))
        return Selected(trained, outcome, errors if len(errors) > 1 else {})

    def cross_validated(self, candidates: dict[str, Config], data: Collection) -> Selected:
        """Choose and calibrate out of fold, then train on every task.

        Each fold keeps the candidate, and the calibration, that the *other* folds' tasks call for, so its
        own tasks can be scored without having had a say in either.
        """
        first = next(iter(candidates.values()))
        splits = cross_validation(data, first.data.folds, first.seed)
        whole = Prepared.of(data, Split(list(data.units), [], []), first.data)
        with quietly():
            parts = [Prepared.of(data, Split(split.train, split.test, []), first.data) for split in splits]
        parts = [part for part in parts if part.pools.val is not None]
        candidates = self._timed(candidates, whole, len(parts) + 1)
        names, models, sums = list(candidates), {}, np.zeros((len(candidates), len(parts)))
        with progress("Cross-validating", sums.size) as advance:
            for which, fold in np.ndindex(sums.shape):
                part = parts[fold]
                unseen = replace(part, pools=replace(part.pools, val=None))
                models[which, fold] = self._train(candidates[names[which]], unseen, f"fold{fold}-{which}")[0]
                sums[which, fold] = _error(models[which, fold], part) * len(part.split.val)
                advance()
        sums = np.nan_to_num(sums, nan=1e30)
        best, picks = int(sums.sum(1).argmin()), (sums.sum(1, keepdims=True) - sums).argmin(0)
        found = {w: [_errors(models[w, f], part) for f, part in enumerate(parts)] for w in {best, *picks}}
        folds = [
            replace(
                models[which, fold],
                split=Split(parts[fold].split.train, [], parts[fold].split.val),
                calibration=Calibration.of(found[which][:fold] + found[which][fold + 1 :]),
            )
            for fold, which in enumerate(picks)
        ]
        trained, outcome = self._train(candidates[names[best]], whole, "run")
        errors = dict(zip(names, (sums.sum(1) / len(data.units)).tolist(), strict=True))
        return Selected(replace(trained, calibration=Calibration.of(found[best])), outcome, errors, folds)

    def _assembled(self, config: Config, prepared: Prepared) -> MetaLearner:
        inputs, targets = prepared.preprocessing.inputs, prepared.preprocessing.targets
        return assemble(config, inputs.shape, targets.outputs, self.network).to(self.device)

    def _train(self, config: Config, prepared: Prepared, name: str) -> tuple[Trained, Outcome]:
        meta = self._assembled(config, prepared)
        outcome = meta_train(meta, config, prepared.pools, self.space, name)
        return Trained(config, prepared.preprocessing, meta, prepared.split), outcome

    def _timed(self, candidates: dict[str, Config], prepared: Prepared, trainings: int) -> dict[str, Config]:
        """With a deadline, each candidate gets the steps that fill its share of the time."""
        if (deadline := self.deadline) is None:
            return candidates

        def steps(config: Config) -> int:
            job = episodic_job(self._assembled(config, prepared), config, prepared.pools, self.space.ranks)
            share = max(deadline - time.monotonic(), 1) / (len(candidates) * trainings)
            return steps_within(job, share, config.validation.checks + 3)  # calibration is worth three

        counts = self.space.decided("steps", lambda: {name: steps(own) for name, own in candidates.items()})
        return {name: config.with_steps(counts[name]) for name, config in candidates.items()}


def _scorer(trained: Trained, prepared: Prepared) -> Scorer:
    assert prepared.pools.val is not None
    return Scorer.of(trained.meta, thin(prepared.pools.val))


def _error(trained: Trained, prepared: Prepared) -> float:
    scorer, config = _scorer(trained, prepared), trained.config
    source = stream(scorer.pool, config.validation, config.seed, "validation")
    return (
        float(scorer.error(source, config.validation.episodes)[0]) * prepared.preprocessing.targets.scale**2
    )


def _errors(trained: Trained, prepared: Prepared) -> dict[tuple[int, int], Errors]:
    config, scale = trained.config, prepared.preprocessing.targets.scale
    return held_out_errors(_scorer(trained, prepared), config.validation, config.seed, scale)
