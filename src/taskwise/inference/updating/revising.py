"""The steps of an update, in their order: removing, adding with replacement, and expiring."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
import torch

from taskwise.compute.console import note
from taskwise.data.copies.rows import occurrence
from taskwise.data.tables.format import TableFormat
from taskwise.data.task_keys import TaskKeys
from taskwise.errors import TaskwiseError, counted, listing, warn
from taskwise.inference.support import Support
from taskwise.inference.updating.matching import Description, keys
from taskwise.inference.updating.removing import Removal
from taskwise.models.trained import Trained
from taskwise.uncertainty.profile import Identity


@dataclass(frozen=True)
class Revision:
    """What an update is to do. The attributes are the arguments of `Model.update`."""

    support: Any = None
    replace: bool | None = None
    remove: Any = None
    keep_last: int | None = None

    def __post_init__(self) -> None:
        if self.support is None and self.replace:
            raise TaskwiseError("--replace needs the corrected rows. Give them as SUPPORT.")
        if self.support is None and self.remove is None and self.keep_last is None:
            raise TaskwiseError("There is nothing to change. Give SUPPORT, --remove ROWS or --keep-last N.")
        if self.keep_last is not None and not (isinstance(self.keep_last, Integral) and self.keep_last >= 1):
            raise TaskwiseError(f"--keep-last takes a whole number of at least 1, and not {self.keep_last}.")

    def applied(self, trained: Trained, known: Support) -> Support:
        """Return the examples that remain, without any task or class that is left empty."""
        if self.remove is not None:
            known = _without(trained, known, Removal.read(trained, known, self.remove))
        if self.support is not None:
            known, _ = self.added(trained, known, Support.read(trained, self.support))
        if self.keep_last is not None:
            known = replace(known.without_copies(trained), given=None)
            units = known.tasks if known.likelihood.is_shared else known.codes.numpy()
            known = known.taken(self.latest(units, known.times(trained)))
        return known.as_given().tidied()

    def added(self, trained: Trained, known: Support, more: Support) -> tuple[Support, np.ndarray]:
        """Add the new examples at the end, except that a correction takes the place of what it replaces.

        Returns:
            The examples, and for each new one the position in `known.as_given()` that it took, or −1.
        """
        joined = known.joined(more)
        count = len(joined.rows) - len(more.rows)
        is_replaced, taken = self._restated(trained, joined, count, known.identity(trained))
        order = np.argsort(np.append(np.arange(count), np.where(taken < 0, count, taken)), kind="stable")
        return joined.taken(order[~np.isin(order, np.flatnonzero(is_replaced))]), taken

    def _restated(
        self, trained: Trained, joined: Support, count: int, identity: Identity
    ) -> tuple[np.ndarray, np.ndarray]:
        """Say which of the first `count` examples are replaced, and the first that each other replaces."""
        rows, added = Description.of(trained, joined), np.arange(count, len(joined.rows))
        by_default = identity != "nothing" or not trained.format.inputs_can_coincide
        if not count or not (by_default if self.replace is None else self.replace):
            return np.zeros(count, bool), np.full(len(added), -1)
        new = replace(rows[added], targets=None)
        if identity == "time" and rows.times is not None:
            new = replace(new, inputs=None)
        ours, theirs = keys(trained, rows[np.arange(count)], new)
        taken = pd.Series(np.arange(count)).groupby(ours).first().reindex(theirs, fill_value=-1).to_numpy()
        if self.replace:
            note(f"Replaced {counted(int((ours >= 0).sum()), 'known example')}.")
        elif restating := [joined.sources[row] for row in added[taken >= 0]]:
            what = trained.format.noun if identity == "nothing" else "periods"
            warn(
                f"{len(restating):,} of {len(added):,} examples restate known {what}, and replace what the "
                f"model held for them: {listing(restating)}. To keep both, pass --no-replace."
            )
        return ours >= 0, taken

    def latest(self, units: np.ndarray, times: np.ndarray | None) -> np.ndarray:
        """Find the last `keep_last` rows of each task or class: by time, and else by the order of arrival."""
        assert self.keep_last is not None
        order = np.argsort(np.zeros(len(units)) if times is None else times, kind="stable")[::-1]
        kept = np.sort(order[occurrence(units[order]) < self.keep_last])
        note(f"{counted(len(units) - len(kept), 'example')} expired, and {len(kept):,} remain.")
        return kept


def forgetting(trained: Trained, before: list[str], after: list[str]) -> Trained:
    """Strike the tasks that have gone from the list of training tasks that a table's format keeps."""
    form, gone = trained.format, list(set(before) - set(after))
    if not (gone and isinstance(form, TableFormat) and form.tasks):
        return trained
    tasks = [
        name
        for name, place in zip(form.tasks, TaskKeys(gone).positions(form.tasks), strict=True)
        if place < 0
    ]
    inputs = form.model_copy(update={"tasks": tasks})
    return replace(trained, preprocessing=trained.preprocessing.model_copy(update={"inputs": inputs}))


def _without(trained: Trained, known: Support, removal: Removal) -> Support:
    """Remove the rows from the examples, and from the unlabelled ones too, which often include them."""
    goes, is_found = removal.find(trained, Description.of(trained, known))
    if known.unlabelled is not None:
        stated = removal.rows.inputs
        inputs = known.rows.features[goes] if stated is None else stated
        if len(inputs):
            ours, theirs = keys(
                trained, Description(inputs=known.unlabelled.numpy()), Description(inputs=inputs)
            )
            is_found |= stated is not None and removal.rows.targets is None and np.isin(theirs, ours)
            known = replace(known, unlabelled=known.unlabelled[torch.from_numpy(ours < 0)])
    removal.require_found(is_found)
    note(f"Removed {counted(int(goes.sum()), 'example')}.")
    return known.taken(np.flatnonzero(~goes)).tidied()
