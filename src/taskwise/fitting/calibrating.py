"""The fifth stage of `fit`: measuring how far off the chosen model is on held-out tasks."""

import math
from dataclasses import replace
from functools import cache, partial

import numpy as np
import torch

from taskwise.config.schema import ValidationConfig
from taskwise.data.pool import Pool
from taskwise.data.splits import Split
from taskwise.episodes import Episodes
from taskwise.evaluation.episodes import Scorer, stream
from taskwise.fitting.blends import blended
from taskwise.fitting.choosing import Choice
from taskwise.fitting.preparing import Preparation, Prepared
from taskwise.fitting.record import EpisodicRecord
from taskwise.fitting.training import Training
from taskwise.learners.base import ABSENT
from taskwise.trained import Trained
from taskwise.training.meta_training import thin
from taskwise.uncertainty.calibration import Calibration, Errors, Size
from taskwise.uncertainty.novelty import class_centres, strangeness

SHOTS, WAYS = (0, 1, 2, 3, 5, 10, 20), (2, 5, 10, 20)


def calibrate(training: Training, choice: Choice, preparation: Preparation) -> EpisodicRecord:
    """Calibrate the final model, and each fold's model on the other folds' errors alone."""
    calibrated = partial(Calibration.of, by_class=bool(training.trained.targets.classes))
    if not preparation.folds:
        calibration = calibrated([held_out_errors(training.trained, preparation.final)])
        trained = replace(training.trained, calibration=calibration)
        return EpisodicRecord(trained, training.outcome, choice.losses)

    @cache
    def errors(weights: tuple[tuple[str, float], ...], number: int) -> dict[Size, Errors]:
        return held_out_errors(blended(choice.fold_models[number], dict(weights)), preparation.folds[number])

    numbers = range(len(preparation.folds))
    folds = [
        replace(
            blended(choice.fold_models[number], weights),
            split=Split(fold.split.train, [], fold.split.val),
            calibration=calibrated([errors(tuple(weights.items()), n) for n in numbers if n != number]),
        )
        for number, (weights, fold) in enumerate(zip(choice.fold_weights, preparation.folds, strict=True))
    ]
    calibration = calibrated([errors(tuple(choice.weights.items()), number) for number in numbers])
    trained = replace(training.trained, calibration=calibration)
    return EpisodicRecord(trained, training.outcome, choice.losses, folds)


def held_out_errors(trained: Trained, prepared: Prepared) -> dict[Size, Errors]:
    """The errors on the split's validation part, for each size of task that it can fill."""
    shape, errors = trained.config.validation, {}
    if prepared.pools.val is None or not shape.calibration_episodes:
        return {}
    scorer = Scorer.of(trained.meta, thin(prepared.pools.val))
    for shots, ways in _sizes(scorer, shape):
        sized = shape.model_copy(update={"shots": shots, "ways": max(ways, 2), "fewest_shots": None})
        source = stream(scorer.pool, sized, trained.config.seed, "calibration")
        batches = scorer.batches(source, math.ceil(shape.calibration_episodes * min(1, 5 / ways)))
        parts = [_errors(scorer, episodes, ways, trained.targets.scale) for episodes in batches]
        errors[shots, ways] = Errors.joined(parts)
    return errors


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
