"""Reading, merging and validating settings.

Settings are a flat dictionary with dotted keys, such as `{"training.rate": 0.01}`. Each source of them (the
defaults, a file, the flags, `--set`) is a *layer*, and a later layer overrides an earlier one.
"""

import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from taskwise.errors import TaskwiseError

Settings = dict[str, Any]
Schema = TypeVar("Schema", bound=BaseModel)


def flatten(nested: Mapping[str, Any], prefix: str = "") -> Settings:
    """Turn nested tables into dotted keys.

    An empty table is kept as a value, because `regularizers.tanh = {}` turns that regularizer on.
    """
    flat: Settings = {}
    for key, value in nested.items():
        if isinstance(value, Mapping) and value:
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[prefix + key] = value
    return flat


def merge(*layers: Mapping[str, Any]) -> Settings:
    """Merge layers, with later ones overriding earlier ones.

    If a layer names another encoder, learner or policy, the options of the previous one are dropped.
    """
    merged: Settings = {}
    for layer in layers:
        for key, name in layer.items():
            if key.endswith(".name") and merged.get(key, name) != name:
                merged = {k: v for k, v in merged.items() if not k.startswith(key.removesuffix("name"))}
        merged |= layer
    return merged


def validated(schema: type[Schema], settings: Mapping[str, Any], prefix: str = "") -> Schema:
    """Build an instance of the schema from dotted settings. Messages put `prefix` before a key."""
    nested: dict[str, Any] = {}
    for key, value in sorted(settings.items()):
        *path, last = key.split(".")
        table = nested
        for section in path:
            table = table.setdefault(section, {})
            if not isinstance(table, dict):
                raise TaskwiseError(f"There is no setting {key!r}: {section!r} holds one value.")
        table[last] = dict(value) if isinstance(value, Mapping) else value
    try:
        return schema.model_validate(nested)
    except ValidationError as error:
        raise setting_error(error, prefix) from None


def setting_error(error: ValidationError, prefix: str = "") -> TaskwiseError:
    """Convert pydantic's first validation error into one that names the setting."""
    problem = error.errors()[0]
    key = prefix + ".".join(str(part) for part in problem["loc"][:2])
    if problem["type"] == "extra_forbidden":
        return TaskwiseError(f"There is no setting {key!r}. docs/settings.md lists them all.")
    if problem["type"] == "value_error":
        return TaskwiseError(f"These settings do not go together: {problem['ctx']['error']}.")
    return TaskwiseError(f"The setting {key} cannot be {problem['input']!r}. {problem['msg']}.")


def parse_assignments(assignments: Iterable[str]) -> Settings:
    """Parse `KEY=VALUE` pairs. A value is read as TOML, or else as text. `none` clears a setting."""
    settings: Settings = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise TaskwiseError(f"--set takes KEY=VALUE, such as training.rate=0.01, not {assignment!r}.")
        try:
            settings[key] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            settings[key] = None if text == "none" and not key.endswith("tune") else text
    return settings


def from_file(path: str | Path) -> Settings:
    """Read a TOML file as dotted settings."""
    try:
        return flatten(tomllib.loads(Path(path).read_text("utf-8-sig")))
    except (OSError, ValueError) as error:
        raise TaskwiseError(f"Cannot read the configuration {path}: {error}. It must be TOML.") from None
