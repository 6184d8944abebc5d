"""A model's errors on held-out tasks, at each size of support."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np
import torch

from taskwise.config.schema import ValidationConfig
from taskwise.data.pool import Pool
from taskwise.data.splits import Split
from taskwise.episodes import Episodes
from taskwise.evaluation.episodes import Scorer, stream
from taskwise.fitting.blends import Weights, blended
from taskwise.fitting.preparing import Prepared
from taskwise.learners.base import ABSENT
from taskwise.models.trained import Trained
from taskwise.training.meta_training import thin
from taskwise.training.timing import Budget
from taskwise.uncertainty.calibration import Calibration, Errors, Size
from taskwise.uncertainty.novelty import class_centres, strangeness

SHOTS, WAYS = (0, 1, 2, 3, 5, 10, 20), (2, 5, 10, 20)
_LEAST_SHARE = 1 / 5  # of the calibration episodes, which are scored however late it is


@dataclass(frozen=True)
class CrossValidation:
    """What the folds showed.

    Attributes:
        folds: Each fold's blend, in the shares that the *other* folds' tasks call for, and calibrated on
            those tasks' errors. A fold's own tasks can so be scored without having had a say.
        errors: Each fold's errors under the shares of the run's own model.
    """

    folds: list[Trained]
    errors: list[dict[Size, Errors]]

    @classmethod
    def of(
        cls, splits: list[Prepared], models: list[dict[str, Trained]], by_fold: list[Weights], final: Weights
    ) -> Self:
        """Measure the folds' errors.

        Args:
            splits: The folds.
            models: Each fold's model of each candidate.
            by_fold: For each fold, the shares that the others call for.
            final: The shares that all of them call for.
        """

        @cache
        def errors(weights: tuple[tuple[str, float], ...], number: int) -> dict[Size, Errors]:
            return held_out_errors(blended(models[number], dict(weights)), splits[number])

        numbers, folds = range(len(splits)), []
        for number, weights in enumerate(by_fold):
            blend, split = blended(models[number], weights), splits[number].split
            others = [errors(tuple(weights.items()), other) for other in numbers if other != number]
            folds.append(replace(calibrated(blend, others), split=Split(split.train, [], split.val)))
        return cls(folds, [errors(tuple(final.items()), number) for number in numbers])


def calibrated(trained: Trained, errors: list[dict[Size, Errors]]) -> Trained:
    """The model, calibrated on the errors of one or more splits."""
    return replace(trained, calibration=Calibration.of(errors, by_class=bool(trained.targets.classes)))


def held_out_errors(trained: Trained, prepared: Prepared, budget: Budget | None = None) -> dict[Size, Errors]:
    """The errors on the split's validation part, for each size of task that it can fill.

    If a `budget` runs out, each size makes do with fewer episodes.
    """
    shape, errors = trained.config.validation, {}
    if prepared.pools.val is None or not shape.calibration_episodes:
        return {}
    scorer = Scorer.of_run(trained, thin(prepared.pools.val))
    sizes = _sizes(scorer, shape)
    for done, (shots, ways) in enumerate(sizes):
        sized = shape.model_copy(update={"shots": shots, "ways": max(ways, 2), "fewest_shots": None})
        source = stream(scorer.pool, sized, trained.config.seed, "calibration")
        count = math.ceil(shape.calibration_episodes * min(1, 5 / ways))
        batches = scorer.batches(source, count)
        if budget:
            batches = _in_time(batches, budget.closing_time(len(sizes) - done), _LEAST_SHARE * count)
        parts = [_errors(scorer, episodes, ways, trained.targets.scale) for episodes in batches]
        errors[shots, ways] = Errors.joined(parts)
    return errors


def _in_time(batches: Iterator[Episodes], until: float, fewest: float) -> Iterator[Episodes]:
    """The batches, until it is too late and they have held the `fewest` episodes that will do."""
    for episodes in batches:
        yield episodes
        fewest -= len(episodes.query.mask)
        if fewest <= 0 and time.monotonic() > until:
            return


def _errors(scorer: Scorer, episodes: Episodes, ways: int, scale: float) -> Errors:
    features = scorer.features(episodes)
    prediction, query = scorer.distribution(features), features.query
    if query.classes is None:
        distances, ahead = torch.zeros_like(query.targets), scorer.steps_ahead(episodes)
        return Errors.of(prediction, query.targets, distances, scale, ahead)[query.mask]
    logits = torch.nn.functional.pad(prediction.mean, (0, ways - query.outputs), value=ABSENT)
    distances = strangeness(class_centres(features.support), query.inputs)
    return Errors.of(replace(prediction, mean=logits), query.targets, distances)[query.mask]


def _sizes(scorer: Scorer, shape: ValidationConfig) -> list[Size]:
    pool, outputs = scorer.pool, scorer.meta.problem.outputs
    if not isinstance(pool, Pool):
        return [(shots, 1) for shots in SHOTS]
    sizes = [len(rows) for rows in pool.members.values()]
    shots = [n for n in SHOTS if n < max(np.median(sizes), 2)]
    if outputs is not None:
        return [(n, outputs) for n in shots]
    # A network that is fitted to each task is too slow for the whole grid, and may have a fixed head.
    grid = WAYS if scorer.meta.learner.shares_encoder else (shape.ways,)
    ways = sorted({min(n, len(sizes)) for n in grid})
    return [(n, k) for n in shots for k in ways if n and (n == 1 or n * k <= 200)]
