"""Reading cells as numbers, dates or text. What is ambiguous is an error, never a guess."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from taskwise.errors import TaskwiseError

_MISSING = ["", "na", "n/a", "n.a.", "nan", "null", "nil", "none", "missing", "<na>", "nat", "\\n"]
_MISSING += ["-", "--", "–", "—", "?", ".", "#n/a", "#na", "#div/0!", "#value!", "#num!", "#ref!", "#null!"]
_PLAIN = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
_NUMBER = {
    ".": rf"{_PLAIN}|[+-]?[1-9]\d{{0,2}}(?:,\d{{2,3}})*,\d{{3}}(?:\.\d*)?",
    ",": r"[+-]?(?:\d+,?\d*|,\d+)(?:[eE][+-]?\d+)?|[+-]?[1-9]\d{0,2}(?:\.\d{3})+(?:,\d*)?",
}
_DAY_MONTH = r"^(\d{1,2})[./-](\d{1,2})[./-](?:\d{4}|\d{2})(?:[ T,].*)?$"
_NAMED_MONTH = r"(?i)(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = (
    r"\d{4}[./-]\d{1,2}[./-]\d{1,2}(?:[ T].*)?|\d{4}-\d{2}"
    r"|\d{1,2}[./-]\d{1,2}[./-](?:\d{4}|\d{2})(?:[ T,].*)?"
    rf"|(?i:(?:\d{{1,2}}[ .-]*)?{_NAMED_MONTH[4:]}[ ,-]*(?:\d{{1,2}}[ ,]+)?\d{{2,4}}(?:[ ,].*)?)"
)


def as_text(column: pd.Series, keep_words: bool = False) -> pd.Series:
    """Stripped text, with missing cells as NA. With `keep_words` only empty cells are missing."""
    if pd.api.types.is_float_dtype(column) and (column.dropna().abs() < 2**53).all():
        column = column.astype("Int64") if (column.dropna() % 1 == 0).all() else column
    text = column.astype("str").str.replace("\u200b", "").str.strip()
    if text.str.contains(r"[^\x00-\x7f]").any():  # normalising is slow, and changes no ASCII
        text = text.str.normalize("NFC")
    return text.mask(text == "" if keep_words else text.str.lower().isin(_MISSING))


def _bare(text: pd.Series) -> pd.Series:
    """Without currency signs, percent signs and grouping spaces, and with plain minus signs."""
    text = text.str.replace("[$€£¥%'’ \u00a0\u202f\u2009]", "", regex=True).str.replace(
        "[−–]", "-", regex=True
    )
    return text.str.replace(r"^\((.*)\)$", r"-\1", regex=True).str.replace(
        r"^([\d.,]+)-$", r"-\1", regex=True
    )


def _is_typed(column: pd.Series) -> bool:
    return pd.api.types.is_numeric_dtype(column) or pd.api.types.is_bool_dtype(column)


def where(column: pd.Series, bad: pd.Series | np.ndarray) -> str:
    position = int(np.argmax(np.asarray(bad)))
    return f"Column {column.name!r} has {str(column.iloc[position])!r} in row {column.index[position]}"


@dataclass(frozen=True)
class Dialect:
    """How one table spells its numbers and dates. None is open: it matters only if a cell is ambiguous."""

    decimal: str | None = None
    day_first: bool | None = None

    @classmethod
    def of(cls, frame: pd.DataFrame, decimal: str | None = None, day_first: bool | None = None) -> "Dialect":
        """The decimal mark that the cells prove, else the one given, else the separator's usual one."""
        votes = dict.fromkeys(_NUMBER, 0)
        for _, column in frame.iloc[:: len(frame) // 5000 + 1].items():
            if not _is_typed(column):
                bare = _bare(as_text(column).dropna())
                point, comma = (bare.str.fullmatch(pattern) for pattern in _NUMBER.values())
                if (point | comma).mean() > 0.8:
                    votes["."] += int((point & ~comma).sum())
                    votes[","] += int((comma & ~point).sum())
        if any(votes.values()):
            return cls(max(votes, key=votes.__getitem__), day_first)
        return cls(decimal or (None if frame.attrs.get("separator") in (";", "\t", "|") else "."), day_first)

    def numeric_share(self, column: pd.Series) -> float:
        if _is_typed(column):
            return 1.0
        bare = _bare(as_text(column.iloc[:: len(column) // 5000 + 1]).dropna())
        return float(bare.str.fullmatch(f"{_NUMBER['.']}|{_NUMBER[',']}").mean()) if len(bare) else 1.0

    def numbers(self, column: pd.Series) -> np.ndarray:
        """float64, with NaN for missing cells."""
        values = column.to_numpy(np.float64, na_value=np.nan) if _is_typed(column) else self._parsed(column)
        if np.isinf(values).any():
            raise TaskwiseError(f"{where(column, np.isinf(values))}. Make it finite, or leave it empty.")
        return values

    def _parsed(self, column: pd.Series) -> np.ndarray:
        text = column.astype("str")
        if self.decimal == "." and text.str.fullmatch(_PLAIN).all():
            return text.astype("float64[pyarrow]").to_numpy(np.float64)
        text = as_text(column)
        bare = _bare(text)
        if self.decimal is None and (marked := bare.str.fullmatch(r"[+-]?\d+[.,]\d{3}")).any():
            raise TaskwiseError(
                f"{where(column, marked)}, which could be a fraction or thousands. Say which mark is the "
                "decimal one, with --set data.decimal=. or --set data.decimal=,"
            )
        mark = self.decimal or "."
        if (bad := text.notna() & ~bare.str.fullmatch(_NUMBER[mark])).any():
            raise TaskwiseError(
                f"{where(column, bad)}, where a number with {mark!r} as its decimal mark belongs. Correct "
                f"it, leave it empty, or list the column in --set data.categorical='[\"{column.name}\"]'."
            )
        plain = bare.str.replace("," if mark == "." else ".", "").str.replace(",", ".")
        values = plain.astype("float64[pyarrow]").to_numpy(np.float64, na_value=np.nan)
        return np.where(text.str.contains("%", regex=False), values / 100, values)

    def days(self, column: pd.Series) -> np.ndarray:
        """Days since 1970, with NaN for missing cells."""
        if pd.api.types.is_datetime64_any_dtype(column):
            dates = pd.to_datetime(column, utc=True)
        else:
            text = as_text(column)
            day_first, ordered = self.reads_day_first(column), text.str.fullmatch(_DAY_MONTH)
            dates = pd.to_datetime(text.mask(ordered), format="mixed", errors="coerce", utc=True).fillna(
                pd.to_datetime(
                    text.where(ordered), format="mixed", dayfirst=bool(day_first), errors="coerce", utc=True
                )
            )
            if (bad := text.notna() & (dates.isna() | ~text.str.fullmatch(_DATE))).any():
                raise TaskwiseError(f"{where(column, bad)}, where a date belongs. Write it as 2024-01-31.")
        return ((dates - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1)).to_numpy(
            np.float64, na_value=np.nan
        )

    def reads_day_first(self, column: pd.Series) -> bool | None:
        """Whether dates such as 01/02/2024 give the day first. None if the column has none of that form."""
        text = as_text(column)
        parts = text.str.extract(_DAY_MONTH).astype(float)
        day_first, month_first = parts[0] > 12, parts[1] > 12
        if day_first.any() and month_first.any():
            raise TaskwiseError(f"{where(column, month_first)}, but others put the day first. Use one order.")
        if day_first.any() or month_first.any():
            return bool(day_first.any())
        if self.day_first is None and (open_ := parts[0].notna() & (parts[0] != parts[1])).any():
            raise TaskwiseError(
                f"{where(column, open_)}, which could give the day or the month first. Write dates as "
                "2024-01-31, or say which with --set data.day_first=true or false."
            )
        return self.day_first


def holds_dates(column: pd.Series) -> bool:
    if pd.api.types.is_datetime64_any_dtype(column):
        return True
    sample = pd.Series(dtype="str") if _is_typed(column) else as_text(column.iloc[:5000]).dropna()
    return len(sample) > 0 and bool(sample.str.fullmatch(_DATE).mean() > 0.8)


def header_key(name: object) -> str:
    return re.sub(r"[\s_]+", " ", str(name).replace("\ufeff", "").replace("\u200b", "")).strip().casefold()
