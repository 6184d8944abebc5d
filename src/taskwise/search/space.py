"""A search space: the values that each setting may take, and when it is used.

Inside a space, a row of settings is a vector of *codes*: a range's number, a choice's position, or NaN for a
setting that is not used.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd

from taskwise.errors import TaskwiseError, listing

_DIGITS = 4  # a proposal is rounded to so many digits of its range, so that it can be typed


@dataclass(frozen=True)
class Range:
    """The numbers from `low` to `high`, both included.

    Attributes:
        step: The distance between them, or 0 for any number. With an integer, they are integers.
        log: Whether to draw them on a log scale. None leaves that to the way in which the run reads them.
    """

    low: float
    high: float
    step: float = 0.0
    log: bool | None = None

    def at(self, shares: np.ndarray) -> np.ndarray:
        """Return the codes that lie these shares of the way from one end to the other."""
        start, stop = self._ends
        scaled = start + shares * (stop - start)
        return self.nearest(np.exp(scaled) if self.log else scaled)

    def shares(self, codes: np.ndarray) -> np.ndarray:
        """Invert `at`."""
        start, stop = self._ends
        codes = codes.clip(self.low, self.high)
        return ((np.log(codes) if self.log else codes) - start) / (stop - start or 1)

    def nearest(self, numbers: np.ndarray) -> np.ndarray:
        """Return the allowed numbers that are nearest to these."""
        numbers, width = numbers.clip(self.low, self.high), self.high - self.low
        if self.step:
            steps = np.minimum(((numbers - self.low) / self.step).round(), np.floor(width / self.step + 1e-9))
            numbers = self.low + steps * self.step
            return _rounded(numbers, np.maximum(abs(numbers), self.step), 14).clip(self.low, self.high)
        sizes = np.minimum(numbers, width) if self.log else np.full_like(numbers, width)
        return _rounded(numbers, sizes, _DIGITS).clip(self.low, self.high) if width else numbers

    def values(self, codes: np.ndarray) -> pd.Series:
        """Return the values that these codes stand for."""
        is_whole = isinstance(self.step, int)
        return pd.Series(codes).astype(float if not is_whole else "Int64" if np.isnan(codes).any() else int)

    def numbers(self, codes: np.ndarray) -> np.ndarray:
        """Return those values as floats."""
        return codes

    def holds(self, value: Any) -> bool:
        """Whether this value lies between the ends."""
        return isinstance(value, Real) and self.low <= float(value) <= self.high

    @property
    def _ends(self) -> np.ndarray:
        """Half a step is added at each end, so that rounding gives the ends of a grid their full share."""
        ends = np.array(
            [max(self.low - self.step / 2, self.low / 2 if self.log else -np.inf), self.high + self.step / 2]
        )
        return np.log(ends) if self.log else ends


@dataclass(frozen=True)
class Choice:
    """Some values of any type."""

    options: Sequence[Any]

    def at(self, shares: np.ndarray) -> np.ndarray:
        """Return the codes that lie these shares of the way from the first option to the last."""
        return np.floor(shares * len(self.options)).clip(0, len(self.options) - 1)

    def shares(self, codes: np.ndarray) -> np.ndarray:
        """Invert `at`."""
        return (codes + 0.5) / len(self.options)

    def values(self, codes: np.ndarray) -> pd.Series:
        """Return the values that these codes stand for, with None for NaN."""
        options = np.fromiter([*self.options, None], object)
        return pd.Series(options[np.nan_to_num(codes, nan=-1).astype(int)], dtype=object)

    def numbers(self, codes: np.ndarray) -> np.ndarray:
        """Return those values as floats, with NaN for any that is no number."""
        numbers = [float(each) if isinstance(each, Real) else np.nan for each in self.options]
        return np.append(numbers, np.nan)[np.nan_to_num(codes, nan=-1).astype(int)]

    @property
    def holds_numbers(self) -> bool:
        """Whether every option is a number, or None."""
        return all(each is None or isinstance(each, Real) for each in self.options)

    def holds(self, value: Any) -> bool:
        """Whether this value is one of the options."""
        return value in self.options


Domain = Range | Choice


@dataclass(frozen=True)
class Space:
    """The settings of a search, by name.

    Attributes:
        conditions: For a setting that only some trials use, the values that each of its parents must have.
    """

    domains: Mapping[str, Domain]
    conditions: Mapping[str, Mapping[str, Domain]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        try:
            _ = self._parents_first
        except CycleError as error:
            raise TaskwiseError(
                f"The conditions of {listing(error.args[1][1:])} depend on each other. Drop a `when`."
            ) from None

    @property
    def is_continuous(self) -> bool:
        """Whether any setting is a range without steps."""
        return any(isinstance(d, Range) and not d.step and d.low < d.high for d in self.domains.values())

    def renamed(self, names: Mapping[str, str]) -> Self:
        """Return the space with a new name for every setting."""
        conditions = {
            names[name]: {names[parent]: domain for parent, domain in parents.items()}
            for name, parents in self.conditions.items()
        }
        return replace(self, domains={names[n]: d for n, d in self.domains.items()}, conditions=conditions)

    def drawn(self, count: int, random: np.random.Generator) -> np.ndarray:
        """Draw the (count, settings) codes of random rows."""
        return self._at(random.random((count, len(self.domains))))

    def near(self, codes: np.ndarray, sizes: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """Move each of n rows by a random step, and draw any setting that it then lacks.

        Args:
            codes: (n, settings) the rows, which need not lie in the space.
            sizes: (n,) the standard deviation of each row's step, as a share of a range, and the chance that
                each of its choices is drawn again. A row moves in a random half of its ranges.
            random: The generator to draw with.
        """
        domains = list(self.domains.values())
        shares = np.column_stack([domain.shares(each) for domain, each in zip(domains, codes.T, strict=True)])
        is_choice = np.array([isinstance(domain, Choice) for domain in domains])
        chances = random.random(codes.shape)
        shares += sizes[:, None] * random.normal(size=codes.shape) * (~is_choice & (chances < 0.5))
        is_afresh = np.isnan(shares) | (is_choice & (chances < sizes[:, None]))
        return self._at(np.where(is_afresh, random.random(codes.shape), shares.clip(0, 1)))

    def used(self, codes: np.ndarray) -> np.ndarray:
        """Return the codes with NaN for each setting whose conditions do not hold."""
        columns = dict(zip(self.domains, codes.T, strict=True))
        for name in self._parents_first:
            for parent, wanted in self.conditions.get(name, {}).items():
                distinct, places = np.unique(columns[parent], return_inverse=True)
                holds = np.array([wanted.holds(each) for each in self.domains[parent].values(distinct)], bool)
                columns[name] = np.where((holds & ~np.isnan(distinct))[places], columns[name], np.nan)
        return np.column_stack(list(columns.values()))

    def table(self, codes: np.ndarray) -> pd.DataFrame:
        """Return the values of these rows."""
        pairs = zip(self.domains.items(), codes.T, strict=True)
        return pd.DataFrame({name: domain.values(each) for (name, domain), each in pairs})

    def numbers(self, codes: np.ndarray) -> dict[str, np.ndarray]:
        """Return those values as floats, by setting."""
        pairs = zip(self.domains.items(), codes.T, strict=True)
        return {name: domain.numbers(each) for (name, domain), each in pairs}

    def _at(self, shares: np.ndarray) -> np.ndarray:
        pairs = zip(self.domains.values(), shares.T, strict=True)
        return self.used(np.column_stack([domain.at(each) for domain, each in pairs]))

    @cached_property
    def _parents_first(self) -> list[str]:
        return list(TopologicalSorter(self.conditions).static_order())


def _rounded(numbers: np.ndarray, sizes: np.ndarray, digits: int) -> np.ndarray:
    """Round each number as one of its size would be to so many significant digits."""
    decimals = digits - np.ceil(np.log10(sizes))
    up, down = 10 ** decimals.clip(0), 10 ** (-decimals).clip(0)  # whole powers of ten are exact
    return (numbers * up / down).round() * down / up
