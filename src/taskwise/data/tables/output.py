"""CSV in which users' text stays text."""

import pandas as pd

_FORMULA = r"\s*[=+\-@\t\r]"
_NUMBER = r"\s*[+-]?[\d.,]+(?:[eE][+-]?\d+)?%?\s*|\s*-+\s*"


def _inert(column: pd.Series) -> pd.Series:
    """A leading apostrophe keeps a spreadsheet from running a cell as a formula. Numbers need none."""
    if pd.api.types.is_numeric_dtype(column):
        return column
    text = column.astype("str")
    risky = text.str.match(_FORMULA)
    return text.mask(risky & ~text.str.fullmatch(_NUMBER), "'" + text) if risky.any() else text


def to_csv(frame: pd.DataFrame, header: bool = True) -> str:
    safe = pd.concat([_inert(frame.iloc[:, n]) for n in range(frame.shape[1])], axis=1)
    safe.columns = _inert(pd.Series([str(name) for name in frame.columns]))
    return safe.to_csv(index=False, header=header, lineterminator="\n")
