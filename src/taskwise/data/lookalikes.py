"""Names that differ only in ways that a reader would overlook."""

import pandas as pd

from taskwise.data.tables.cells import TEXT
from taskwise.errors import listing, warn


def plain_forms(names: pd.Series) -> pd.Series:
    """The names without their letter case, extra spaces, typography and last full stop."""
    plain = names.astype(TEXT).str.normalize("NFKC").str.lower().str.replace(r"\s+", " ", regex=True)
    return plain.str.rstrip(".").str.replace("[‘’]", "'", regex=True).str.replace("[–—]", "-", regex=True)


def warn_of_lookalikes(what: str, names: pd.Series, outcome: str = "but count as different") -> None:
    """Name the distinct values that have the same plain form, and say what becomes of them."""
    distinct = pd.Series(names.dropna().unique()).astype(TEXT)
    if len(distinct) < 2:
        return
    plain = plain_forms(distinct)
    groups = distinct[plain.duplicated(keep=False)].groupby(plain)
    if alike := [" and ".join(map(repr, spellings)) for _, spellings in groups]:
        warn(f"{what} has values that look alike {outcome}: {listing(alike, 3)}.")
