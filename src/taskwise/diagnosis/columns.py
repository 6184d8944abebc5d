"""Each column's permutation importance and effect on held-out tasks, and how the effect varies by task."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from taskwise.compute.randomness import generator
from taskwise.config import EpisodeConfig
from taskwise.data.pool import Pool
from taskwise.data.variables import Variable
from taskwise.evaluation import estimate
from taskwise.evaluation.intervals import rooted
from taskwise.evaluation.splits import EvaluationSplit
from taskwise.inference.explaining.what_if import WhatIfModel, losses_of, reported_output
from taskwise.inference.support import Support

_ONE_WAY = 0.75  # the share of a column's effect that must point one way for it to have a direction
_LEAST_SHIFT = 0.4  # and its least mean, in deviations between tasks: two tasks in three then share its sign


@dataclass(frozen=True)
class HeldOutQueries:
    """One fold's held-out episodes: their queries, and a model that has each one's support as a task.

    Attributes:
        model: The adapted model.
        rows: The queries' encoded rows.
        episodes: Each query's episode, which is the position of its task in the model.
        tasks: The name of the held-out task that each query was drawn from.
        truths: The queries' targets, in the form of `WhatIfModel.values`.
    """

    model: WhatIfModel
    rows: np.ndarray
    episodes: np.ndarray
    tasks: np.ndarray
    truths: np.ndarray

    @classmethod
    def of(cls, split: EvaluationSplit, shape: EpisodeConfig, count: int) -> Self:
        """Draw `count` episodes of this shape from the split's test tasks."""
        trained, pool = split.trained, split.test
        assert isinstance(pool, Pool)
        drawn = trained.scenario.episodes(pool, shape, 0, "explanation")(np.arange(count))
        assert drawn.units is not None
        support, query = drawn.support, drawn.query
        rows = pool.rows[support.inputs[support.mask].numpy()]
        rows = replace(rows, tasks=support.mask.nonzero()[:, 0].numpy())
        model = WhatIfModel.of(trained, Support.of_rows(trained, rows, count))
        inputs = pool.rows.features[query.inputs[query.mask].numpy()]
        episodes = query.mask.nonzero()[:, 0].numpy()
        tasks = np.take(list(pool.members), drawn.units[episodes, 0].numpy())
        return cls(model, inputs, episodes, tasks, model.truths(query.targets[query.mask]))

    def losses(self, rows: np.ndarray) -> np.ndarray:
        """Return each query's loss when its inputs are replaced by these encoded rows."""
        return losses_of(self.model.values(self.model.features(rows), self.episodes), self.truths)

    @cached_property
    def unchanged_losses(self) -> np.ndarray:
        """Each query's loss on its own inputs."""
        return self.losses(self.rows)


_Column = list[tuple[HeldOutQueries, Variable]]
"""One column in each fold that has it. Each fold has its own preprocessing, and so its own `Variable`."""


def column_table(folds: list[HeldOutQueries]) -> pd.DataFrame:
    """Measure the table that `RunExplanation.columns` describes."""
    columns: dict[str, _Column] = {}
    for fold in folds:
        for variable in fold.model.variables:
            columns.setdefault(variable.name, []).append((fold, variable))
    rows = [{"column": name} | _importance(column) | _effect(column) for name, column in columns.items()]
    headers = ["column", "importance", "ci95", "direction", "effect", "between tasks"]
    table = pd.DataFrame(rows, columns=headers)
    table.loc[~(table["importance"] > table["ci95"]), "direction"] = "no clear effect"
    return table.sort_values("importance", ascending=False, kind="stable", ignore_index=True)


def _importance(column: _Column) -> dict[str, float]:
    """Estimate the rise in RMSE or log-loss when the column is shuffled among the queries."""
    shuffled = []
    for fold, variable in column:
        cells = generator("shuffled column").permutation(fold.rows[:, variable.span])
        shuffled.append(fold.losses(variable.set_to(fold.rows, cells)))
    before, after = np.concatenate([fold.unchanged_losses for fold, _ in column]), np.concatenate(shuffled)
    tasks = pd.factorize(np.concatenate([fold.tasks for fold, _ in column]))[0]
    is_number = column[0][0].truths.shape[1] == 1
    rise = estimate(rooted(after) - rooted(before) if is_number else after - before, tasks[:, None])
    return {"importance": rise.mean, "ci95": rise.ci95}


def _effect(column: _Column) -> dict[str, float | str]:
    if all(variable.unit is not None for _, variable in column):
        return _numeric_effect(column)
    levels = [level for level in column[0][1].levels if all(level in other.levels for _, other in column)]
    return _categorical_effect(column, levels) if len(levels) > 1 else {"direction": ""}


def _numeric_effect(column: _Column) -> dict[str, float | str]:
    """Measure the prediction's slope in the column. It has a direction if the prior's slopes agree."""
    slopes = np.concatenate([fold.model.slopes(v, fold.rows, fold.episodes) for fold, v in column], 1)
    output = reported_output(slopes[0])
    adapted, prior = slopes[..., output]
    rising = prior.clip(0).sum() / max(np.abs(prior).sum(), 1e-30)
    is_one_way = (rising if adapted.mean() > 0 else 1 - rising) >= _ONE_WAY
    return _effect_cells(column, output, adapted, prior, is_one_way)


def _categorical_effect(column: _Column, levels: list[str]) -> dict[str, float | str]:
    """Measure the change in the prediction from the level with the lowest mean to that with the highest."""

    def predictions_at(level: str) -> np.ndarray:
        """Set every query to this level, and predict (2, n, outputs): under its task, and under the prior."""
        parts = []
        for fold, variable in column:
            features = fold.model.features(variable.set_to(fold.rows, variable.levels[level]))
            parts.append([fold.model.values(features, tasks) for tasks in (fold.episodes, fold.model.prior)])
        return np.concatenate(parts, 1)

    by_level = np.stack([predictions_at(level) for level in levels])
    means = by_level[:, 0].mean(1)
    output = reported_output(np.ptp(means, axis=0)[None])
    high, low = means[:, output].argmax(), means[:, output].argmin()
    adapted, prior = (by_level[high] - by_level[low])[..., output]
    cells = _effect_cells(column, output, adapted, prior, is_one_way=True)
    return cells | {"direction": f"{levels[high]} over {levels[low]} {cells['direction']}"}


def _effect_cells(
    column: _Column, output: int, adapted: np.ndarray, prior: np.ndarray, is_one_way: bool
) -> dict[str, float | str]:
    """Summarise the column's effect at each query, under its adapted task and under the prior.

    Adapting shrinks each task's effect towards the prior's, so their deviation understates the true one.
    An effect has a direction only if it `is_one_way` and its mean over the tasks is clearly not 0.
    """
    trained, tasks = column[0][0].model.trained, np.concatenate([fold.tasks for fold, _ in column])
    classes = trained.likelihood.classes
    subject = f"the chance of {classes[output]}" if classes else trained.config.data.target or "the target"
    between = float(pd.Series(adapted - prior).groupby(tasks).mean().std())
    effect = estimate(adapted, pd.factorize(tasks)[0][:, None])
    is_clear = is_one_way and abs(effect.mean) > max(effect.ci95, _LEAST_SHIFT * between)
    direction = "raises and lowers" if not is_clear else "raises" if effect.mean > 0 else "lowers"
    return {"direction": f"{direction} {subject}", "effect": effect.mean, "between tasks": between}
