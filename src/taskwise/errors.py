"""What taskwise raises and warns with."""

import difflib
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")


class TaskwiseError(ValueError):
    """Input that cannot be used. The message names the cause and the remedy."""


class TaskwiseWarning(UserWarning):
    """Input that was used only in part, or a result to be read with care."""


def warn(message: str) -> None:
    """Issue a `TaskwiseWarning`."""
    warnings.warn(message, TaskwiseWarning, stacklevel=3)


@contextmanager
def quietly() -> Iterator[None]:
    """For reading again what has been warned of once."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", TaskwiseWarning)
        yield


def listing(names: Iterable[object], most: int = 5) -> str:
    """The first few names, and how many more there are."""
    shown = [str(name) for name in names]
    more = f" and {len(shown) - most} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + more


def counted(count: int, noun: str) -> str:
    """The count with its noun, as in "1 example" and "1,200 examples"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def unknown(kind: str, name: str, known: Iterable[str]) -> TaskwiseError:
    """The error for a name that is not among the known ones, with the nearest as a suggestion."""
    known = list(known)
    close = difflib.get_close_matches(name, known, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return TaskwiseError(f"There is no {kind} {name!r}.{hint} Choose from: {listing(known, 30) or 'none'}.")


def choose(kind: str, name: str, table: Mapping[str, T]) -> T:
    """The table's entry of this name, or an error that lists the names of that kind."""
    if name not in table:
        raise unknown(kind, name, table)
    return table[name]
