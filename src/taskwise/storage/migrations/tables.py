"""How earlier formats described a table's columns."""

import re
import unicodedata
from decimal import Decimal
from typing import Any


def upgrade(model: dict[str, Any], version: int) -> None:
    """Rewrite the table format in one model's manifest, which has that format `version`."""
    table = model["preprocessing"]["inputs"]
    if table["kind"] != "table":
        return
    if version < 2:
        table["dialect"] = {"decimal": table.pop("decimal", None), "day_first": table.pop("day_first", None)}
    if version < 3:
        table["tasks"] = model["split"]["train"]
        dates = [column for column in table["columns"] if column["type"] == "date"]
        table["dialect"]["calendars"] = {
            _header_key(date["name"]): _calendar(date, table["dialect"]) for date in dates
        }
        for column in table["columns"]:
            if column["type"] == "category":
                _upgrade_categories(column)
        model["config"]["data"] |= _settings_of_the_old_reading(table["columns"], model["config"]["data"])


def _settings_of_the_old_reading(columns: list[dict[str, Any]], data: dict[str, Any]) -> dict[str, Any]:
    """The settings under which the run's own training file is still read as it was.

    These formats knew no zones, periods or integer codes, and took labels such as 1998 Q1 for categories.
    """
    settings: dict[str, Any] = {}
    if data.get("order") or any(column["type"] == "date" for column in columns):
        settings = {"zone": "UTC", "irregular": True, "date_format": "number"}
    declared = data.get("categorical", [])
    labels = [
        column["name"]
        for column in columns
        if column["name"] not in declared and re.search(r"\d\d", "".join(column.get("shares", [])))
    ]
    return settings | {"categorical": declared + labels}


def _calendar(column: dict[str, Any], dialect: dict[str, Any]) -> dict[str, Any]:
    """These formats counted every time in UTC and knew no periods. Of the spelling they kept the order."""
    order = {True: ["%d", "%m", "%Y"], False: ["%m", "%d", "%Y"], None: []}[dialect.get("day_first")]
    return {
        "format": (dialect.get("date_mark") or "/").join(order) or None,
        "zones": ["UTC"],
        "middle": column["mean"],
        "last": column["mean"] + 2 * column["scale"],
    }


def _upgrade_categories(column: dict[str, Any]) -> None:
    """A key could keep what its cell's type had added, as in 1.0, 1e-05 and 2024-01-31 00:00:00."""
    renamed = {key: key for key in (*column["shares"], *column.get("ranked", []))}
    taken = set(renamed)
    for key in renamed:
        plain = f"{Decimal(key).normalize():f}" if re.fullmatch(r"-?\d(\.\d+)?e[-+]\d\d?", key) else key
        plain = re.sub(r"^(-?\d+)\.0+$|^(.+) 00:00:00$", r"\1\2", plain)
        if plain not in taken:  # a second spelling of one value keeps its place among the features
            renamed[key] = plain
            taken.add(plain)
    column["shares"] = {renamed[key]: share for key, share in column["shares"].items()}
    column["ranked"] = [renamed[key] for key in column.get("ranked", [])]


def _header_key(name: str) -> str:
    """The key under which format 3 stores a column's calendar."""
    text = unicodedata.normalize("NFC", name).replace("\ufeff", "").replace("\u200b", "")
    return " ".join(text.replace("_", " ").split()).casefold()
