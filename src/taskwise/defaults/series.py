"""Which of a table's candidates are worth their time for series."""

import numpy as np

from taskwise.candidates import CANDIDATES, Decisions, Recipe
from taskwise.config import Settings
from taskwise.config.options import data_config
from taskwise.data.tables.cells import header_key

SHORT_HISTORY = 8
"""A series with fewer rows than this leans on the other series, and on its columns."""


def for_series(methods: dict[str, Settings], decisions: Decisions) -> dict[str, Settings]:
    """Keep the candidates that read a history, and add those that read a row where it has something to say.

    That is so if there are other columns than the time, or if many series are short. A blend averages
    quantiles, so of those only the processes take part, which have a spread.
    """
    data, order = decisions.data, header_key(data_config(decisions.given).order)
    has_columns = any(header_key(name) != order for name in getattr(data.inputs, "columns", [None]))
    are_short = np.quantile([len(rows) for rows in data.units.values()], 0.25) < SHORT_HISTORY
    rows_matter = has_columns or (are_short and len(data.units) > SHORT_HISTORY)

    def is_kept(name: str) -> bool:
        is_recipe = name in CANDIDATES and issubclass(CANDIDATES[name], Recipe)
        return not is_recipe or (rows_matter and methods[name]["learner.name"] == "gp")

    return {name: settings for name, settings in methods.items() if is_kept(name)}
