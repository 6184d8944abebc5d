"""Telling a last row of totals from a last row of data that happens to say `total` or `average`."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from taskwise.data.tables.numbers import Amounts
from taskwise.errors import warn

_SUMMARY = re.compile(r"(?i)(grand )?(totals?|sum|average|avg|mean)( ?\(.*\))? ?:?")


def without_totals(path: Path, table: pd.DataFrame) -> pd.DataFrame:
    """Leave out the last rows if each has a word such as Total, and numbers that sum up the rows above."""
    words = [_summary_word(table, -back) for back in range(1, min(4, len(table) - 1))]
    count = [*words, None].index(None)
    if not count:
        return table
    data = table.iloc[:-count]
    summaries = [row for row in table.index[-count:] if _sums_up(table.loc[row], data)]
    for row, word in zip(table.index[::-1], words[:count], strict=False):
        if row in summaries:
            warn(f"Left out row {row} of {path}, which says {word!r} and is a summary of the rows above.")
        else:
            warn(f"Row {row} of {path} says {word!r} but does not sum up the rows above, so it is kept.")
    return table.drop(index=summaries)


def _summary_word(table: pd.DataFrame, position: int) -> str | None:
    """The row's word such as Total, if it has one. A word that recurs in its column is only a category."""
    for name, cell in table.iloc[position].items():
        if _SUMMARY.fullmatch(cell.strip()) and (table[name] == cell).sum() == 1:
            return cell
    return None


def _sums_up(row: pd.Series, data: pd.DataFrame) -> bool:
    """Whether most of the row's numbers are their column's sum or mean, but for rounding."""
    agreements = []
    for name, cell in row.items():
        amounts = Amounts(pd.concat([data[name], pd.Series([cell], dtype=data[name].dtype)]).str.strip())
        values = amounts.values(max(".,", key=lambda mark: amounts.fit(mark).sum()))
        above, last = values[:-1][np.isfinite(values[:-1])], values[-1]
        if np.isfinite(last) and len(above) and (above != last).any():
            rounding = 0.5 * 10.0 ** -len("".join(re.findall(r"[.,](\d+)\s*$", cell)))
            agreements.append(bool(np.isclose([above.sum(), above.mean()], last, 1e-3, rounding).any()))
    return agreements.count(True) > len(agreements) / 2
