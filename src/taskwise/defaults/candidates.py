"""The table of defaults, and the configurations that it gives under the user's own settings."""

import numpy as np

from taskwise.config import Config, Settings, merge, validated
from taskwise.data.calendar import FEWEST_TIMES
from taskwise.data.collection import Collection
from taskwise.data.reading import Data
from taskwise.defaults.base import Defaults
from taskwise.defaults.images import ImageDefaults
from taskwise.defaults.recipes import recipe_settings
from taskwise.defaults.rows import RowDefaults
from taskwise.defaults.text import TextDefaults
from taskwise.defaults.trials import for_trials
from taskwise.domains.config import DomainConfig
from taskwise.errors import TaskwiseError, warn

DEFAULTS: dict[str, type[Defaults]] = {"images": ImageDefaults, "text": TextDefaults}
"""The kinds of input that have defaults of their own. All others get `RowDefaults`."""

PARTS: Settings = {"encoder.name": "mlp", "learner.name": "ridge", "policy.name": "constant"}
_FAMILY: Settings = {
    "encoder.name": "mlp",
    "encoder.width": 64,
    "encoder.activation": "silu",
    "encoder.span": 5.0,
    "training.steps": 3000,
    "training.batch": 32,
    "training.rate": 0.01,
    "training.schedule": "linear",
    "training.clip": 1.0,
    "validation.episodes": 1000,
}
_DOMAINS: Settings = {"training.schedule": "linear", "training.optimizer": "adam"}
_DEAR = {"crossgrad": 0.5}  # a step of these costs several of AGG's, so they get this share of its steps


def defaults_for(data: Collection, given: Settings) -> Defaults:
    """The defaults for this kind of input."""
    return DEFAULTS.get(data.kind, RowDefaults)(data, given)


def candidates(data: Data, given: Settings, recipe: str | None = None) -> dict[str, Config]:
    """The configurations that `fit` chooses among, by name. A recipe takes the place of the defaults."""
    given = _calendar(data, given) | given if isinstance(data, Collection) else given
    defaults = defaults_for(data, given) if isinstance(data, Collection) else None
    inputs = defaults.inputs() if defaults else {}
    if recipe is not None:
        size = given.get("data.image_size", inputs.get("data.image_size"))
        return {
            "only": configured(recipe_settings(recipe, size, given.get("episodes.ways", 5)), inputs, given)
        }
    if given.get("data.goal"):
        return {"only": configured(inputs, for_trials(data, given), given)}
    methods = defaults.methods() if defaults else {"only": _FAMILY}
    return {name: configured(inputs, method, given) for name, method in methods.items()}


def _calendar(data: Collection, given: Settings) -> Settings:
    """Dates are a shared calendar unless the user says otherwise, or there are too few to test on."""
    if data.times is None or not data.dated or "data.forecast" in given:
        return {}
    if len(np.unique(data.times)) >= FEWEST_TIMES:
        return {"data.forecast": True}
    warn(
        f"The order column holds fewer than {FEWEST_TIMES} distinct dates, which is too little history to "
        "test a forecast on. The score is for dates that training saw in other tasks."
    )
    return {}


def configured(*layers: Settings) -> Config:
    """The configuration that these layers of settings make. Later ones win."""
    return validated(Config, merge(PARTS, *layers))


def domain_config(sources: Collection, given: Settings) -> DomainConfig:
    """The configuration for domain training, which is measured on the source domains only."""
    settings = _DOMAINS | defaults_for(sources, given).domains()
    share = _DEAR.get(given.get("method.name", ""), 1)
    settings["training.steps"] = round(settings["training.steps"] * share)
    config = validated(DomainConfig, merge(settings, given))
    if others := set(config.regularizers) - {"tanh", "l2sp"}:
        raise TaskwiseError(
            f"Domain training takes the regularizers tanh and l2sp, and not {', '.join(others)}."
        )
    return config
