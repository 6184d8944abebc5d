"""How earlier formats described a table's columns."""

from typing import Any


def upgrade(model: dict[str, Any], version: int) -> None:
    """Rewrite the table format in one model's manifest, which has that format `version`."""
    table = model["preprocessing"]["inputs"]
    if version < 2 and table["kind"] == "table":
        table["dialect"] = {"decimal": table.pop("decimal", None), "day_first": table.pop("day_first", None)}
