"""How a model will be used. A `Scenario` splits the data, and draws the episodes that score the model."""

from taskwise.config import DataConfig
from taskwise.data.pool import FamilyPool
from taskwise.data.reading import Data
from taskwise.errors import TaskwiseError
from taskwise.scenarios.base import Scenario
from taskwise.scenarios.classes import Classes
from taskwise.scenarios.forecast import Forecast
from taskwise.scenarios.own_clock import OwnClock
from taskwise.scenarios.random_rows import RandomRows
from taskwise.scenarios.search import Search
from taskwise.scenarios.series import Series
from taskwise.scenarios.synthetic import Synthetic

SCENARIOS: dict[str, type[Scenario]] = {
    "synthetic": Synthetic,
    "random rows": RandomRows,
    "own clock": OwnClock,
    "classes": Classes,
    "forecast": Forecast,
    "series": Series,
    "search": Search,
}
"""Each scenario by its stored name, from general to special. The last one that claims the data gets it."""

__all__ = [
    "SCENARIOS",
    "Classes",
    "Forecast",
    "OwnClock",
    "RandomRows",
    "Scenario",
    "Search",
    "Series",
    "Synthetic",
]


def scenario_for(data: Data, config: DataConfig) -> type[Scenario]:
    """Decide how a model that is fitted to this data will be used."""
    if not isinstance(data, FamilyPool):
        return next(kind for kind in reversed(SCENARIOS.values()) if kind.claims(data, config))
    if config.goal:
        raise TaskwiseError(f"A goal needs a table of trials, and {data.name} is synthetic. Drop --goal.")
    return Synthetic
