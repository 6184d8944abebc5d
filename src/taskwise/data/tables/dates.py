"""The ways in which people spell dates."""

import numpy as np
import pandas as pd

from taskwise.data.tables.numbers import matches

_TIME = r"(?:[ T,].{0,30})?"
_YEAR_LAST = rf"\d{{1,2}}[./-]\d{{1,2}}[./-](?:\d{{4}}|\d{{2}}){_TIME}"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
DATE = (
    rf"\d{{4}}[./-]\d{{1,2}}[./-]\d{{1,2}}{_TIME}|\d{{4}}-\d{{2}}|{_YEAR_LAST}"
    rf"|(?i:(?:\d{{1,2}}[ .-]*)?{_MONTH}[ ,-]*(?:\d{{1,2}}[ ,]+)?\d{{2,4}}{_TIME})"
)


def day_and_month(text: pd.Series) -> pd.DataFrame:
    """For dates such as 01/02/2024: the `first` and `second` numbers and the `mark` between; else NaN."""
    ordered = text[matches(text, _YEAR_LAST)]
    codes, distinct = pd.factorize(ordered)
    parts = pd.Series(distinct).str.extract(r"^(?P<first>\d+)(?P<mark>.)(?P<second>\d+)")
    return parts.astype({"first": float, "second": float}).take(codes).set_axis(ordered.index)


def parse_dates(text: pd.Series, day_first: bool) -> np.ndarray:
    """Days since 1970, with NaN for every cell that is no date. `day_first` is for years that come last."""
    codes, distinct = pd.factorize(text.where(matches(text, DATE)))
    cells, days = pd.Series(distinct), np.full(len(distinct) + 1, np.nan)
    year_last = matches(cells, _YEAR_LAST)
    for chosen, order in ((year_last, day_first), (~year_last, False)):
        dates = pd.to_datetime(cells[chosen], format="mixed", dayfirst=order, errors="coerce", utc=True)
        days[:-1][chosen] = in_days(dates)
    return days[codes]


def in_days(dates: pd.Series) -> np.ndarray:
    """Typed dates as days since 1970. One without a time zone is taken to be in UTC."""
    elapsed = pd.to_datetime(dates, utc=True).dt.tz_localize(None).to_numpy() - np.datetime64("1970-01-01")
    return elapsed / np.timedelta64(1, "D")
