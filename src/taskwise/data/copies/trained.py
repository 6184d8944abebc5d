"""Leaving out of new data the tasks or classes that a run was trained on."""

import re
from collections.abc import Sequence

import numpy as np

from taskwise.config import DataConfig
from taskwise.data.collection import PARTS, Collection
from taskwise.data.copies.sketch import Sketch
from taskwise.data.task_keys import TaskKeys
from taskwise.errors import TaskwiseError, listing, warn

_WORDS = re.compile(r"\D{3,}")


def without_trained(
    new: Collection, config: DataConfig, names: Sequence[str], sketch: Sketch | None
) -> Collection:
    """The data without the tasks or classes that a run was trained on. A warning says how many those are.

    A task is known by its rows, whatever it is called, and by its name only if there is no sketch. A class
    is also known by its name, unless that is a mere code such as `3`, `B` or `class07`.

    A forecast is scored on times that training never saw, so its data needs none of this.

    Args:
        new: The data to be scored.
        config: The settings that it was read with.
        names: The tasks or classes that the run was trained on.
        sketch: Their sketch, if the run stores one or its data is at hand.
    """
    bare = _without_parts(list(new.units))
    is_named = TaskKeys(_without_parts(names)).positions(bare) >= 0
    is_known = None if sketch is None else sketch.recognises(new, config)
    by_name = is_known is None
    if is_known is None:
        is_known = is_named
    elif new.tasks is None:
        is_known |= is_named & np.array([bool(_WORDS.fullmatch(name)) for name in bare])
    if not is_known.any():
        return new
    units = np.array(list(new.units), object)
    doubt = f" The run knows them only by name, so rename any {new.noun} that are new." * by_name
    if (~is_known).sum() < (2 if new.tasks is None else 1):
        raise TaskwiseError(
            f"The run was trained on {is_known.sum():,} of these {len(units):,} {new.noun} "
            f"({listing(units[is_known])}), which leaves too few new ones to score. Pass other {new.noun}, "
            f"or evaluate without DATA to score those that fit held out.{doubt}"
        )
    warn(
        f"Left out {is_known.sum():,} of {len(units):,} {new.noun} that the run was trained on: "
        f"{listing(units[is_known])}.{doubt}"
    )
    return new.only(list(units[~is_known]))


def _without_parts(names: Sequence[str]) -> list[str]:
    return [re.sub(f"^({'|'.join(PARTS)})/", "", name) for name in names]
