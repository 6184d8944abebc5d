"""Explaining a model: how each of its tasks differs from the prior, and which examples look wrong."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from taskwise.errors import TaskwiseError
from taskwise.inference.explaining.base import Explanation, printed
from taskwise.inference.explaining.suspects import wrong_labels, wrong_numbers
from taskwise.inference.explaining.what_if import WhatIfModel, losses_of, telling_output
from taskwise.inference.left_out import left_out
from taskwise.learners import Prediction
from taskwise.likelihoods.distribution import NumberDistribution

_SAMPLED = 30_000  # about this many support rows stand for their tasks, however many there are
_Z90 = 1.645


@dataclass(frozen=True)
class ModelExplanation(Explanation):
    """What `Model.explain()` returns. Amounts are in the target's units, or in a class's probability.

    Attributes:
        subject: What the amounts are of.
        tasks: The most unusual task first. `difference` is its predictions minus the prior's, on its own
            rows, with an approximate 95% half-width for numbers. `unusualness` is the size of those gaps
            in the prior's deviations. `sureness` is how surely its own fit predicts its left-out rows better
            than the prior does, from 0 to 1. `mostly` names its level, or the effect that differs most.
        effects: For each task and column of numbers, its `slope`, the `prior`'s, and their `difference`.
        suspects: The support examples that look wrong, with what the others led the model to expect.
    """

    subject: str
    tasks: pd.DataFrame = field(default_factory=pd.DataFrame)
    effects: pd.DataFrame = field(default_factory=pd.DataFrame)
    suspects: pd.DataFrame = field(default_factory=pd.DataFrame)

    def paragraphs(self) -> list[str]:
        return [
            printed(
                f"The most unusual tasks, by their difference from the prior in {self.subject}:", self.tasks
            ),
            printed("Support examples that look wrong:", self.suspects) or "No support example looks wrong.",
        ]


def explain_tasks(probe: WhatIfModel) -> ModelExplanation:
    """Compare each task with the prior, on its own support."""
    support, targets = probe.support, probe.trained.likelihood
    if not targets.is_comparable:
        raise TaskwiseError(
            "Each task's trials have a scale of their own, so they cannot be compared with a prior. "
            "Explain the run, or give explain some rows. For a page, report on the run."
        )
    subject = probe.trained.config.data.target or "the target"
    if not len(support.codes):
        return ModelExplanation(subject)
    rows, unseen = _left_out_values(probe)
    if not support.likelihood.is_shared:
        return ModelExplanation("the classes", suspects=wrong_labels(probe, rows, unseen))

    truths, prior = probe.truths(support.codes[rows]), probe.distribution(support.features[rows], probe.prior)
    if isinstance(prior, NumberDistribution):
        expected = prior.mean.numpy()[:, None]
        # A row that was hard to predict is pulled to by its fit. The product of the two errors allows for
        # that: in a linear fit it is the square of the studentised residual, times the noise's variance.
        fitted = probe.values(support.features[rows], support.tasks[rows])
        misses = np.abs((unseen - truths) * (fitted - truths))[:, 0] ** 0.5
        suspects = wrong_numbers(probe, rows, misses / _deviation(prior, targets.scale))
    else:
        expected, suspects = prior.mean.numpy(), wrong_labels(probe, rows, unseen)
    gains = pd.Series(losses_of(expected, truths) - losses_of(unseen, truths)).groupby(support.tasks[rows])

    most = max(3, _SAMPLED // len(support.names))
    sample = np.concatenate([members[:: -(-len(members) // most)] for members in support.members[:-1]])
    tasks, output = _differences(probe, sample)
    effects, sizes = _effects(probe, sample, output)
    tasks["sureness"] = _sureness(gains.mean() / gains.sem(), gains.size())
    tasks["mostly"] = sizes.assign(**{"its level": tasks["difference"].abs()}).idxmax(axis=1)
    if targets.classes:
        subject = f"the chance that {subject} is {targets.classes[output]}"
    tasks = tasks.sort_values("unusualness", ascending=False, kind="stable", ignore_index=True)
    return ModelExplanation(subject, tasks, effects, suspects)


def _left_out_values(probe: WhatIfModel) -> tuple[np.ndarray, np.ndarray]:
    """The support examples that can be left out, and their `WhatIfModel.values` when they are."""
    trained, (rows, errors) = probe.trained, left_out(probe.trained, probe.support)
    prediction = Prediction(errors.outputs.double() / trained.likelihood.scale)
    answer = trained.distribution(prediction, probe.answerer.sizes(probe.support.tasks[rows]))
    return rows, answer.mean.reshape(errors.outputs.shape).numpy()


def _deviation(answer: NumberDistribution, uncalibrated: float) -> np.ndarray:
    """The upper half of an interval is used, as the lower one may be cut off at zero."""
    return ((answer.quantile(0.95) - answer.mean) / _Z90).nan_to_num(uncalibrated).clamp_min(1e-12).numpy()


def _differences(probe: WhatIfModel, sample: np.ndarray) -> tuple[pd.DataFrame, int]:
    """A row for each task, and the output that its `difference` is of."""
    support, scale = probe.support, probe.trained.likelihood.scale
    features, which = support.features[sample], support.tasks[sample]
    fitted, prior = probe.distribution(features, which), probe.distribution(features, probe.prior)

    def by_task(values: np.ndarray) -> pd.Series:
        return pd.Series(values).groupby(which).mean()

    table = pd.DataFrame({"task": support.names, "rows": np.bincount(support.tasks)})
    if isinstance(fitted, NumberDistribution) and isinstance(prior, NumberDistribution):
        gaps, deviations = (fitted.mean - prior.mean).numpy(), _deviation(prior, scale)
        # As for a random intercept: the rows' precision adds to that of what the prior leaves open.
        within = by_task(_deviation(fitted, scale) ** 2)
        between = (by_task(deviations**2) - within).clip(lower=0.01 * within)
        half_width = 1.96 / np.sqrt(table["rows"] / within + 1 / between)
        unusualness = by_task((gaps / deviations) ** 2) ** 0.5
        return table.assign(difference=by_task(gaps), ci95=half_width, unusualness=unusualness), 0
    moves, chances = (fitted.mean - prior.mean).numpy(), prior.mean.numpy()
    output = telling_output(np.abs(moves))
    unusualness = by_task((moves**2 / chances.clip(1e-6)).sum(1)) ** 0.5
    return table.assign(difference=by_task(moves[:, output]), unusualness=unusualness), output


def _effects(probe: WhatIfModel, sample: np.ndarray, output: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each task's slopes, and how far each one's difference moves a prediction within that task."""
    support, effects = probe.support, [pd.DataFrame()]
    rows, which = support.columns[sample], support.tasks[sample]
    sizes = pd.DataFrame(index=range(len(support.names)))
    for variable in probe.variables:
        if variable.unit is not None:
            slopes = pd.DataFrame(
                probe.slopes(variable, rows, which)[..., output].T, columns=["slope", "prior"]
            )
            slopes = slopes.groupby(which).mean().eval("difference = slope - prior")
            effects.append(pd.DataFrame({"task": support.names, "column": variable.name}).join(slopes))
            varies = pd.Series(rows[:, variable.span.start] * variable.unit).groupby(which).std(ddof=0)
            sizes[f"the effect of {variable.name}"] = slopes["difference"].abs() * varies
    return pd.concat(effects, ignore_index=True), sizes


def _sureness(statistics: pd.Series, counts: pd.Series) -> pd.Series:
    from scipy.special import stdtr  # slow to import, and predicting needs none of it

    return stdtr(counts - 1, statistics)
