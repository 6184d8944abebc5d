"""What is decided from a table of histories as a whole, whether it is in memory or in partitions."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from taskwise.compute.console import note
from taskwise.compute.randomness import generator
from taskwise.data.tables.cells import header_key
from taskwise.data.tables.headers import Headers
from taskwise.defaults.series import SHORT_HISTORY
from taskwise.errors import TaskwiseError, listing, warn

_MOST_SERIES, _MOST_ROWS = 1000, 150_000  # that a run is fitted on
_MANY_SHORT = 0.05  # the share of short series from which a series' attributes are worth learning from


@dataclass(frozen=True)
class Survey:
    """The roles of a table's columns, and the sizes of its series.

    Attributes:
        header: The table without its rows.
        keys: The headers of the columns that name a series, as `order` and `target` are of those columns.
        attributes: The keys, and the other columns that never change within a series, such as its region.
        sizes: How many values each series has, in the order of their first rows.
    """

    header: pd.DataFrame
    keys: list
    order: object
    target: object
    attributes: list
    sizes: np.ndarray

    def known_ahead(self, future: pd.DataFrame | None, dropped: list[str]) -> list:
        """List the columns that change within a series and that the `future` has, and say which it lacks."""
        unread = {*map(header_key, [self.order, self.target, *self.attributes, *dropped])}
        changing = [name for name in self.header.columns if header_key(name) not in unread]
        known = [
            name for name in changing if future is not None and Headers(future).find(str(name)) is not None
        ]
        if unknown := listing(name for name in changing if name not in known):
            if future is None:
                note(f"Not used: {unknown}. If you know their coming values, give those with --future.")
            else:
                warn(f"The future lacks these columns, so the forecast does without them: {unknown}.")
        return known

    def unused(self, known_ahead: list, has_new_series: bool) -> list[str]:
        """List the columns to drop. A series' history says more than its attributes, unless it is short."""
        is_needed = known_ahead or has_new_series or (self.sizes < SHORT_HISTORY).mean() >= _MANY_SHORT
        used = [self.order, self.target, *known_ahead, *(self.attributes if is_needed else [])]
        lone_key = self.keys if len(self.keys) == 1 else []
        return [str(name) for name in self.header.columns if name not in [*used, *lone_key]]

    def require_groups(self, names: list[str], known_ahead: list) -> None:
        """Refuse to total by a column whose coming values are not known."""
        for name in map(Headers(self.header).require, names):
            if name not in [self.order, *self.attributes, *known_ahead]:
                raise TaskwiseError(
                    f"Column {name!r} changes within a series, so its coming values are not known to total "
                    "by. Give each series one value in it, or give its coming values with --future."
                )

    def for_fitting(self, seed: int) -> np.ndarray:
        """Choose among the series that have something to learn from: all of them, or a sample of many."""
        drawn = generator(seed, "series").permutation(np.flatnonzero(self.sizes > 1))
        count = min(_MOST_SERIES, max(int((self.sizes[drawn].cumsum() <= _MOST_ROWS).sum()), 30))
        if count < len(drawn):
            note(f"Fitting on {count:,} of the {len(self.sizes):,} series, and forecasting all of them.")
        return drawn[:count] if len(drawn) else np.arange(min(len(self.sizes), _MOST_SERIES))
