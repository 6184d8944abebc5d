"""The support of several targets, and how an update changes it.

A filled cell is an example of its target's own model, and is replaced as that model would replace it. An
empty cell leaves what is known. Removing and expiring take whole rows.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import torch

from taskwise.compute.console import note
from taskwise.data.copies.rows import occurrence
from taskwise.data.formats import name_of
from taskwise.data.task_keys import TaskKeys
from taskwise.errors import TaskwiseError, counted
from taskwise.inference.support import Support
from taskwise.inference.updating.matching import Description
from taskwise.inference.updating.removing import Removal, without_blank_rows
from taskwise.inference.updating.revising import Revision
from taskwise.joint import latent
from taskwise.joint.coupling import Cells, Coupling
from taskwise.joint.table import JointTable
from taskwise.models.trained import Trained


@dataclass(frozen=True)
class JointSupport:
    """Each target's own support, and the rows as the coupling sees them.

    Attributes:
        trained: Each target's method.
        alone: Each target's examples. All list the same tasks, and their `serials` are positions in `cells`.
        settings: For each of the cells' rows, a trial's settings. It has no columns unless this is a search.
    """

    trained: Mapping[str, Trained]
    alone: Mapping[str, Support]
    cells: Cells
    settings: pd.DataFrame

    @classmethod
    def of(
        cls,
        trained: Mapping[str, Trained],
        alone: Mapping[str, Support],
        cells: Cells,
        settings: pd.DataFrame,
    ) -> Self:
        """Link the supports to the cells. One that has no `serials` has the filled cells, in their order."""
        linked = {}
        for (target, support), errors in zip(alone.items(), cells.errors.T, strict=True):
            serials = np.flatnonzero(~errors.isnan()) if support.serials is None else support.serials
            if len(serials) != len(support.rows):
                raise TaskwiseError("This model can only predict. Adapt its run again, to all of the rows.")
            linked[target] = replace(support, serials=serials)
        return cls(trained, linked, cells, settings)

    def revised(self, revision: Revision, coupling: Coupling) -> Self:
        """Return the rows that remain, without copies and without any task that is left empty."""
        support = self if revision.remove is None else self._without(revision.remove)._settled()
        support = support if revision.support is None else support._with(revision, coupling)._settled()
        return support if revision.keep_last is None else support._expired(revision)._settled()

    @property
    def _first(self) -> Trained:
        """The first target's method, whose features the coupling uses."""
        return next(iter(self.trained.values()))

    def _with(self, revision: Revision, coupling: Coupling) -> Self:
        first, targets, count = self._first, list(self.trained), len(self.cells.tasks)
        table = JointTable.labelled(revision.support, (each.config.data for each in self.trained.values()))
        table.require_values()
        names, alone, size = self.alone[targets[0]].names, dict(self.alone), len(table.frame)
        tasks, errors = np.full(size, -1), np.full((size, len(targets)), np.nan)
        homes = np.arange(count + size)  # the row that each belongs to, which for a correction is an old one
        for number, (target, trained) in enumerate(self.trained.items()):
            if (data := table.examples(target, trained.reading())) is None:
                continue
            known, more = replace(alone[target], names=names), Support.of(trained, data)
            rows = pd.Series(table.positions(data), [name_of(data, row) for row in range(len(data))])
            serials = count + rows[more.sources].to_numpy()
            alone[target], taken = revision.added(trained, known, replace(more, serials=serials))
            is_heir = (taken >= 0) & (occurrence(taken) == 0)
            homes[serials[is_heir]] = _serials(known.as_given())[taken[is_heir]]
            names = alone[target].names
            tasks[rows] = TaskKeys(names).positions(data.tasks) if len(names) > 1 else 0
            errors[rows, number] = latent.prior_errors(trained, data)
        basis = coupling.basis(table.features(first))
        added = Cells(torch.from_numpy(tasks), basis, torch.from_numpy(errors))
        cells, places = self.cells.followed_by(added), homes[count:]
        cells.basis[places] = added.basis
        cells.errors[places] = added.errors.where(~added.errors.isnan(), cells.errors[places])
        alone = {
            name: replace(each, names=names, serials=homes[each.serials]) for name, each in alone.items()
        }
        settings = pd.concat([self.settings, table.settings(first)][not count :], ignore_index=True)
        return replace(self, alone=alone, cells=cells, settings=settings)

    def _without(self, given: Any) -> Self:
        """A row is found among the examples of any target, by all of the targets that it states."""
        table = JointTable.read(given, list(self.alone), self._first.config.data)
        table = replace(table, frame=without_blank_rows(table.frame))
        size, removals = len(table.frame), {}
        stated, known = (np.full((rows, len(self.alone)), np.nan) for rows in (size, len(self.cells.tasks)))
        for number, (target, support) in enumerate(self.alone.items()):
            removal = Removal.read(self.trained[target], support, table.without_others(target))
            removals[target] = removal
            known[support.serials, number] = support.rows.targets
            if removal.rows.targets is not None:
                stated[:, number] = removal.rows.targets[:, 0]
        goes, is_found = np.zeros(len(known), bool), np.zeros(size, bool)
        for number, (target, support) in enumerate(self.alone.items()):
            rows = replace(Description.of(self.trained[target], support), targets=known[support.serials])
            # A row is sought only under the first target that it states, so that it takes one replicate.
            asked = np.flatnonzero(np.isnan(stated).all(1) | (np.isnan(stated).argmin(1) == number))
            if len(asked):
                sought = replace(removals[target].rows, targets=stated)[asked]
                own, found = Removal(sought, [""] * len(asked)).find(self.trained[target], rows)
                goes[_serials(support)[own]], is_found[asked[found]] = True, True
        removal.require_found(is_found)
        note(f"Removed {counted(int(goes.sum()), 'row')}.")
        return self._only(~goes)

    def _expired(self, revision: Revision) -> Self:
        times = np.zeros(len(self.cells.tasks))
        for support in self.alone.values():
            times[support.serials] = 0 if support.rows.times is None else support.rows.times
        alone = {target: replace(support, given=None) for target, support in self.alone.items()}
        kept = revision.latest(self.cells.tasks.numpy(), times)
        return replace(self, alone=alone)._only(np.isin(np.arange(len(times)), kept))

    def _only(self, is_kept: np.ndarray) -> Self:
        alone = {name: each.taken(np.flatnonzero(is_kept[each.serials])) for name, each in self.alone.items()}
        return replace(self, alone=alone)

    def _settled(self) -> Self:
        """Leave out copies, and keep just the cells and the tasks that some target still has."""
        alone = {
            name: each.as_given().without_copies(self.trained[name]) for name, each in self.alone.items()
        }
        # A row that stood for its copies stands there several times, once they count as real repeats.
        ids = [(_serials(each) << 32) + occurrence(_serials(each)) for each in alone.values()]
        distinct = np.unique(np.concatenate(ids))
        cells, places = self.cells[distinct >> 32], [np.searchsorted(distinct, each) for each in ids]
        is_filled = torch.from_numpy(np.column_stack([np.isin(distinct, each) for each in ids]))
        tasks, numbers = np.unique_inverse(cells.tasks.numpy())
        alone = {
            target: replace(support, serials=serials).tidied(tasks)
            for (target, support), serials in zip(alone.items(), places, strict=True)
        }
        errors = cells.errors.where(is_filled, torch.nan)
        settings = self.settings.iloc[distinct >> 32].reset_index(drop=True)
        return type(self)(
            self.trained, alone, Cells(torch.from_numpy(numbers), cells.basis, errors), settings
        )


def _serials(support: Support) -> np.ndarray:
    assert support.serials is not None
    return support.serials
