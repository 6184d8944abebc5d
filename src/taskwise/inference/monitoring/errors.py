"""Comparing a model's errors on labelled rows with those that its own distributions promised."""

from collections.abc import Iterator

import numpy as np
import torch

from taskwise.compute.randomness import generator
from taskwise.inference.evaluating import region_measures
from taskwise.inference.monitoring.checks import Check, Remedy
from taskwise.inference.monitoring.shifts import Placed, Shift
from taskwise.inference.scored import Scored
from taskwise.likelihoods.distribution import LEVEL, ClassDistribution, NumberDistribution
from taskwise.uncertainty.correlation import ASSUMED
from taskwise.uncertainty.variation import Variation

_FURTHEST = 5.0  # the largest normal score
_USUAL_SIZE, _SIZE_VARIANCE = (2 / np.pi) ** 0.5, 1 - 2 / np.pi  # of a standard normal's absolute value
_BIAS, _SIZE, _SHARE = 0.2, 0.25, 0.05  # the tolerances: of the scores' mean and size, and of any share
_NOISIER = 2.0  # more examples cannot help if the scores' variance within tasks is this large
_MOST_CLASSES = 20  # each of so many shared classes has its share tested


def error_checks(scored: Scored) -> Iterator[Check]:
    """Yield the tests of a calibrated model, which are not yet corrected for their number."""
    answer = scored.answers.distribution
    if isinstance(answer, NumberDistribution):
        yield from _of_numbers(scored, answer)
    else:
        yield from _of_classes(scored, answer)


def _of_numbers(scored: Scored, answer: NumberDistribution) -> Iterator[Check]:
    """Each truth's place in its distribution gives a score, which is standard normal if the promise holds."""
    (tasks, names), target, truths = scored.tasks(), scored.target, scored.data.labels.astype(float)
    below, through = (answer.cdf(torch.from_numpy(end)) for end in (np.nextafter(truths, -np.inf), truths))
    places = below.lerp(through, torch.from_numpy(generator(0, "ties").random(len(truths))))
    scores = torch.special.ndtri(places).clamp(-_FURTHEST, _FURTHEST).numpy()
    usual, placed = _variation_of_scores(scored, answer), Placed(tasks, scored.rows.times)
    remedy: Remedy = "fit" if Variation.of(scores, tasks).noise > _NOISIER else "update"

    errors, shift = truths - answer.mean.numpy(), Shift.of(usual, scores, placed)
    side = "higher" if shift.size > 0 else "lower"
    text = f"{target!r} is {side} than predicted, with a mean error of {errors.mean():+.3g}"
    bias = Check(target, "bias", errors.mean(), 0.0, text, "bias")
    yield bias.tested(shift, _BIAS, 2, names)
    if len(names) > 1:
        text = f"{target!r} is far from its predictions in some tasks"
        yield bias.of_single_tasks(shift, np.ones(len(names), bool), names, text)

    grid = (np.arange(100) + 0.5) / 100
    variances = sum((answer.quantile(p) - answer.mean).square() for p in grid.tolist()) / len(grid)
    rmse, promised = float(np.mean(errors**2) ** 0.5), float(np.mean(np.asarray(variances)) ** 0.5)
    text = f"The RMSE of {target!r} is {rmse:.4g}, where {promised:.4g} was promised"
    shift = Shift.of(_scaled(usual, _USUAL_SIZE, _SIZE_VARIANCE), np.abs(scores), placed)
    if rmse > 1.5 * promised and shift.size < _SIZE:
        text += ", owing to a few rows"
    if answer.likelihood.is_comparable:  # among trials, one that diverges would decide both figures
        yield Check(target, "rmse", rmse, promised, text, "errors", remedy).tested(shift, _SIZE, 1, names)
    yield _coverage(scored, usual, "intervals", remedy)


def _of_classes(scored: Scored, answer: ClassDistribution) -> Iterator[Check]:
    """The probabilities are the promise. A task's own error is about that of a mean of its examples."""
    (tasks, names), target, likelihood = scored.tasks(), scored.target, scored.answerer.trained.likelihood
    shots = float(scored.answerer.adapted.tensors["shots"][scored.routes].median())
    share = 1 / (2 + (shots if likelihood.is_shared else shots * likelihood.ways))
    usual = Variation(task=share, noise=1 - share, error=0.01 * likelihood.is_shared)
    placed, chances = Placed(tasks), answer.mean.numpy()

    def surprise(happened: np.ndarray, chance: np.ndarray) -> Shift:
        halfway = (happened.mean() + chance.mean()) / 2
        return Shift.of(_scaled(usual, 0, halfway * (1 - halfway)), happened - chance, placed)

    is_right, confidence = chances.argmax(1) == scored.codes, chances.max(1)
    text = f"The accuracy is {is_right.mean():.1%}, where {confidence.mean():.1%} was promised"
    accuracy = Check(target, "accuracy", is_right.mean(), confidence.mean(), text, "errors")
    yield accuracy.tested(surprise(~is_right, 1 - confidence), _SHARE, 1, names)
    yield _coverage(scored, usual, "sets", "update")
    for code, label in enumerate(likelihood.labels()[:_MOST_CLASSES] if likelihood.is_shared else ()):
        happened, chance = scored.codes == code, chances[:, code]
        observed, expected = happened.mean(), chance.mean()
        text = f"{observed:.0%} of {target!r} is {str(label)!r}, where {expected:.0%} was expected"
        check = Check(target, f"={label}", observed, expected, text, "classes")
        yield check.tested(surprise(happened, chance), _SHARE, 1, names)
    if (is_new := scored.codes < 0).any():
        remedy: Remedy = "fit" if likelihood.is_shared else "update"
        text = f"{is_new.mean():.0%} of the examples are of classes that the model lacks"
        check = Check(target, "new classes", is_new.mean(), 0.0, text, "classes", remedy)
        yield check.tested(surprise(is_new, np.zeros(len(is_new))), 0.0, 1, names)


def _coverage(scored: Scored, usual: Variation, regions: str, remedy: Remedy) -> Check:
    (tasks, names), covered = scored.tasks(), region_measures(scored)["coverage"]
    halfway = (covered.mean() + LEVEL) / 2
    usual = _scaled(usual, 1 - LEVEL, halfway * (1 - halfway))
    text = f"The {LEVEL:.0%} {regions} of {scored.target!r} hold {covered.mean():.0%} of the truths"
    check = Check(scored.target, "coverage", covered.mean(), LEVEL, text, "errors", remedy)
    return check.tested(Shift.of(usual, ~covered, Placed(tasks, scored.rows.times)), _SHARE, 1, names)


def _variation_of_scores(scored: Scored, answer: NumberDistribution) -> Variation:
    """Calibration has measured how the scores go together, unless it is rough or of an older run."""
    calibration = scored.answerer.trained.calibration
    assert calibration is not None
    shares = calibration.scales[int(answer.doubt.sizes.median())].correlation or ASSUMED
    own = max(1 - shares.task - shares.near - shares.time - shares.common, 0.1)
    return Variation(
        task=shares.task, stretch=shares.near, moment=shares.time, noise=own, error=shares.common
    )


def _scaled(usual: Variation, mean: float, variance: float) -> Variation:
    """Take the same shares of another variance."""
    parts = usual.model_dump(exclude={"mean", "trend"})
    return Variation(mean=mean, **{name: part * variance for name, part in parts.items()})
