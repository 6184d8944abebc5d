"""The data that a run was fitted on: finding it again, and telling it from new data."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from taskwise.config import DataConfig
from taskwise.data.collection import Collection
from taskwise.data.copies import Sketch, without_copies, without_trained
from taskwise.data.reading import Data, fingerprint, is_family, read_data
from taskwise.data.splits import usable
from taskwise.errors import TaskwiseError, quietly, warn
from taskwise.evaluation.splits import scored_part
from taskwise.models.trained import Trained


@dataclass
class TrainingData:
    """A run stores where its data is and how to recognise it, and never its rows.

    Attributes:
        path: The data's path or name, if it had one.
        fingerprint: A hash of all of it.
        held: The examples that training used, while they are in memory.
        sketch: A few hashes of each training task's rows, if they have been stored or computed.
    """

    path: str | None
    fingerprint: str
    held: Data | None = None
    sketch: Sketch | None = None

    def examples(self, config: DataConfig) -> Data:
        """Return the examples that training used, reading them again if need be."""
        if self.held is not None:
            return self.held
        path = self.path
        if path is None or not (is_family(path) or Path(path).exists()):
            gone = f"{path} is not there any more" if path else "it was fitted on data in memory"
            raise TaskwiseError(f"A run stores no rows, and {gone}. Pass that data, or new data, as DATA.")
        with quietly():
            # fit may have chosen the forecast itself, after accepting replicates that --forecast refuses.
            data = read_data(path, config.model_copy(update={"forecast": False}))
            if fingerprint(data) != self.fingerprint:
                raise TaskwiseError(
                    f"{path} has changed since this run was fitted, so its held-out tasks are not known. "
                    "Restore it, fit again, or pass other data as DATA."
                )
            self.held = for_training(data, config)
        return self.held

    def read_new(self, given: Any, reading: DataConfig) -> Data | None:
        """Read the data that a user has given. The result is None if it is this training data."""
        if given is None or self._is_folder(given):
            return None
        data = read_data(given, reading, training=False)
        if isinstance(data, Collection) and fingerprint(data) == self.fingerprint:
            self.held = for_training(data, reading)
            return None
        return data

    def unseen(self, new: Data, trained: Trained) -> Data:
        """Return the part of new data to score, without the tasks or classes that were trained on.

        A forecast is scored on later times, so its own tasks stay.
        """
        if not isinstance(new, Collection) or trained.scenario.extrapolates:
            return new
        new = scored_part(new, trained)
        return without_trained(new, trained.config.data, trained.split.train, self.sketched(trained))

    def sketched(self, trained: Trained) -> Sketch | None:
        """Return the sketch of the training tasks, which is computed if their data is at hand."""
        if self.sketch is None and not trained.scenario.extrapolates:
            with suppress(TaskwiseError):
                if isinstance(data := self.examples(trained.config.data), Collection):
                    names = [name for name in trained.split.train if name in data.units]
                    self.sketch = Sketch.of(data.only(names), trained.config.data)
        return self.sketch

    def for_baselines(self, new: Data, config: DataConfig) -> Collection | None:
        """Return the examples that the pooled baselines of new tasks are fitted to, if they can be had."""
        if not isinstance(new, Collection) or new.tasks is None:
            return None
        try:
            data = self.examples(config)
        except TaskwiseError:
            warn("The data that this run was fitted on is gone or changed, so there are no pooled baselines.")
            return None
        return data if isinstance(data, Collection) else None

    def _is_folder(self, given: Any) -> bool:
        if not isinstance(given, str | Path) or is_family(given) or self.path is None:
            return False
        return Path(given).is_dir() and Path(given).resolve() == Path(self.path).resolve()


def for_training(data: Data, config: DataConfig) -> Data:
    """Leave out copies, and the tasks or classes that are too small for an episode."""
    return usable(without_copies(data, config)) if isinstance(data, Collection) else data
