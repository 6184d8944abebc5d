"""Explaining a model: how each of its tasks differs from the prior, and which examples look wrong."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from taskwise.errors import TaskwiseError
from taskwise.inference.explaining.base import Explanation, printed
from taskwise.inference.explaining.suspects import wrong_labels, wrong_numbers
from taskwise.inference.explaining.what_if import WhatIfModel, losses_of, reported_output
from taskwise.inference.left_out import left_out
from taskwise.learners import Prediction
from taskwise.likelihoods.distribution import NumberDistribution

_SAMPLED_ROWS = 30_000  # differences and slopes are measured on about this many support rows in all
_Z90 = 1.645  # the half-width of a normal 90% interval, in standard deviations


@dataclass(frozen=True)
class ModelExplanation(Explanation):
    """The result of `Model.explain()`: how each task differs from the prior, a task with no examples.

    Amounts are in the target's units, or in a class's probability.

    Attributes:
        subject: The name of the target or the probability that the amounts refer to.
        tasks: A row for each task, the most unusual first. `difference` is the mean of its predictions minus
            the prior's, on its own rows, with an approximate 95% half-width for numbers. `unusualness` is
            the root mean square of those gaps, in the prior's standard deviations. `sureness` is 1 − p of a
            paired t-test that its own fit predicts its left-out rows better than the prior does. `mostly`
            names what differs most: its level, or the effect of a column.
        effects: For each task and column of numbers, its `slope`, the `prior`'s, and their `difference`.
        suspects: The support examples that look wrong, with what the other examples predict for them. A
            number's `surprise` is how many standard deviations out a normal error is as rare, up to 5.2.
    """

    subject: str
    tasks: pd.DataFrame = field(default_factory=pd.DataFrame)
    effects: pd.DataFrame = field(default_factory=pd.DataFrame)
    suspects: pd.DataFrame = field(default_factory=pd.DataFrame)

    def paragraphs(self) -> list[str]:
        title = f"The most unusual tasks, by their difference from the prior in {self.subject}:"
        suspects = printed("Support examples that look wrong:", self.suspects)
        return [printed(title, self.tasks), suspects or "No support example looks wrong."]


def explain_tasks(model: WhatIfModel) -> ModelExplanation:
    """Compare each task's fit with the prior on that task's support, and look for wrong examples."""
    support, likelihood = model.support, model.trained.likelihood
    if not likelihood.is_comparable:
        raise TaskwiseError(
            "Each task's trials have a scale of their own, so they cannot be compared with a prior. "
            "Explain the run, or give explain some rows. For a page, report on the run."
        )
    subject = model.trained.config.data.target or "the target"
    if not len(support.codes):
        return ModelExplanation(subject)
    rows, loo = _leave_one_out(model)
    if not support.likelihood.is_shared:
        return ModelExplanation("the classes", suspects=wrong_labels(model, rows, loo))

    truths, prior = model.truths(support.codes[rows]), model.distribution(support.features[rows], model.prior)
    if isinstance(prior, NumberDistribution):
        expected = prior.mean.numpy()[:, None]
        # A row of high leverage has a large leave-one-out error and a small fitted one. In a linear fit their
        # product is the squared studentised residual times the noise's variance, whatever the leverage.
        fitted = model.values(support.features[rows], support.tasks[rows])
        residuals = np.abs((loo - truths) * (fitted - truths))[:, 0] ** 0.5
        suspects = wrong_numbers(model, rows, residuals / _standard_deviation(prior, likelihood.scale))
    else:
        expected, suspects = prior.mean.numpy(), wrong_labels(model, rows, loo)
    gains = pd.Series(losses_of(expected, truths) - losses_of(loo, truths)).groupby(support.tasks[rows])

    per_task = max(3, _SAMPLED_ROWS // len(support.names))
    sample = np.concatenate([members[:: -(-len(members) // per_task)] for members in support.members[:-1]])
    tasks, output = _differences(model, sample)
    effects, impacts = _effects(model, sample, output)
    tasks["sureness"] = _sureness(gains.mean() / gains.sem(), gains.size())
    tasks["mostly"] = impacts.assign(**{"its level": tasks["difference"].abs()}).idxmax(axis=1)
    if likelihood.classes:
        subject = f"the chance that {subject} is {likelihood.classes[output]}"
    tasks = tasks.sort_values("unusualness", ascending=False, kind="stable", ignore_index=True)
    return ModelExplanation(subject, tasks, effects, suspects)


def _leave_one_out(model: WhatIfModel) -> tuple[np.ndarray, np.ndarray]:
    """Return the support rows that can be left out, and their predictions then, in the form of `values`."""
    trained, (rows, errors) = model.trained, left_out(model.trained, model.support)
    prediction = Prediction(errors.outputs.double() / trained.likelihood.scale)
    answer = trained.distribution(prediction, model.answerer.sizes(model.support.tasks[rows]))
    return rows, answer.mean.reshape(errors.outputs.shape).numpy()


def _standard_deviation(answer: NumberDistribution, fallback: float) -> np.ndarray:
    """Use the 90% interval's upper half, as the lower may end at zero, or `fallback` if uncalibrated."""
    return ((answer.quantile(0.95) - answer.mean) / _Z90).nan_to_num(fallback).clamp_min(1e-12).numpy()


def _differences(model: WhatIfModel, sample: np.ndarray) -> tuple[pd.DataFrame, int]:
    """Return a table of each task's difference from the prior, and the output that it is measured on."""
    support, scale = model.support, model.trained.likelihood.scale
    features, tasks = support.features[sample], support.tasks[sample]
    fitted, prior = model.distribution(features, tasks), model.distribution(features, model.prior)

    def by_task(values: np.ndarray) -> pd.Series:
        return pd.Series(values).groupby(tasks).mean()

    table = pd.DataFrame({"task": support.names, "rows": np.bincount(support.tasks)})
    gaps = (fitted.mean - prior.mean).numpy()
    if isinstance(fitted, NumberDistribution) and isinstance(prior, NumberDistribution):
        deviations = _standard_deviation(prior, scale)
        # The posterior variance of a random intercept is 1 / (rows / within + 1 / between).
        within = by_task(_standard_deviation(fitted, scale) ** 2)
        between = (by_task(deviations**2) - within).clip(lower=0.01 * within)
        half_width = 1.96 / np.sqrt(table["rows"] / within + 1 / between)
        unusualness = by_task((gaps / deviations) ** 2) ** 0.5
        return table.assign(difference=by_task(gaps), ci95=half_width, unusualness=unusualness), 0
    output = reported_output(np.abs(gaps))
    unusualness = by_task((gaps**2 / prior.mean.numpy().clip(1e-6)).sum(1)) ** 0.5  # the χ² distance
    return table.assign(difference=by_task(gaps[:, output]), unusualness=unusualness), output


def _effects(model: WhatIfModel, sample: np.ndarray, output: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return each task's slopes, and their impacts: |slope − the prior's| × the column's deviation in it."""
    support, effects = model.support, [pd.DataFrame()]
    rows, tasks = support.columns[sample], support.tasks[sample]
    impacts = pd.DataFrame(index=range(len(support.names)))
    for variable in model.variables:
        if variable.unit is not None:
            own, prior = model.slopes(variable, rows, tasks)[..., output]
            slopes = pd.DataFrame({"slope": own, "prior": prior}).groupby(tasks).mean()
            slopes["difference"] = slopes["slope"] - slopes["prior"]
            effects.append(pd.DataFrame({"task": support.names, "column": variable.name}).join(slopes))
            deviation = pd.Series(rows[:, variable.span.start] * variable.unit).groupby(tasks).std(ddof=0)
            impacts[f"the effect of {variable.name}"] = slopes["difference"].abs() * deviation
    return pd.concat(effects, ignore_index=True), impacts


def _sureness(statistics: pd.Series, counts: pd.Series) -> pd.Series:
    """Return Student's cumulative probability of each t statistic, from this many pairs."""
    from scipy.special import stdtr  # slow to import, and predicting needs none of it

    return stdtr(counts - 1, statistics)
