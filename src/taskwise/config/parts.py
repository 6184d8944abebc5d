"""Building a part (an encoder, policy, learner or regularizer) from its name and its options."""

import importlib
import inspect
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from pydantic import ConfigDict, TypeAdapter, ValidationError

from taskwise.config.layers import setting_error
from taskwise.errors import TaskwiseError, choose, unknown

T = TypeVar("T")


def resolve_class(kind: str, name: str, builtin: Mapping[str, T]) -> T:
    """Look up a built-in part by name, or import one named `package.module:Class`."""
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
    """Call `make(*given, **options)`, after validating the options against its annotated signature.

    `key` is the section that the options were set in, such as `learner`. Error messages name it.
    """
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
            raise setting_error(error, f"{key}.{name}") from None
    return make(*given, **checked)
