"""The table of defaults, and the configurations that it gives under the user's own settings."""

from collections.abc import Callable

from taskwise.candidates import CANDIDATES, Decisions
from taskwise.config import Config, Settings, merge, validated
from taskwise.config.options import data_config
from taskwise.data.collection import Collection
from taskwise.data.reading import Data
from taskwise.defaults.base import Defaults
from taskwise.defaults.images import ImageDefaults
from taskwise.defaults.recipes import recipe_settings
from taskwise.defaults.rows import RowDefaults
from taskwise.defaults.series import for_series
from taskwise.defaults.text import TextDefaults
from taskwise.defaults.trials import for_trials
from taskwise.domains.config import DomainConfig
from taskwise.errors import TaskwiseError
from taskwise.scenarios import Scenario, Search, Series, scenario_for
from taskwise.scenarios.calendar import calendar_settings

DEFAULTS: dict[str, type[Defaults]] = {"images": ImageDefaults, "text": TextDefaults}
"""The kinds of input that have defaults of their own. All others get `RowDefaults`."""

_BY_SCENARIO: dict[type[Scenario], Callable[[Decisions], Settings]] = {Search: for_trials}
"""The scenarios that have a method of their own, whatever the kind of input."""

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
    """Return the defaults for this kind of input."""
    return DEFAULTS.get(data.kind, RowDefaults)(data, given)


def candidates(data: Data, given: Settings, recipe: str | None = None) -> dict[str, Config]:
    """Return the configurations that `fit` chooses among, by name. A recipe replaces the defaults."""
    given = calendar_settings(data, data_config(given)) | given if isinstance(data, Collection) else given
    scenario = scenario_for(data, data_config(given))
    defaults = defaults_for(data, given) if isinstance(data, Collection) else None
    inputs = defaults.inputs() if defaults else {}
    if recipe is not None:
        size = given.get("data.image_size", inputs.get("data.image_size"))
        paper = recipe_settings(recipe, size, given.get("episodes.ways", 5))
        return {"only": configured(scenario.settings, paper, inputs, given)}
    if defaults is None:
        return {"only": configured(_FAMILY, given)}
    own = _BY_SCENARIO.get(scenario)
    methods = {"only": own(Decisions.of(defaults.data, given))} if own else defaults.methods()
    if scenario is Series:
        methods = for_series(methods, Decisions.of(defaults.data, given))
    if given.get("pretrained") and "pretrained" not in methods:
        raise TaskwiseError(
            "--pretrained adds a forecaster to the default blend for series: numbers, with one row for each "
            "task at regular times, and no weights. Give --order and --horizon and name no other method, or "
            "drop it. For a pretrained encoder of text or images, use --encoder."
        )
    return {
        name: configured(scenario.settings, inputs, method, _meant_for(name, methods, given))
        for name, method in methods.items()
    }


def _meant_for(name: str, methods: dict[str, Settings], given: Settings) -> Settings:
    """Drop the user's settings that only other candidates take. One that none takes stays, to be refused."""

    def takers(key: str) -> list[str]:
        return [n for n, method in methods.items() if n in CANDIDATES and CANDIDATES[n].takes(key, method)]

    return {key: value for key, value in given.items() if name in (takers(key) or [name])}


def configured(*layers: Settings) -> Config:
    """Return the configuration that these layers of settings make. Later ones win."""
    return validated(Config, merge(PARTS, *layers))


def domain_config(sources: Collection, given: Settings) -> DomainConfig:
    """Return the configuration for domain training, which is measured on the source domains only."""
    settings = _DOMAINS | defaults_for(sources, given).domains()
    share = _DEAR.get(given.get("method.name", ""), 1)
    settings["training.steps"] = round(settings["training.steps"] * share)
    config = validated(DomainConfig, merge(settings, given))
    if others := set(config.regularizers) - {"tanh", "l2sp"}:
        raise TaskwiseError(
            f"Domain training takes the regularizers tanh and l2sp, and not {', '.join(others)}."
        )
    return config
