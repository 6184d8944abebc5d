"""Reading cells as text, numbers or dates. What is ambiguous is an error, never a guess."""

import unicodedata
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from taskwise.data.tables.dates import DATE, day_and_month, in_days, parse_dates
from taskwise.data.tables.numbers import CLOCK, CURRENCIES, PLAIN, Amounts, as_floats, matches
from taskwise.errors import TaskwiseError, warn

TEXT = pd.StringDtype("pyarrow_numpy") if pd.__version__ < "2.3" else pd.StringDtype("pyarrow", np.nan)
"""Text in Arrow with NaN for what is missing, which is what `str` means from pandas 3 on."""

MISSING = ["", "na", "n/a", "n.a.", "nan", "null", "nil", "none", "missing", "<na>", "nat", "\\n"]
MISSING += ["-", "--", "–", "—", "?", ".", "#n/a", "#na", "#div/0!", "#value!", "#num!", "#ref!", "#null!"]


def as_text(column: pd.Series, keep_words: bool = False) -> pd.Series:
    """Stripped text, with missing cells as NaN. A whole number reads the same whatever its type.

    Args:
        column: Cells of any type.
        keep_words: Take only empty cells for missing, and not words such as `NA` or `none`.
    """
    if column.dtype == object or isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object).infer_objects()
    if pd.api.types.is_float_dtype(column) and (column.dropna().abs() < 2**53).all():
        column = column.astype("Int64") if (column.dropna() % 1 == 0).all() else column
    text = column.astype(TEXT)
    if text.str.contains(r"[^\x00-\x7f]").any():  # normalising is slow, and changes no ASCII
        text = text.str.replace("\u200b", "").str.normalize("NFC")
    text = text.str.strip()
    return text.mask(text == "" if keep_words else text.str.lower().isin(MISSING))


def is_typed(column: pd.Series) -> bool:
    """Whether the cells are numbers or truth values already, and need no reading."""
    return pd.api.types.is_numeric_dtype(column) or pd.api.types.is_bool_dtype(column)


def sample(column: pd.Series, most: int = 5000) -> pd.Series:
    """Evenly spaced cells that are not missing, as text: enough to tell what kind of column this is."""
    filled = column if len(column) <= most else column[column.notna() & (column != "")]
    return as_text(filled.iloc[:: len(filled) // most + 1]).dropna()


def where(column: pd.Series, bad: pd.Series | np.ndarray) -> str:
    """The start of a message, which names the first bad cell."""
    position = int(np.argmax(np.asarray(bad)))
    cell = str(column.iloc[position])[:80]
    return f"Column {column.name!r} has {cell!r} in row {column.index[position]}"


def header_key(name: object) -> str:
    """A column's name without the letter case, spacing and invisible marks that differ between files."""
    text = unicodedata.normalize("NFC", str(name)).replace("\ufeff", "").replace("\u200b", "")
    return " ".join(text.replace("_", " ").split()).casefold()


def holds_dates(column: pd.Series) -> bool:
    """Whether most of the cells are dates."""
    if pd.api.types.is_datetime64_any_dtype(column):
        return True
    cells = column.iloc[:0] if is_typed(column) else sample(column)
    return len(cells) > 0 and bool(matches(cells, DATE).mean() > 0.8)


@dataclass(frozen=True)
class Dialect:
    """How one table spells its numbers and dates. None is open: it matters only if a cell is ambiguous.

    A run stores its training table's, which settles what a later table leaves open.

    Attributes:
        decimal: The decimal mark.
        day_first: Whether dates such as 01/02/2024 give the day first.
        date_mark: What parts the day from the month in those dates.
        separator: What parts the cells, if they come from a file.
        units: By `header_key`, the unit of each column of numbers that has one. It is None where units
            were not recorded, and then any percent or currency sign will do.
    """

    decimal: str | None = None
    day_first: bool | None = None
    date_mark: str | None = None
    separator: str | None = None
    units: dict[str, str] | None = None

    def __deepcopy__(self, memo: dict) -> Self:
        return self  # pandas copies a frame's attrs for every column that is taken from it

    @classmethod
    def of(
        cls,
        frame: pd.DataFrame,
        decimal: str | None = None,
        day_first: bool | None = None,
        trained: "Dialect | None" = None,
    ) -> Self:
        """What a sample of the cells proves, or else what was set, or else what training learned.

        Args:
            frame: The columns that may hold numbers or dates.
            decimal: The user's setting for the decimal mark.
            day_first: The user's setting for the order of dates.
            trained: The training table's dialect, if this is a later table. Its units hold here too.
        """
        separator = frame.attrs.get("separator")
        if all(map(pd.api.types.is_numeric_dtype, frame.dtypes)):  # no cell needs reading
            known = trained or cls(units={})
            return cls(decimal or known.decimal, day_first, None, separator, known.units)
        text = _stacked(frame)
        amounts = Amounts(text)
        point, comma = amounts.fit("."), amounts.fit(",")
        numeric = pd.Series(point | comma, text.index).groupby(level=0).transform("mean").to_numpy() > 0.8
        votes = {".": (numeric & point & ~comma).sum(), ",": (numeric & comma & ~point).sum()}
        if any(votes.values()):
            decimal = max(votes, key=votes.__getitem__)
        elif decimal is None:
            decimal = _likely_decimal(set(amounts.open_marks()[numeric]) - {""}, separator, trained or cls())
        dates = day_and_month(text)
        date_mark = dates["mark"].iloc[0] if len(dates) else None
        if (dates["first"] > 12).any() != (dates["second"] > 12).any():
            day_first = bool((dates["first"] > 12).any())
        elif day_first is None and trained is not None:
            same_country = trained.date_mark in (None, date_mark) and {decimal, trained.decimal} != {".", ","}
            day_first = trained.day_first if same_country else None
        units = (
            _commonest(pd.Series(amounts.units, text.index)[numeric]) if trained is None else trained.units
        )
        return cls(decimal, day_first, date_mark, separator, units)

    def unit(self, name: object) -> str:
        """The unit of the column of that name, which is empty if it has none."""
        return (self.units or {}).get(header_key(name), "")

    def numeric_share(self, column: pd.Series) -> float:
        """The share of the filled cells that are numbers in the column's unit, with either decimal mark."""
        cells = column.iloc[:0] if is_typed(column) else sample(column)
        if cells.empty or (matches(cells, PLAIN).all() and not self.unit(column.name)):
            return 1.0
        amounts = Amounts(cells)
        return float(((amounts.fit(".") | amounts.fit(",")) & self._in_unit(column.name, amounts)).mean())

    def warn_if_mostly_numbers(self, column: pd.Series, reading: str) -> None:
        """Name the cell that has a column of numbers read as something else, which `reading` says."""
        if not is_typed(column) and 0.5 < self.numeric_share(column) < 1:
            text = as_text(column)
            amounts = Amounts(text)
            is_number = (amounts.fit(".") | amounts.fit(",")) & self._in_unit(column.name, amounts)
            warn(
                f"{where(column, text.notna().to_numpy() & ~is_number)} among numbers, so the column is "
                f"read as {reading}. If that is a slip, correct it or leave it empty."
            )

    def numbers(self, column: pd.Series) -> np.ndarray:
        """The cells in float64, with NaN for missing ones. Percentages are shares, and times are hours."""
        plain = PLAIN if self.decimal == "." else r"[+-]?\d+"
        if is_typed(column) and not pd.api.types.is_complex_dtype(column):
            values = column.to_numpy(np.float64, na_value=np.nan)
        elif self.unit(column.name) in ("%", CLOCK):
            values = self._parsed(column)
        elif column.dtype == TEXT and matches(column, plain).all():  # most columns need no cleaning
            values = as_floats(column)
        else:
            text = as_text(column)
            values = as_floats(text) if matches(text.dropna(), plain).all() else self._parsed(column)
        if np.isinf(values).any():
            raise TaskwiseError(f"{where(column, np.isinf(values))}. Make it finite, or leave it empty.")
        return values

    def _parsed(self, column: pd.Series) -> np.ndarray:
        text = as_text(column)
        filled = text.notna().to_numpy()
        if filled.any() and matches(text, "(?i)true|false")[filled].all():
            return np.where(filled, matches(text, "(?i)true"), np.nan)
        amounts, mark = Amounts(text), self.decimal
        if mark is None and (is_open := amounts.open_marks() != "").any():
            raise TaskwiseError(
                f"{where(column, is_open)}, which could be a fraction or thousands. Say which mark is the "
                "decimal one, with --set data.decimal=. or --set data.decimal=,"
            )
        values = amounts.values(mark or ".")
        if (bad := filled & np.isnan(values)).any():
            raise TaskwiseError(
                f"{where(column, bad)}, where a number with {mark or '.'!r} as its decimal mark belongs. "
                "Correct it, or leave it empty. If the column holds categories, fit with "
                f"--set data.categorical='[\"{column.name}\"]'."
            )
        unit = self.unit(column.name)
        lacks_percent = (unit == "%") & (amounts.units == "") & (np.abs(values) > 1)
        if (bad := filled & (~self._in_unit(column.name, amounts) | lacks_percent)).any():
            usual = f"numbers in {unit}" if unit else "numbers without a unit"
            raise TaskwiseError(f"{where(column, bad)}, but it holds {usual}. Write this one in that way.")
        return values

    def _in_unit(self, name: object, amounts: Amounts) -> np.ndarray:
        """A cell may leave out the column's unit. A column without one may have a single currency sign."""
        unit, present = self.unit(name), pd.unique(amounts.units)
        if self.units is None:
            accepted = ["", "%", *CURRENCIES]
        elif unit:
            accepted = [unit] if unit == CLOCK else [unit, ""]
        else:
            accepted = ["", *[sign for sign in present if sign in CURRENCIES][:1]]
        return pd.Series(amounts.units).isin(accepted).to_numpy()

    def days(self, column: pd.Series) -> np.ndarray:
        """The cells in days since 1970, with NaN for missing ones."""
        if pd.api.types.is_datetime64_any_dtype(column):
            return in_days(column)
        text = as_text(column)
        days = parse_dates(text, bool(self.reads_day_first(column)))
        if (bad := text.notna() & np.isnan(days)).any():
            raise TaskwiseError(f"{where(column, bad)}, where a date belongs. Write it as 2024-01-31.")
        return days

    def reads_day_first(self, column: pd.Series) -> bool | None:
        """Whether this column's dates such as 01/02/2024 give the day first, or None if nothing says."""
        dates = day_and_month(as_text(column).reset_index(drop=True)).reindex(range(len(column)))
        day_first, month_first = dates["first"] > 12, dates["second"] > 12
        if day_first.any() and month_first.any():
            raise TaskwiseError(f"{where(column, month_first)}, but others put the day first. Use one order.")
        if day_first.any() or month_first.any():
            return bool(day_first.any())
        if self.day_first is None and (is_open := (dates["first"] - dates["second"]).abs() > 0).any():
            raise TaskwiseError(
                f"{where(column, is_open)}, which could give the day or the month first. Write dates as "
                "2024-01-31, or say which with --set data.day_first=true or false."
            )
        return self.day_first


def _stacked(frame: pd.DataFrame) -> pd.Series:
    """A sample of all the cells that need reading, as one series that is indexed by `header_key`."""
    rows = min(5000, 200_000 // max(frame.shape[1], 1))
    untyped = frame.loc[:, [not pd.api.types.is_numeric_dtype(dtype) for dtype in frame.dtypes]]
    cells = untyped.iloc[:: len(frame) // rows + 1].to_numpy(object).T
    keys = np.repeat(np.array([header_key(name) for name in untyped.columns], object), cells.shape[1])
    return as_text(pd.Series(cells.ravel(), keys, object).astype(TEXT)).dropna()


def _likely_decimal(marks: set[str], separator: str | None, trained: Dialect) -> str | None:
    """The decimal mark of a table whose only marks are those in cells such as 1,250."""
    usual = None if separator in (";", "\t", "|", " ") else "."
    expected = {usual, trained.decimal} - {None}
    if len(marks) == 1 and marks <= expected:
        return marks.pop()
    if trained.decimal and (not marks or separator == trained.separator):
        return trained.decimal
    return usual if marks and expected == {"."} else None


def _commonest(units: pd.Series) -> dict[str, str]:
    """From cells' units, which are indexed by their column, each column's commonest unless it is empty."""
    counts = units.rename_axis("column").reset_index(name="unit").value_counts().reset_index()
    commonest = counts.drop_duplicates("column")
    return {column: unit for column, unit in zip(commonest["column"], commonest["unit"], strict=True) if unit}
