"""Noticing that data given as new is not."""

from taskwise.data.collection import Collection
from taskwise.data.copies import repeated_tasks
from taskwise.data.pool import Pool
from taskwise.data.task_keys import TaskKeys
from taskwise.errors import listing, warn
from taskwise.models.trained import Trained


def warn_of_trained_names(trained: Trained, data: Collection) -> None:
    """Name the tasks or classes to be scored that the run was trained on. A forecast's are meant to be."""
    tested = [name for name in data.units if name.startswith("test/")] if data.parts is not None else []
    names = [_without_part(name) for name in tested or data.units]
    places = TaskKeys([_without_part(name) for name in trained.split.train]).positions(names)
    seen = [name for name, place in zip(names, places, strict=True) if place >= 0]
    if seen and not trained.scenario.extrapolates:
        warn(
            f"The run was trained on {data.noun} named {listing(seen)}. "
            "If these are they, the score is too good."
        )


def warn_of_trained_rows(test: Pool, train: Pool) -> None:
    """Name the tasks to be scored that are training tasks under other names."""
    if renamed := [f"{new} repeats {old}" for new, old in repeated_tasks(test, train) if new != old]:
        warn(
            f"Some tasks are copies of tasks that the run was trained on: {listing(renamed)}. "
            "The score is too good."
        )


def _without_part(name: str) -> str:
    return name.removeprefix("train/").removeprefix("val/").removeprefix("test/")
