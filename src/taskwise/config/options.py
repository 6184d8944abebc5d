"""Keyword arguments, which are also the flags, as a layer of settings."""

from collections.abc import Iterable, Mapping
from typing import Any

from taskwise.config.layers import Settings, flatten, parse_assignments, validated
from taskwise.config.schema import DataConfig
from taskwise.errors import TaskwiseError

Overrides = Mapping[str, Any] | Iterable[str]
"""What `set` takes: a dict of settings, flat or nested, or `KEY=VALUE` strings."""

_KEYS = {
    **{
        name: [f"data.{name}"]
        for name in (
            "task",
            "target",
            "weight",
            "text",
            "drop",
            "order",
            "forecast",
            "problem",
            "goal",
            "image_size",
        )
    },
    **{name: [f"{name}.name"] for name in ("encoder", "learner", "policy", "method")},
    **{name: [f"episodes.{name}", f"validation.{name}"] for name in ("ways", "shots")},
    **{name: [f"training.{name}"] for name in ("tasks", "steps")},
    **{name: [name] for name in ("strategy", "seed", "pretrained")},
    "queries": ["episodes.queries"],
}


def from_flags(regularizer: str | Iterable[str] = (), **flags: Any) -> Settings:
    """The settings that these flags stand for. A flag that is None sets nothing."""
    settings: Settings = {f"regularizers.{name}": {} for name in listed(regularizer)}
    for name, value in flags.items():
        if name in ("task", "text", "drop"):
            names = listed(value)
            value = names[0] if name == "task" and len(names) == 1 else names or None
        if value is not None:
            settings |= dict.fromkeys(_KEYS[name], value)
    if {"data.text", "data.task"} <= set(settings) and settings.get("encoder.name", "").startswith("hf:"):
        settings["data.text_encoder"] = settings.pop("encoder.name")  # it reads some columns, and not the row
    return settings


def overrides(given: Overrides | None) -> Settings:
    """The settings in whatever was given as `set`."""
    return flatten(given) if isinstance(given, Mapping) else parse_assignments(listed(given))


def listed(names: Any) -> list:
    """None, one name or several, as a list."""
    return [] if names is None else [names] if isinstance(names, str) else list(names)


def data_config(settings: Settings) -> DataConfig:
    """The part of the settings that reading needs, before the data can suggest the rest."""
    section = {key.removeprefix("data."): value for key, value in settings.items() if key.startswith("data.")}
    return validated(DataConfig, section, "data.")


def require_one_budget(minutes: float | None, steps: int | None) -> None:
    """Refuse a length of training that is given twice, or is not positive."""
    if minutes is not None and steps is not None:
        raise TaskwiseError("--steps and --minutes both set the length of training. Give one of them.")
    if minutes is not None and not 0 < minutes < float("inf"):
        raise TaskwiseError(f"--minutes must be more than 0, not {minutes}.")
