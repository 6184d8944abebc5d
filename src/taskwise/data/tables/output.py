"""Writing CSV that a spreadsheet will not run as formulas. It uses Arrow, as pandas is slow at this."""

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from taskwise.data.tables.cells import as_strings

_FORMULA = r"^[\s\p{Z}]*[=+\-@\t\r]"
_NUMBER = r"^\s*(?:[+-]?[\d.,]+(?:[eE][+-]?\d+)?%?|-+)\s*$"


def _cells(column: pd.Series) -> pa.Array:
    """A leading apostrophe keeps a spreadsheet from running a cell as a formula. Numbers need none."""
    if pd.api.types.is_float_dtype(column):
        return pa.array(column).cast(pa.string()).fill_null("")
    text = pa.array(as_strings(column)).cast(pa.string()).fill_null("")
    risky = pc.and_not(pc.match_substring_regex(text, _FORMULA), pc.match_substring_regex(text, _NUMBER))
    text = pc.if_else(risky, pc.binary_join_element_wise("'", text, ""), text)
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(text, '[",\r\n]'), quoted, text)


def to_csv(frame: pd.DataFrame, header: bool = True) -> str:
    """The rows of `frame` as CSV, below its names if `header` is true."""
    names = ",".join(_cells(pd.Series([str(name) for name in frame.columns])).to_pylist())
    rows = pc.binary_join_element_wise(*(_cells(column) for _, column in frame.items()), ",")
    return "".join(f"{line}\n" for line in [names] * header + rows.to_pylist())
