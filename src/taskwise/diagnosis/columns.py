"""Which columns matter on held-out tasks, in which direction, and how much that differs between tasks."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
import torch

from taskwise.compute.randomness import generator
from taskwise.config import EpisodeConfig
from taskwise.data.pool import Pool
from taskwise.data.variables import Variable
from taskwise.evaluation import estimate
from taskwise.evaluation.intervals import rooted
from taskwise.evaluation.splits import EvaluationSplit
from taskwise.inference.explaining.what_if import WhatIfModel, losses_of, telling_output
from taskwise.inference.support import Support

_AGREED = 0.75  # the share of a column's effect that must point one way for it to have a direction


@dataclass(frozen=True)
class HeldOutQueries:
    """Held-out episodes as a model with a task for each, and their queries.

    Attributes:
        probe: The model.
        rows: The queries' encoded rows.
        episodes: Each query's task in the model, and `tasks` the name of the task that it was drawn from.
        truths: The queries' targets, in the form of `WhatIfModel.values`.
    """

    probe: WhatIfModel
    rows: np.ndarray
    episodes: np.ndarray
    tasks: np.ndarray
    truths: np.ndarray

    @classmethod
    def of(cls, split: EvaluationSplit, shape: EpisodeConfig, count: int) -> Self:
        """Draw that many episodes of this shape from the split's test tasks."""
        trained, pool = split.trained, split.test
        assert isinstance(pool, Pool)
        drawn = trained.scenario.episodes(pool, shape, 0, "explanation")(np.arange(count))
        assert drawn.units is not None
        given, asked = drawn.support, drawn.query
        rows = replace(pool.rows[given.inputs[given.mask].numpy()], tasks=given.mask.nonzero()[:, 0].numpy())
        support = Support.of_rows(trained, rows, count)
        probe, episodes = WhatIfModel.of(trained, support), torch.nonzero(asked.mask)[:, 0].numpy()
        tasks = np.take(list(pool.members), drawn.units[episodes, 0].numpy())
        inputs = pool.rows.features[asked.inputs[asked.mask].numpy()]
        return cls(probe, inputs, episodes, tasks, probe.truths(asked.targets[asked.mask]))

    def values(self, rows: np.ndarray) -> np.ndarray:
        """The model's answers, were these the queries."""
        return self.probe.values(self.probe.features(rows), self.episodes)


def column_table(folds: list[HeldOutQueries]) -> pd.DataFrame:
    """The table that `RunExplanation.columns` describes."""
    losses = [losses_of(fold.values(fold.rows), fold.truths) for fold in folds]
    by_name: dict[str, list[tuple[HeldOutQueries, Variable, np.ndarray]]] = {}
    for fold, loss in zip(folds, losses, strict=True):
        for variable in fold.probe.variables:
            by_name.setdefault(variable.name, []).append((fold, variable, loss))
    rows = [{"column": name} | _importance(uses) | _effect(uses) for name, uses in by_name.items()]
    table = pd.DataFrame(
        rows, columns=["column", "importance", "ci95", "direction", "effect", "between tasks"]
    )
    table.loc[~(table["importance"] > table["ci95"]), "direction"] = "no clear effect"
    return table.sort_values("importance", ascending=False, kind="stable", ignore_index=True)


def _importance(uses: list[tuple[HeldOutQueries, Variable, np.ndarray]]) -> dict[str, float]:
    shuffled = []
    for fold, variable, _ in uses:
        others = generator("shuffled column").permutation(fold.rows[:, variable.span])
        shuffled.append(losses_of(fold.values(variable.set_to(fold.rows, others)), fold.truths))
    before, after = np.concatenate([loss for _, _, loss in uses]), np.concatenate(shuffled)
    tasks = pd.factorize(np.concatenate([fold.tasks for fold, _, _ in uses]))[0]
    is_number = uses[0][0].truths.shape[1] == 1
    rise = estimate(rooted(after) - rooted(before) if is_number else after - before, tasks[:, None])
    return {"importance": rise.mean, "ci95": rise.ci95}


def _effect(uses: list[tuple[HeldOutQueries, Variable, np.ndarray]]) -> dict[str, float | str]:
    pairs = [(fold, variable) for fold, variable, _ in uses]
    if all(variable.unit is not None for _, variable in pairs):
        return _of_a_quantity(pairs)
    levels = [level for level in pairs[0][1].levels if all(level in variable.levels for _, variable in pairs)]
    return _of_a_category(pairs, levels) if len(levels) > 1 else {"direction": ""}


def _of_a_quantity(pairs: list[tuple[HeldOutQueries, Variable]]) -> dict[str, float | str]:
    both = np.concatenate(
        [fold.probe.slopes(variable, fold.rows, fold.episodes) for fold, variable in pairs], 1
    )
    output = telling_output(both[0])
    slopes, prior = both[..., output]
    rising = prior.clip(0).sum() / max(np.abs(prior).sum(), 1e-30)
    direction = "raises" if rising >= _AGREED else "lowers" if rising <= 1 - _AGREED else "raises and lowers"
    return _summary(pairs, direction, output, slopes, prior)


def _of_a_category(pairs: list[tuple[HeldOutQueries, Variable]], levels: list[str]) -> dict[str, float | str]:
    def answers(level: str) -> np.ndarray:
        """(2, n, outputs): with every query at this level, under its own task and under the prior."""
        parts = []
        for fold, variable in pairs:
            features = fold.probe.features(variable.set_to(fold.rows, variable.levels[level]))
            parts.append([fold.probe.values(features, tasks) for tasks in (fold.episodes, fold.probe.prior)])
        return np.concatenate(parts, 1)

    by_level = np.stack([answers(level) for level in levels])
    means = by_level[:, 0].mean(1)
    output = telling_output(np.ptp(means, axis=0)[None])
    high, low = means[:, output].argmax(), means[:, output].argmin()
    gaps, prior = (by_level[high] - by_level[low])[..., output]
    return _summary(pairs, f"{levels[high]} over {levels[low]} raises", output, gaps, prior)


def _summary(
    pairs: list[tuple[HeldOutQueries, Variable]],
    direction: str,
    output: int,
    effects: np.ndarray,
    prior: np.ndarray,
) -> dict[str, float | str]:
    trained, tasks = pairs[0][0].probe.trained, np.concatenate([fold.tasks for fold, _ in pairs])
    classes = trained.likelihood.classes
    subject = f"the chance of {classes[output]}" if classes else trained.config.data.target or "the target"
    return {
        "direction": f"{direction} {subject}",
        "effect": float(effects.mean()),
        "between tasks": float(pd.Series(effects - prior).groupby(tasks).mean().std()),
    }
