"""The base class of explanations, which prints them and converts them to JSON."""

import json
from abc import ABC, abstractmethod
from typing import Any, ClassVar

import pandas as pd

CAUTION = "These are associations in the data. They do not say what would happen if a column were changed."
_PRINTED_ROWS = 12


class Explanation(ABC):
    """A dataclass of DataFrames, which prints as a few paragraphs."""

    caution: ClassVar[str] = CAUTION

    @abstractmethod
    def paragraphs(self) -> list[str]:
        """Return the paragraphs to print, in order. Empty ones are skipped."""

    def to_dict(self) -> dict[str, Any]:
        """Return every attribute as plain JSON values. A table becomes a list of its rows."""
        attributes = {
            name: json.loads(value.to_json(orient="records")) if isinstance(value, pd.DataFrame) else value
            for name, value in vars(self).items()
        }
        return attributes | {"caution": self.caution}

    def __str__(self) -> str:
        return "\n\n".join(filter(None, [*self.paragraphs(), self.caution]))


def printed(title: str, table: pd.DataFrame, most: int = _PRINTED_ROWS) -> str:
    """Format a table's first rows under a title. An empty table gives an empty string."""
    if table.empty:
        return ""
    text = table.head(most).to_string(index=False, na_rep="", float_format="{:.4g}".format)
    more = f"\n... and {len(table) - most:,} more" * (len(table) > most)
    return f"{title}\n{text}{more}"
