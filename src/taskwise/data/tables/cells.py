"""Reading cells as text, numbers or dates. An ambiguous cell raises an error and is never guessed."""

import unicodedata
from dataclasses import dataclass, field, replace
from typing import Annotated, Self

import numpy as np
import pandas as pd
from pydantic import Field

from taskwise.config import DataConfig
from taskwise.data.tables.calendar import Calendar, Hints, Times, are_dates, is_typed_time
from taskwise.data.tables.messages import where
from taskwise.data.tables.numbers import (
    CLOCK,
    CURRENCIES,
    PLAIN,
    Amounts,
    are_lists,
    as_floats,
    groups,
    matches,
)
from taskwise.errors import TaskwiseError, warn

TEXT = pd.StringDtype("pyarrow_numpy") if pd.__version__ < "2.3" else pd.StringDtype("pyarrow", np.nan)
"""Text in Arrow with NaN for what is missing, which is what `str` means from pandas 3 on."""

MISSING = ["", "na", "n/a", "n.a.", "nan", "null", "nil", "none", "missing", "<na>", "nat", "\\n"]
MISSING += ["-", "--", "–", "—", "?", ".", "#n/a", "#na", "#div/0!", "#value!", "#num!", "#ref!", "#null!"]

_DAY_AND_MONTH = r"^(?P<first>\d\d?)(?P<mark>[./-])(?P<second>\d\d?)[./-](?:\d{4}|\d\d)(?:[ T,].*)?$"
_POINTED_MONTH = r"(?:0?[1-9]|1[0-2])\.(?:19|20)\d\d|(?:19|20)\d\d\.(?:0[1-9]|1[0-2])"
_HOURS_IN = {CLOCK: 1, "day": 24}


def as_strings(column: pd.Series) -> pd.Series:
    """The cells as `TEXT`. Half of an emoji, which Arrow cannot hold, becomes a question mark."""
    try:
        return column.astype(TEXT)
    except UnicodeEncodeError:
        whole = [cell.encode(errors="replace").decode() if isinstance(cell, str) else cell for cell in column]
        return pd.Series(whole, column.index, object, column.name).astype(TEXT)


def as_text(column: pd.Series, keep_words: bool = False) -> pd.Series:
    """The cells as stripped text, with NaN for missing ones. Floats that are all whole lose their `.0`.

    Args:
        column: Cells of any type.
        keep_words: Count only empty cells as missing, and keep words such as `NA` and `none`.
    """
    column = _with_own_type(column)
    if pd.api.types.is_float_dtype(column) and (column.dropna().abs() < 2**53).all():
        column = column.astype("Int64") if (column.dropna() % 1 == 0).all() else column
    text = as_strings(column)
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


def header_key(name: object) -> str:
    """A column's name without the letter case, spacing and invisible marks that differ between files."""
    text = unicodedata.normalize("NFC", str(name)).replace("\ufeff", "").replace("\u200b", "")
    return " ".join(text.replace("_", " ").split()).casefold()


def holds_dates(column: pd.Series, format: str | None = None) -> bool:
    """Whether most of the cells are typed dates, or text in a known spelling of dates or in this `format`."""
    return not is_typed(column) and (
        is_typed_time(_with_own_type(column)) or are_dates(sample(column), format)
    )


@dataclass(frozen=True)
class Dialect:
    """How one table spells its numbers and dates. What is None is unknown, which few cells depend on.

    A run stores its training table's dialect, which settles what a later table leaves ambiguous.

    Attributes:
        decimal: The decimal mark.
        day_first: Whether dates such as 01/02/2024 give the day first.
        date_mark: The character between the day and the month in those dates.
        separator: The character between cells, if they come from a file.
        units: By `header_key`, the unit of each column of numbers that has one. It is None where units
            were not recorded, and then any percent or currency sign will do.
        calendars: By `header_key`, the calendar of each column of dates in the training table.
        hints: What this table and the settings say about how to read its dates.
    """

    decimal: str | None = None
    day_first: bool | None = None
    date_mark: str | None = None
    separator: str | None = None
    units: dict[str, str] | None = None
    calendars: dict[str, Calendar] = field(default_factory=dict)
    hints: Annotated[Hints, Field(exclude=True)] = field(default_factory=Hints)

    def __deepcopy__(self, memo: dict) -> Self:
        return self  # pandas copies a frame's attrs for every column that is taken from it

    @classmethod
    def of(
        cls, frame: pd.DataFrame, config: DataConfig | None = None, trained: "Dialect | None" = None
    ) -> Self:
        """What a sample of the cells proves, or else what the settings say, or else what training learned.

        Args:
            frame: The columns that may hold numbers or dates.
            config: The user's settings.
            trained: The training table's dialect, if this is a later table. Its units and calendars hold.
        """
        config, known = config or DataConfig(), trained or cls(units={})
        separator, units = frame.attrs.get("separator"), known.units
        decimal, day_first, date_mark = config.decimal or known.decimal, config.day_first, None
        if not all(map(pd.api.types.is_numeric_dtype, frame.dtypes)):  # some cells need reading
            text = _stacked(frame)
            amounts = Amounts(text)
            point, comma = amounts.fit("."), amounts.fit(",")
            numeric = _in_columns_of_numbers(text, point | comma)
            votes = {".": (numeric & point & ~comma).sum(), ",": (numeric & comma & ~point).sum()}
            if any(votes.values()):
                decimal = max(votes, key=votes.__getitem__)
            elif config.decimal is None:
                decimal = _likely_decimal(set(amounts.open_marks()[numeric]) - {""}, separator, known)
            proven, date_mark = _order_of_dates(text)
            same_country = known.date_mark in (None, date_mark) and {decimal, known.decimal} != {".", ","}
            choices = (proven, config.day_first, known.day_first if same_country else None)
            day_first = next((choice for choice in choices if choice is not None), None)
            if trained is None:
                units = _commonest(pd.Series(amounts.units, text.index)[numeric])
        hints = Hints(day_first, config.day_first, config.date_format, config.zone, config.irregular)
        return cls(decimal, day_first, date_mark, separator, units, known.calendars, hints)

    def with_calendars(self, frame: pd.DataFrame, order: object, tasks: np.ndarray) -> Self:
        """This dialect, with a calendar learned from each of a training table's columns of dates.

        Args:
            frame: The columns that may hold dates.
            order: The header of the order column, or None. Its numbers may be dates too, such as 201801.
            tasks: Each row's task, as an integer.
        """
        calendars = {}
        for header, column in frame.items():
            if holds_dates(column, self.hints.format) or (header == order and self._is_time(column)):
                cells = self._time_cells(column)
                calendars[header_key(header)] = Calendar.learn(cells, self.hints, tasks, header == order)
        return replace(self, calendars=calendars)

    def _is_time(self, order: pd.Series) -> bool:
        """Whether an order column is for a calendar to read or refuse: it holds codes, or no numbers."""
        if self.numeric_share(order) < 0.5 and not matches(sample(order), "(?i)true|false").all():
            if not matches(sample(order), r".*\d.*").any():
                raise TaskwiseError(
                    f"{where(order, as_text(order).notna())}, and --order needs numbers or dates. Number the "
                    "steps, or write them as 2024-01-31, 2024-01 or 2024 Q1."
                )
            return True
        return not self.unit(order.name) and Calendar.are_codes(self._as_numbers(order), self.hints)

    def calendar(self, name: object) -> Calendar | None:
        """The calendar of the column of that name, or None if training had no such column of dates."""
        return self.calendars.get(header_key(name))

    def unit(self, name: object) -> str:
        """The unit of the column of that name, which is empty if it has none."""
        return (self.units or {}).get(header_key(name), "")

    def numeric_share(self, column: pd.Series) -> float:
        """The share of the filled cells that are numbers in the column's unit, with either decimal mark."""
        cells = column.iloc[:0] if is_typed(column) else sample(column)
        if cells.empty or (matches(cells, PLAIN).all() and not self.unit(column.name)):
            return 1.0
        if are_lists(cells):
            return 0.0
        amounts = Amounts(cells)
        return float(((amounts.fit(".") | amounts.fit(",")) & self._in_unit(column.name, amounts)).mean())

    def warn_if_mostly_numbers(self, column: pd.Series, reading: str) -> None:
        """If a few words keep a column from being numbers, name the first. `reading` is what it became."""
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
        if (
            unit in _HOURS_IN
        ):  # pandas writes a duration as "2 days" or as "2 days 00:00:00", by its neighbours
            for other in set(_HOURS_IN) - {unit}:
                values = np.where(amounts.units == other, values * _HOURS_IN[other] / _HOURS_IN[unit], values)
        return values

    def _in_unit(self, name: object, amounts: Amounts) -> np.ndarray:
        """Which cells have the column's unit or none. A column with no unit may use one currency sign."""
        unit, present = self.unit(name), pd.unique(amounts.units)
        if self.units is None:
            accepted = ["", "%", *CURRENCIES]
        elif unit:
            accepted = [unit, *[""] * (unit != CLOCK), *(_HOURS_IN if unit in _HOURS_IN else ())]
        else:
            accepted = ["", *[sign for sign in present if sign in CURRENCIES][:1]]
        return pd.Series(amounts.units).isin(accepted).to_numpy()

    def clock(self, column: pd.Series) -> np.ndarray:
        """A column of dates in days since 1970 on the local clock, with NaN for missing cells."""
        return self.calendars[header_key(column.name)].clock(self._time_cells(column), self.hints)

    def days(self, column: pd.Series) -> np.ndarray:
        """A column of dates that has no calendar, in days since 1970 in UTC."""
        return Calendar(zones=["UTC"]).times(self._time_cells(column), self.hints).values

    def times(self, order: pd.Series) -> Times:
        """The cells of an order column as numbers, whether they are dates or not."""
        if (calendar := self.calendar(order.name)) is not None:
            return calendar.times(self._time_cells(order), self.hints)
        # A stored run may have no calendar for dates that it dropped as an input.
        return Times(self.days(order) if holds_dates(order) else self.numbers(order), {})

    def _time_cells(self, column: pd.Series) -> pd.Series:
        """The cells as a `Calendar` takes them."""
        if is_typed_time(typed := _with_own_type(column)):
            return typed
        if is_typed(column):
            return self._as_numbers(column)
        text = as_text(column)
        is_number = matches(text, r"\d+(?:[.,]\d+)?|\d\d,\d{3}(?:\.\d+)?")
        return self._as_numbers(column) if 2 * is_number.sum() > text.count() else text

    def _as_numbers(self, column: pd.Series) -> pd.Series:
        are_months = not is_typed(column) and matches(sample(column), _POINTED_MONTH).all()
        dialect = (
            replace(self, decimal=".") if are_months else self
        )  # the point of 10.2023 is no decimal mark
        return pd.Series(dialect.numbers(column), column.index, name=column.name)


def _with_own_type(column: pd.Series) -> pd.Series:
    """Objects and categories as the type that they have in common, if they have one."""
    if column.dtype != object and not isinstance(column.dtype, pd.CategoricalDtype):
        return column
    objects = column.astype(object)
    return objects if pd.api.types.infer_dtype(objects) == "string" else objects.infer_objects()


def _in_columns_of_numbers(text: pd.Series, is_number: np.ndarray) -> np.ndarray:
    """Which of the `_stacked` cells are in columns of numbers. Months such as 10.2023 and lists are not."""
    by_column = pd.DataFrame({"number": is_number, "month": matches(text, _POINTED_MONTH)}, text.index)
    shares = by_column.groupby(level=0).transform("mean")
    numeric = ((shares["number"] > 0.8) & (shares["month"] < 1)).to_numpy()
    with_commas = text.index[numeric & matches(text, ".*,.*")].unique()
    return numeric & ~text.index.isin([key for key in with_commas if are_lists(text.loc[[key]])])


def _order_of_dates(text: pd.Series) -> tuple[bool | None, str | None]:
    """Whether dates such as 13/02/2024 among these cells prove the day to come first, and their mark."""
    parts = {name: cells.drop_null() for name, cells in groups(text, _DAY_AND_MONTH).items()}
    day_first, month_first = (bool((as_floats(parts[name]) > 12).any()) for name in ("first", "second"))
    return day_first if day_first != month_first else None, parts["mark"][0].as_py() if len(
        parts["mark"]
    ) else None


def _stacked(frame: pd.DataFrame) -> pd.Series:
    """A sample of all the cells that need reading, as one series that is indexed by `header_key`."""
    rows = min(5000, 200_000 // max(frame.shape[1], 1))
    untyped = frame.loc[:, [not pd.api.types.is_numeric_dtype(dtype) for dtype in frame.dtypes]]
    cells = untyped.iloc[:: len(frame) // rows + 1].to_numpy(object).T
    keys = np.repeat(np.array([header_key(name) for name in untyped.columns], object), cells.shape[1])
    return as_text(as_strings(pd.Series(cells.ravel(), keys, object))).dropna()


def _likely_decimal(marks: set[str], separator: str | None, trained: Dialect) -> str | None:
    """The decimal mark of a table in which every cell with a mark is ambiguous, as 1,250 is."""
    usual = None if separator in (";", "\t", "|", " ") else "."
    expected = {usual, trained.decimal} - {None}
    if len(marks) == 1 and marks <= expected:
        return marks.pop()
    if trained.decimal and (not marks or separator == trained.separator):
        return trained.decimal
    return usual if marks and expected == {"."} else None


def _commonest(units: pd.Series) -> dict[str, str]:
    """The commonest unit of each column that usually has one. `units` is indexed by the cells' columns."""
    counts = units.rename_axis("column").reset_index(name="unit").value_counts().reset_index()
    commonest = counts.drop_duplicates("column")
    return {column: unit for column, unit in zip(commonest["column"], commonest["unit"], strict=True) if unit}
