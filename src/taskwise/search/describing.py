"""Reading a search space as a user describes it: in a dict, or in a TOML file of the same shape."""

import math
import os
import tomllib
from collections.abc import Mapping
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from taskwise.errors import TaskwiseError, unknown
from taskwise.search.space import Choice, Domain, Range, Space

_KEYS = ("low", "high", "step", "log", "choices", "when")
_FORMS = 'such as {low = 20.0, high = 120.0} for a range, or {choices = ["P2Et", "MTBD"]}'


def read_space(given: Any) -> tuple[Space, list[str]]:
    """Read a dict of settings, or a TOML file.

    >>> space, _ = read_space({"cycles": (1, 8), "base": ["P2Et", "MTBD"]})
    >>> space.domains["cycles"]
    Range(low=1, high=8, step=1, log=None)

    Returns:
        The space, and the settings that a file gives as two numbers. TOML has no tuples, so those are ranges.
    """
    pairs = []
    if isinstance(given, str | os.PathLike):
        try:
            written = tomllib.loads(Path(given).expanduser().read_text("utf-8-sig"))
        except (OSError, ValueError) as error:
            raise TaskwiseError(
                f"Cannot read the space {given}: {error}. It must be TOML in UTF-8, with a line such as "
                "temperature = [20.0, 120.0] for each setting."
            ) from None
        given = {name: _with_tuples(each) for name, each in written.items()}
        pairs = [name for name, each in given.items() if isinstance(each, tuple)]
    if not isinstance(given, Mapping) or not given:
        raise TaskwiseError(f"A space gives the values of each setting by its name, {_FORMS}.")
    given = {str(name): each for name, each in given.items()}
    domains = {name: _domain(name, each) for name, each in given.items()}
    conditions = {
        name: _conditions(name, each["when"], domains)
        for name, each in given.items()
        if isinstance(each, Mapping) and "when" in each
    }
    return Space(domains, conditions), pairs


def _with_tuples(written: Any) -> Any:
    if isinstance(written, dict):
        return {key: each if key == "choices" else _with_tuples(each) for key, each in written.items()}
    return tuple(written) if isinstance(written, list) and _is_pair(written) else written


def _is_pair(values: list | tuple) -> bool:
    return len(values) == 2 and all(map(_is_number, values))


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _domain(name: str, given: Any) -> Domain:
    """A tuple of two numbers is a range, any other sequence a choice, and anything else one fixed value."""
    if isinstance(given, tuple) and _is_pair(given):
        return _range(name, *given)
    if isinstance(given, tuple) and any(map(_is_number, given)):
        raise TaskwiseError(f"The range of {name!r} must be two numbers, not {given}. Put choices in a list.")
    if not isinstance(given, Mapping):
        return _choice(name, given if pd.api.types.is_list_like(given) else [given])
    for key in given:
        if key not in _KEYS:
            raise unknown(f"key in the setting {name!r} named", str(key), _KEYS)
    options = {key: value for key, value in given.items() if key != "when"}
    if set(options) == {"choices"} and pd.api.types.is_list_like(options["choices"]):
        return _choice(name, options["choices"])
    if "choices" in options or not {"low", "high"} <= set(options):
        raise TaskwiseError(
            f"The setting {name!r} needs both ends of a range, or a list of choices, {_FORMS}."
        )
    return _range(name, **options)


def _choice(name: str, given: Any) -> Choice:
    options = sorted(given, key=str) if isinstance(given, set | frozenset) else list(given)
    if not options:
        raise TaskwiseError(f"The setting {name!r} has no choices. Give it at least one.")
    return Choice([each.tolist() if isinstance(each, np.generic | np.ndarray) else each for each in options])


def _range(name: str, low: Any, high: Any, step: Any = None, log: Any = None) -> Range:
    numbers = [low, high, *([] if step is None else [step])]
    if not all(_is_number(number) and math.isfinite(number) for number in numbers):
        raise TaskwiseError(f"The range of {name!r} needs finite numbers, not {numbers}. Correct it.")
    if low > high:
        raise TaskwiseError(
            f"The range of {name!r} is empty, as {low} is above {high}. Put the lower end first."
        )
    if step is not None and step <= 0:
        raise TaskwiseError(f"The step of {name!r} must be above 0, not {step}. Correct it, or drop it.")
    if log not in (None, True, False) or (log and low <= 0):
        raise TaskwiseError(
            f"The `log` of {name!r} must be true or false, and needs a range above 0. Drop it."
        )
    if all(isinstance(number, Integral) for number in numbers):
        return Range(int(low), int(high), int(step or 1), log)
    return Range(float(low), float(high), float(step or 0), log)


def _conditions(name: str, given: Any, domains: Mapping[str, Domain]) -> dict[str, Domain]:
    if not isinstance(given, Mapping):
        raise TaskwiseError(
            f'The `when` of {name!r} gives other settings\' values, as in {{kernel = "poly"}}.'
        )
    conditions = {}
    for parent, values in given.items():
        if parent not in domains:
            raise unknown("setting", str(parent), domains)
        wanted, possible = _domain(parent, values), domains[parent]
        if isinstance(wanted, Choice):
            can_hold = all(map(possible.holds, wanted.options))
        elif isinstance(possible, Choice):
            can_hold = any(map(wanted.holds, possible.options))
        else:
            can_hold = wanted.low <= possible.high and possible.low <= wanted.high
        if not can_hold:
            raise TaskwiseError(
                f"The setting {name!r} is used when {parent!r} is {values!r}, which the space does not "
                "allow. Correct its `when`."
            )
        conditions[parent] = wanted
    return conditions
