"""The training table as models that were not trained on it see it, from which the coupling is fitted."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Self

import numpy as np
import pandas as pd

from taskwise.data.collection import Collection
from taskwise.data.copies import without_copies
from taskwise.data.reading import read
from taskwise.errors import quietly
from taskwise.inference.left_out import left_out
from taskwise.inference.support import Support
from taskwise.joint.coupling import Coupling
from taskwise.joint.latent import prior_errors
from taskwise.joint.table import JointTable
from taskwise.models.trained import Trained

_MOST_TASKS, _MOST_ROWS = 100, 25  # that are left out in turn, each of which may take a refit


@dataclass(frozen=True)
class HeldOut:
    """Each of the table's n rows, with the errors of the priors.

    Attributes:
        tasks: (n,) the key of each row's task, or None if the row was not used.
        features: (n, features) its inputs, as the first target's own model encodes them.
        errors: (n, K) each target's error, or NaN where the cell is empty.
        left_out: (n, K) for a sample of the cells, the error of a model that is adapted to the task's others.
    """

    tasks: np.ndarray
    features: np.ndarray
    errors: np.ndarray
    left_out: np.ndarray

    @classmethod
    def of(cls, table: JointTable, models: Mapping[str, Sequence[Trained]]) -> Self:
        """Measure the errors with each target's `models`, which are its run's own and then its folds'."""
        tasks, errors = np.full(len(table.frame), None), np.full((len(table.frame), len(models)), np.nan)
        loo = errors.copy()
        for number, (target, own) in enumerate(models.items()):
            with quietly():
                data = without_copies(read(table.of(target), own[0].config.data), own[0].config.data)
            tasks[table.positions(data)] = data.tasks
            tested_by = _testers(own, data.tasks)
            for position in np.unique(tested_by):
                part = data[np.flatnonzero(tested_by == position)]
                errors[table.positions(part), number] = prior_errors(own[position], part)
            sample, misses = _left_out(own[0], data)
            loo[table.positions(data)[sample], number] = misses
        return cls(tasks, table.features(next(iter(models.values()))[0]).numpy(), errors, loo)

    def coupling(self, without: Sequence[str] = ()) -> Coupling:
        """Fit the coupling to all tasks but these."""
        kept = pd.notna(self.tasks) & ~pd.Series(self.tasks).isin(without).to_numpy()
        coupling = Coupling.fit(self.tasks[kept], self.features[kept], self.errors[kept])
        return coupling.checked_against(self.left_out[kept])


def _left_out(trained: Trained, data: Collection) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions of the first rows of some tasks, and their leave-one-out errors among those."""
    sample = np.concatenate([rows[:_MOST_ROWS] for rows in islice(data.units.values(), _MOST_TASKS)])
    with quietly():
        sample = sample[trained.preprocessing.encode(data[sample]).usable]
        scored, errors = left_out(trained, Support.of(trained, data[sample]), everything=True)
    return sample[scored], (errors.targets - errors.outputs[:, 0]).numpy()


def _testers(models: Sequence[Trained], tasks: np.ndarray | None) -> np.ndarray:
    """Find, for each of these task keys, the position of the model that held that task out for testing.

    A task that none held out gets the first. That is so of most tasks in a table too large for folds, where
    a prior has too many tasks to fit any one of them closely.
    """
    positions = {name: position for position, model in enumerate(models) for name in model.split.test}
    return np.array(pd.Series(tasks).map(positions).fillna(0), int)
