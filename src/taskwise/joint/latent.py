"""A target's errors on the scale where they are nearest to normal, which is where the coupling works."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from taskwise.data.collection import Collection
from taskwise.errors import quietly
from taskwise.inference.adapting import adapt_support
from taskwise.inference.answering import Answerer
from taskwise.inference.support import Support
from taskwise.likelihoods.distribution import NumberDistribution
from taskwise.likelihoods.domain import log_normal, skewed, unskewed
from taskwise.models.trained import Trained

_FURTHEST, _AT_A_BOUND = 4.0, 2.5  # the largest skewed score, and that of a value such as an amount of 0


def scores(answer: NumberDistribution, values: Tensor) -> Tensor:
    """Say how many standard deviations each value lies above its query's centre, once the skew is undone."""
    likelihood, domain = answer.likelihood, answer.likelihood.domain
    errors = ((values - likelihood.mean) / likelihood.scale - answer.centre) / answer.unit
    if answer.skew is None:
        return errors
    straight = unskewed(errors, answer.skew).clamp(-_FURTHEST, _FURTHEST)
    is_inside = (values > domain.lower) & (values < domain.upper)
    # A bound stands for all that lies beyond it, and the skew would take it to be infinitely far.
    return straight.where(is_inside, errors.clamp(-_AT_A_BOUND, _AT_A_BOUND))


def deviations(answer: NumberDistribution) -> Tensor:
    """Return what a score of 1 amounts to for each query.

    That is in the target's units. As far as the target is skewed, it is instead relative to the distance
    from the bounds, as on a log or a logit scale.
    """
    likelihood, unit = answer.likelihood, answer.unit
    if answer.doubt.skews is not None:
        sides = answer.mean - likelihood.domain.lower, likelihood.domain.upper - answer.mean
        slope = sum(1 / (side / likelihood.scale).maximum(unit / 2) for side in sides)
        unit = unit * slope ** answer.doubt.skews[answer.doubt.sizes].clamp(0, 1)
    return unit * likelihood.scale


def moved(answer: NumberDistribution, shift: Tensor, factor: Tensor) -> NumberDistribution:
    """Return the distribution whose scores are `shift` + `factor` × this one's.

    With a skew, that is another shifted log-normal, whose σ is multiplied by the factor.
    """
    if answer.skew is None:
        return replace(answer, centre=answer.centre + shift * answer.unit, unit=factor * answer.unit)
    before, sigma = log_normal(answer.skew)
    mean = skewed(shift + sigma * factor.square() / 2, before)
    after = before.sign() * ((sigma * factor).square().exp() - 1).sqrt()
    unit = answer.unit * (1 + before * mean) * after / before
    return replace(answer, centre=answer.centre + mean * answer.unit, unit=unit, skew=after)


def prior_errors(trained: Trained, data: Collection) -> np.ndarray:
    """Return each example's error under the prior, which is what a task without support predicts.

    It is on the scale of `deviations`. An example that cannot be used gets NaN, as does a score on its
    task's own scale.
    """
    if not trained.likelihood.is_comparable:
        return np.full(len(data), np.nan)
    with quietly():
        rows = replace(trained.preprocessing.encode(data), tasks=np.zeros(len(data), int))
        answer = Answerer(*adapt_support(trained, Support.empty(trained))).answer(rows).distribution
    assert isinstance(answer, NumberDistribution)
    errors = scores(answer, torch.tensor(data.labels.astype(float))) * deviations(answer)
    errors[list(rows.problems)] = torch.nan
    return errors.numpy()
