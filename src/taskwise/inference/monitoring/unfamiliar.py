"""Counting the texts, images or vectors that are unlike the model's examples.

An input is *unfamiliar* if its strangeness passes that of the k-th strangest of the n examples, where k is
about n / 20. If new inputs are like the examples, the number of unfamiliar ones is beta-binomial, which
allows for the limit having been set on so few.
"""

from dataclasses import replace

import numpy as np
import scipy  # loads its slow subpackages only once they are used
import torch

from taskwise.data.rows import Rows
from taskwise.episodes import Examples
from taskwise.inference.answering import Answerer
from taskwise.inference.monitoring.checks import Check
from taskwise.inference.support import features_of
from taskwise.likelihoods.distribution import LEVELS
from taskwise.uncertainty.novelty import held_out_strangeness, strangeness

_USUAL_SHARE, _TOLERANCE = 0.05, 0.03
_FEWEST_EXAMPLES = 6
_CALIBRATED_EXAMPLES = 19  # calibration is of other classes, so it counts as no more examples than this
_MOST_TASKS = 200


def unfamiliar_check(answerer: Answerer, rows: Rows) -> tuple[Check, np.ndarray] | None:
    """Test encoded rows, and give the unfamiliar ones' positions, the strangest first.

    An unreadable input is unfamiliar. The result is None if the model has too little to set a limit by.
    """
    features = features_of(answerer.trained, rows.features)
    measured = _by_support(answerer, features, rows) or _by_calibration(answerer, features, rows)
    if measured is None:
        return None
    usual, new = measured
    new[list(rows.problems)] = np.inf
    if not (count := int((~np.isnan(new)).sum())):
        return None
    rank = max(1, round(_USUAL_SHARE * (len(usual) + 1)))
    strangest = np.argsort(-new, kind="stable")[: int((new > np.sort(usual)[-rank]).sum())]
    untolerated = np.ceil(len(strangest) - _TOLERANCE * count)
    chance = scipy.stats.betabinom.sf(untolerated - 1, count, rank, len(usual) + 1 - rank)
    share, expected, noun = len(strangest) / count, rank / (len(usual) + 1), answerer.trained.format.noun
    text = f"{share:.0%} of the {noun} are unlike the model's examples, where {expected:.0%} was expected"
    return Check(noun, "unfamiliar", share, expected, text, "inputs", "update", float(chance)), strangest


def _by_support(
    answerer: Answerer, features: torch.Tensor, rows: Rows
) -> tuple[np.ndarray, np.ndarray] | None:
    """Measure the examples and the new inputs against the centres of the classes, or else of the tasks."""
    if (support := answerer.adapted.support) is None:
        return None
    tasks = np.asarray(rows.tasks)
    if support.likelihood.is_shared:  # an input of a task without support has nothing to be like
        compared = np.unique(tasks[tasks < len(support.names)])[:_MOST_TASKS]
        support = support.taken(np.flatnonzero(np.isin(support.tasks, compared)))
        groups, is_compared = np.searchsorted(compared, support.tasks), np.isin(tasks, compared)
    else:
        groups, is_compared = support.codes.numpy(), np.ones(len(tasks), bool)
    has_fellow = np.bincount(groups)[groups] > 1
    if has_fellow.sum() < max(_FEWEST_EXAMPLES, len(groups) / 2):
        return None
    examples = Examples.of(support.features[None], torch.from_numpy(groups)[None], ways=int(groups.max()) + 1)
    new = strangeness(examples.class_centres(), features[None])[0].numpy()
    return held_out_strangeness(examples)[0].numpy()[has_fellow], np.where(is_compared, new, np.nan)


def _by_calibration(
    answerer: Answerer, features: torch.Tensor, rows: Rows
) -> tuple[np.ndarray, np.ndarray] | None:
    """With one example of each class, or none stored, the limit is the one that abstaining has."""
    trained = answerer.trained
    if trained.likelihood.is_shared or trained.calibration is None:
        return None
    answers = answerer.answer_features(replace(rows, features=features.numpy()))
    doubt = answers.distribution.doubt
    ranks = np.arange(1, _CALIBRATED_EXAMPLES + 1) / (_CALIBRATED_EXAMPLES + 1)
    return np.interp(ranks, LEVELS, doubt.distances[doubt.sizes[0]]), answers.strangeness.numpy()
