"""The fifth stage of `fit`: measuring a model's errors on held-out tasks, at each size of support."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Self

import torch

from taskwise.data.pool import Pool
from taskwise.data.splits import Split
from taskwise.episodes import Episodes
from taskwise.evaluation.episodes import Scorer
from taskwise.fitting.blending import Weights, blended
from taskwise.fitting.preparing import Prepared
from taskwise.likelihoods import Likelihood
from taskwise.likelihoods.losses import ABSENT
from taskwise.likelihoods.number import Numeric
from taskwise.models.blend import Weight
from taskwise.models.trained import Trained
from taskwise.scenarios.base import Size
from taskwise.training.meta_training import thin
from taskwise.training.timing import Budget
from taskwise.uncertainty.calibration import Calibration, Errors
from taskwise.uncertainty.novelty import strangeness
from taskwise.uncertainty.profile import Profile

_WAYS = (2, 5, 10, 20)
_LEAST_SHARE = 1 / 5  # of the calibration episodes, which are scored however late it is


@dataclass(frozen=True)
class CrossValidation:
    """What the folds showed.

    Attributes:
        folds: Each fold's blend, in the shares that the *other* folds' tasks call for, and calibrated on
            those tasks' errors. A fold's own tasks can so be scored without having had a say.
        calibration: The run's own model's, from all the folds' errors under its shares.
    """

    folds: list[Trained] = field(default_factory=list)
    calibration: Calibration | None = None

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
        def errors(weights: tuple[tuple[str, Weight], ...], number: int) -> dict[Size, Errors]:
            return held_out_errors(blended(models[number], dict(weights)), splits[number])

        numbers, folds = range(len(splits)), []
        for number, weights in enumerate(by_fold):
            others = [errors(tuple(weights.items()), other) for other in numbers if other != number]
            folds.append(for_testing(calibrated(blended(models[number], weights), others), splits[number]))
        whole = calibrated(folds[-1], [errors(tuple(final.items()), number) for number in numbers])
        return cls(folds, whole.calibration)


def for_testing(trained: Trained, fold: Prepared) -> Trained:
    """Return a fold's model with the fold's validation part as its test part."""
    return replace(trained, split=Split(fold.split.train, [], fold.split.val))


def calibrate(
    trained: Trained, validation: CrossValidation, final: Prepared, budget: Budget | None
) -> Trained:
    """Calibrate a run's own model on its folds' errors, or else its validation part, and add its profile."""
    if isinstance(final.pools.train, Pool):
        trained = replace(trained, profile=Profile.of(final.pools.train))
    if validation.calibration is not None:
        return replace(trained, calibration=validation.calibration)
    return calibrated(trained, [held_out_errors(trained, final, budget)])


def calibrated(trained: Trained, errors: list[dict[Size, Errors]]) -> Trained:
    """Calibrate the model on the errors of one or more splits."""
    likelihood = trained.likelihood
    domain = likelihood.domain if isinstance(likelihood, Numeric) else None
    return replace(
        trained, calibration=Calibration.of(errors, by_class=bool(likelihood.classes), domain=domain)
    )


def held_out_errors(trained: Trained, prepared: Prepared, budget: Budget | None = None) -> dict[Size, Errors]:
    """Measure the errors on the split's validation part, for each size of task that it can fill.

    If a `budget` runs out, each size makes do with fewer episodes.
    """
    shape, errors = trained.config.validation, {}
    if prepared.pools.val is None or not shape.calibration_episodes:
        return {}
    scorer = Scorer.of_run(trained, thin(prepared.pools.val))
    # A network that is fitted to each task is too slow for the whole grid, and may have a fixed head.
    sizes = scorer.scenario.calibrated_sizes(
        scorer.pool, _WAYS if scorer.method.shares_encoder else (shape.ways,)
    )
    for done, (shots, ways) in enumerate(sizes):
        sized = shape.model_copy(update={"shots": shots, "ways": max(ways, 2), "fewest_shots": None})
        source = scorer.episodes(sized, trained.config.seed, "calibration")
        count = math.ceil(shape.calibration_episodes * min(1, 5 / ways))
        batches = scorer.batches(source, count)
        if budget:
            batches = _in_time(batches, budget.closing_time(len(sizes) - done), _LEAST_SHARE * count)
        parts = [_errors(scorer, episodes, ways, trained.likelihood) for episodes in batches]
        errors[shots, ways] = Errors.joined(parts)
    return errors


def _in_time(batches: Iterator[Episodes], until: float, fewest: float) -> Iterator[Episodes]:
    """Yield the batches, until it is too late and they have held the `fewest` episodes that will do."""
    for episodes in batches:
        yield episodes
        fewest -= len(episodes.query.mask)
        if fewest <= 0 and time.monotonic() > until:
            return


def _errors(scorer: Scorer, episodes: Episodes, ways: int, likelihood: Likelihood) -> Errors:
    features = scorer.features(episodes)
    prediction, query = scorer.prediction(features), features.query
    if isinstance(likelihood, Numeric):
        distances, ahead = torch.zeros_like(query.targets), scorer.steps_ahead(episodes)
        errors = Errors.of(prediction, query.targets, distances, likelihood.scale, ahead)
        keys, times = query.keys[:, None], scorer.pool.rows.times if isinstance(scorer.pool, Pool) else None
        return replace(
            errors,
            outputs=errors.outputs.double() + likelihood.mean,
            targets=errors.targets.double() + likelihood.mean,
            weights=query.counts.cpu().double(),
            episodes=keys.expand_as(query.mask),
            tasks=(keys if episodes.units is None else episodes.units[:, :1]).expand_as(query.mask),
            times=errors.times if times is None else torch.from_numpy(times)[episodes.query.inputs],
        )[query.mask]
    logits = torch.nn.functional.pad(prediction.mean, (0, ways - query.outputs), value=ABSENT)
    distances = strangeness(features.support.class_centres(), query.inputs)
    return Errors.of(replace(prediction, mean=logits), query.targets, distances)[query.mask]
