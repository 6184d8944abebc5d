"""From a part's name and options to the object, with the options checked against its signature."""

import importlib
import inspect
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from pydantic import ConfigDict, TypeAdapter, ValidationError

from taskwise.config.layers import explained
from taskwise.errors import TaskwiseError, choose, unknown

T = TypeVar("T")


def resolve_class(kind: str, name: str, builtin: Mapping[str, T]) -> T:
    """A built-in part, or `package.module:Class`."""
    if ":" not in name:
        return choose(kind, name, builtin)
    module, _, attribute = name.partition(":")
    try:
        return getattr(importlib.import_module(module), attribute)
    except (ImportError, AttributeError, ValueError) as error:
        raise TaskwiseError(
            f"Cannot import the {kind} {name}: {error}. Install its package, or put it on PYTHONPATH."
        ) from None


def build_part(key: str, make: Callable[..., T], options: Mapping[str, Any], *given: Any) -> T:
    """Call `make(*given, **options)`. `key` is where the options were set, for the messages."""
    parameters = dict(list(inspect.signature(make, eval_str=True).parameters.items())[len(given) :])
    checked = {}
    for name, value in options.items():
        if name not in parameters:
            raise unknown("setting", f"{key}.{name}", [f"{key}.{known}" for known in parameters])
        annotation = parameters[name].annotation
        if annotation is inspect.Parameter.empty:
            annotation = Any
        try:
            adapter = TypeAdapter(annotation, config=ConfigDict(arbitrary_types_allowed=True))
            checked[name] = adapter.validate_python(value)
        except ValidationError as error:
            raise explained(error, f"{key}.{name}") from None
    return make(*given, **checked)
