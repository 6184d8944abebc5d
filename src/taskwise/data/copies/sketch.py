"""What a run remembers of its training tasks or classes, so that it knows them again without their rows."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from taskwise.config import DataConfig
from taskwise.data.collection import Collection
from taskwise.data.comparable import Comparable
from taskwise.data.copies.keys import (
    Keyed,
    are_first,
    combined,
    counts,
    hashed,
    holds_codes,
    steps_of,
    target_column,
    unit_numbers,
    without_identifiers,
)
from taskwise.data.copies.rows import occurrence
from taskwise.data.copies.units import are_telling, are_varied, unit_hashes
from taskwise.data.formats import format_of

_SAMPLED = 16  # rows of each unit
_ENOUGH = (0.5, 3)  # the share and the number of sampled rows that must be found again
_ENOUGH_PORTABLE = (0.125, 2)  # a perceptual hash often changes when an image is saved again
_ENOUGH_NAMED = (0.9, 5)  # rows that chance could give another task must nearly all agree
_NONE = np.iinfo(np.uint64).max


@dataclass(frozen=True)
class Sketch:
    """A bottom-k sketch of each unit: the smallest few hashes of its rows, and one hash of all of them.

    Attributes:
        columns: The names of the input columns that are hashed.
        steps: The rounding of each of those columns, and last that of the target.
        samples: The (units, 16) smallest hashes in ascending order, padded with the largest integer. Where
            another task could have most of the rows by chance, each is hashed with the unit's name.
        wholes: The hash of each unit's set of rows. Where chance could give another task the same set, the
            unit's name is hashed with it.
    """

    columns: list[str]
    steps: list[float]
    samples: np.ndarray
    wholes: np.ndarray

    @classmethod
    def of(cls, data: Collection, config: DataConfig) -> Self:
        """The sketch of the examples that a run is trained on."""
        comparable = format_of(data).comparable(data, config)
        rows, columns = Keyed.of(data, config, comparable), _portable(comparable)
        columns = without_identifiers(columns, config)
        columns = columns[[name for name, cells in columns.items() if _is_used(name, cells, config)]]
        steps = steps_of(columns, rows.units) + steps_of(target_column(data), rows.units)
        hashes = _hashes(data, columns, steps)
        is_first = are_first(rows.units, hashes)
        is_sampled = is_first & are_telling(rows) & (counts(hashes, among=is_first) == 1)
        # A unit that has few rows of its own would be matched by chance.
        is_sampled &= (np.bincount(rows.units, is_sampled) >= np.bincount(rows.units, is_first) / 2)[
            rows.units
        ]
        is_varied, names = are_varied(rows), _names(data)
        needs_name = is_first & (is_varied & (np.bincount(rows.units, is_sampled) == 0))[rows.units]
        sampled = np.where(needs_name, combined(hashes, names[rows.units]), hashes)
        samples = _smallest(sampled, rows.units, is_sampled | needs_name)
        wholes = unit_hashes(hashes, rows.units)
        wholes = np.where(is_varied, wholes, combined(wholes, names))
        return cls(list(map(str, columns)), steps, samples, wholes)

    def recognises(self, data: Collection, config: DataConfig) -> np.ndarray | None:
        """Whether each unit of `data` is a sketched one, or None if the data lacks the sketched columns."""
        comparable = format_of(data).comparable(data, config)
        columns = _portable(comparable).rename(columns=str)
        if set(self.columns) <= set(columns):
            columns = columns[self.columns]
        elif columns.shape[1] != len(self.columns):  # an array stands for a table by position
            return None
        hashes, units, names = _hashes(data, columns, self.steps), unit_numbers(data), _names(data)
        wholes = unit_hashes(hashes, units)
        is_known = np.isin(wholes, self.wholes) | np.isin(combined(wholes, names), self.wholes)
        is_known |= self._shares_rows(
            hashes, units, _ENOUGH if comparable.portable is None else _ENOUGH_PORTABLE
        )
        return is_known | self._shares_rows(combined(hashes, names[units]), units, _ENOUGH_NAMED)

    def _shares_rows(self, hashes: np.ndarray, units: np.ndarray, enough: tuple[float, int]) -> np.ndarray:
        """Whether each unit has enough of one sample's hashes, both as a share and as a number."""
        new = pd.DataFrame({"new": units, "hash": hashes}).drop_duplicates()
        old, places = np.nonzero(self.samples != _NONE)
        hits = new.merge(pd.DataFrame({"old": old, "hash": self.samples[old, places]}))[["new", "old"]]
        members, distinct = new.groupby("new").indices, new["hash"].to_numpy()
        is_known, (share, fewest) = np.zeros(len(members), bool), enough
        for (unit, original), count in hits.value_counts().loc[lambda count: count >= 2].items():
            own, sample = distinct[members[unit]], self.samples[original]
            # Only hashes up to the sample's largest could have been sampled.
            possible = min((own <= sample[-1]).sum(), (sample != _NONE).sum())
            is_known[unit] |= count >= max(share * possible, min(len(own), fewest))
        return is_known

    def tensors(self) -> dict[str, Tensor]:
        """The sketch as a run stores it."""
        layout = json.dumps({"columns": self.columns, "steps": self.steps}).encode()
        hashes = np.column_stack([self.wholes, self.samples]).view(np.int64)
        return {"hashes": torch.from_numpy(hashes), "layout": torch.tensor(list(layout), dtype=torch.uint8)}

    @classmethod
    def restored(cls, tensors: Mapping[str, Tensor]) -> Self | None:
        """The sketch in these tensors, or None if the run stores none."""
        if not tensors:
            return None
        layout = json.loads(tensors["layout"].numpy().tobytes())
        hashes = tensors["hashes"].numpy().view(np.uint64)
        return cls(layout["columns"], layout["steps"], hashes[:, 1:], hashes[:, 0])


def _smallest(hashes: np.ndarray, units: np.ndarray, is_sampled: np.ndarray) -> np.ndarray:
    """Each unit's smallest hashes among the sampled ones, in ascending order and padded."""
    order = np.flatnonzero(is_sampled)[np.argsort(hashes[is_sampled])]
    places = occurrence(units[order])
    order, places = order[places < _SAMPLED], places[places < _SAMPLED]
    samples = np.full((units.max() + 1, _SAMPLED), _NONE)
    samples[units[order], places] = hashes[order]
    return samples


def _portable(comparable: Comparable) -> pd.DataFrame:
    return comparable.columns if comparable.portable is None else comparable.portable


def _is_used(name: object, cells: pd.Series, config: DataConfig) -> bool:
    """A run ignores columns that are constant or whose codes seldom repeat, so later data may lack them."""
    values = (cells if cells.dtype.kind == "O" else cells.iloc[:: len(cells) // 1000 + 1]).nunique()
    return values > 1 and not (holds_codes(name, cells, config) and values > max(20, cells.count() / 2))


def _hashes(data: Collection, columns: pd.DataFrame, steps: list[float]) -> np.ndarray:
    return combined(hashed(columns, steps[:-1]), hashed(target_column(data), steps[-1:]))


def _names(data: Collection) -> np.ndarray:
    return pd.util.hash_array(np.array(list(data.units), object))
