"""Names that are kept apart, although a reader would take them for one."""

import pandas as pd

from taskwise.data.tables.cells import TEXT
from taskwise.errors import listing, warn


def warn_of_lookalikes(what: str, names: pd.Series) -> None:
    """Name those that differ only in letter case, spacing, typography or a last full stop."""
    distinct = pd.Series(names.dropna().unique()).astype(TEXT)
    if len(distinct) < 2:
        return
    plain = distinct.str.normalize("NFKC").str.lower().str.replace(r"\s+", " ", regex=True).str.rstrip(".")
    plain = plain.str.replace("[‘’]", "'", regex=True).str.replace("[–—]", "-", regex=True)
    groups = distinct[plain.duplicated(keep=False)].groupby(plain)
    if alike := [" and ".join(map(repr, spellings)) for _, spellings in groups]:
        warn(f"{what} has values that look alike but count as different: {listing(alike, 3)}.")
