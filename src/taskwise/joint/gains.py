"""Measuring how much the other targets improve each target's predictions of tasks that are new to it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd

from taskwise.data.collection import Collection
from taskwise.data.reading import Data
from taskwise.data.splits import usable
from taskwise.data.tables.headers import Headers
from taskwise.joint.coupling import Coupling
from taskwise.joint.held_out import HeldOut
from taskwise.joint.model import JointModel
from taskwise.joint.table import JointTable
from taskwise.likelihoods.distribution import LEVEL
from taskwise.models.trained import Trained

_MOST_EPISODES = 2000


@dataclass(frozen=True)
class Trials:
    """Predicts one episode of each task, with and without the other targets, for `JointEvaluation.gains`.

    Attributes:
        table: The rows, with all of their targets.
        shots: The size of a support. By default it is the one that `evaluate` scores.
        seed: Chooses the episodes.
    """

    table: JointTable
    shots: int | None
    seed: int

    def of_held_out(self, models: Mapping[str, Sequence[Trained]], data: Mapping[str, Data]) -> pd.DataFrame:
        """Score the training table's test tasks, under a coupling that is fitted without them.

        Args:
            models: Each target's own model, and then its folds'.
            data: Each target's examples in the table.
        """
        coupling = cache(HeldOut.of(self.table, models).coupling)
        parts: list[pd.DataFrame] = []
        for target in models:
            for fold, trained in enumerate(models[target]):
                if tasks := trained.split.test:
                    each = {name: own[min(fold, len(own) - 1)] for name, own in models.items()}
                    parts += self._queries(each, coupling(tuple(tasks)), target, data[target], tasks)
        return _summarised(parts)

    def of_new(
        self, models: Mapping[str, Trained], coupling: Coupling, data: Mapping[str, Data]
    ) -> pd.DataFrame:
        """Score all tasks of `data`, which has each target's examples in the table."""
        return _summarised(
            [part for t in models for part in self._queries(models, coupling, t, data[t], None)]
        )

    def _queries(
        self,
        models: Mapping[str, Trained],
        coupling: Coupling,
        target: str,
        data: Data,
        tasks: list[str] | None,
    ) -> Iterator[pd.DataFrame]:
        """Yield, for each case of what is known, each query's squared errors and whether it was covered."""
        assert isinstance(data, Collection)
        known, asked = self._episodes(models[target], data := usable(data), tasks or list(data.units))
        if not len(asked):
            return
        support, queries = (
            self.table.frame.iloc[self.table.positions(data)[rows]] for rows in (known, asked)
        )
        headers, prior = Headers(self.table.frame), JointModel.prior(models, coupling)
        own, bare = headers.find(target), queries.drop(columns=list(map(headers.find, models)))
        full, without = (
            prior.update(rows) if JointTable(rows, list(models)).has_any.any() else prior
            for rows in (support, support.drop(columns=own))
        )
        cases = {
            "the others, but not it, in the support": (without, bare),
            "all targets in the support": (full, bare),
            "the others on the row as well": (full, queries.drop(columns=own)),
        }
        for case, (model, rows) in cases.items():
            answer, truths = model.predict_distribution(rows)[target], data.labels[asked].astype(float)
            lower, upper = answer.quantile([(1 - LEVEL) / 2, (1 + LEVEL) / 2]).T
            scores = {
                "alone": (model.alone[target].predict(rows) - truths) ** 2,
                "rmse": (answer.mean - truths) ** 2,
                "coverage": (lower <= truths) & (truths <= upper),
            }
            yield pd.DataFrame({"target": target, "known": case, **scores}).dropna()

    def _episodes(self, trained: Trained, data: Collection, tasks: list[str]) -> list[np.ndarray]:
        """Draw episodes as the scenario does, and return the support and the queries of each task's first."""
        scenario, validated = trained.scenario, trained.config.validation
        pool = scenario.future(scenario.pool(data, trained.preprocessing).only(tasks))
        if not pool.members:
            return [np.zeros(0, int)] * 2
        usual = scenario.usual_shape(validated, pool)
        shape = usual if self.shots is None else validated.model_copy(update={"shots": self.shots})
        count = min(5 * len(pool.members), _MOST_EPISODES)
        drawn = scenario.episodes(pool, shape, self.seed, "coupling")(np.arange(count))
        assert drawn.units is not None
        first = np.unique(drawn.units[:, 0], return_index=True)[1]
        return [np.unique(part.inputs[first][part.mask[first]]) for part in (drawn.support, drawn.query)]


def _summarised(parts: list[pd.DataFrame]) -> pd.DataFrame:
    if not parts:
        return pd.DataFrame()
    means = pd.concat(parts).groupby(["target", "known"], sort=False).mean()
    return means.assign(alone=means["alone"] ** 0.5, rmse=means["rmse"] ** 0.5).reset_index()
