"""All that turns users' data into a learner's numbers and back."""

from typing import Any, Self

from pydantic import BaseModel, SerializeAsAny, field_validator

from taskwise.config import DataConfig
from taskwise.data.base import Encoded, Format
from taskwise.data.collection import Collection
from taskwise.data.formats import FORMATS
from taskwise.data.targets import Targets, is_regression
from taskwise.data.trials import typical_scores
from taskwise.episodes.origins import Window
from taskwise.errors import TaskwiseError, listing, warn


class Preprocessing(BaseModel, frozen=True):
    """How inputs and targets are encoded. A run stores this.

    Attributes:
        inputs: The format, with what it learned in training.
        targets: The classes, or the scale of the numbers.
        window: For a forecast, where training ended and how far ahead it was tested.
    """

    inputs: SerializeAsAny[Format]
    targets: Targets
    window: Window | None = None

    @field_validator("inputs", mode="before")
    @classmethod
    def _of_its_kind(cls, stored: Any) -> Format:
        return stored if isinstance(stored, Format) else FORMATS[stored["kind"]].model_validate(stored)

    @classmethod
    def fit(cls, data: Collection, train: Collection, config: DataConfig) -> Self:
        """Measure the preprocessing on `train`. Only the list of shared classes comes from all of `data`."""
        return cls(inputs=data.format.fit(train, config), targets=_targets(data, train, config))

    def encode(self, data: Collection) -> Encoded:
        """Encode the inputs of labelled examples, and warn of those that cannot be read."""
        if data.kind not in (self.inputs.kind, *self.inputs.also_takes):
            raise TaskwiseError(f"This run takes {self.inputs.wanted}, as in training. Pass those.")
        encoded = self.inputs.encode(data.inputs)
        if encoded.unreadable:
            named = (f"{data.name(row)} ({cause})" for row, cause in encoded.unreadable.items())
            warn(f"Skipped unreadable {self.inputs.noun}: {listing(named)}.")
        return encoded


def _targets(data: Collection, train: Collection, config: DataConfig) -> Targets:
    if data.tasks is None:
        if config.problem == "regression" or (data.labels.dtype.kind == "f" and (data.labels % 1).any()):
            raise TaskwiseError(
                "Regression needs to know each example's task. Add an array `task` beside x and y."
            )
        return Targets(classes=[])
    if config.goal is not None:  # not centred, which would round away the scores of a task on a smaller scale
        return Targets(scale=typical_scores(data)[1], goal=config.goal)
    if is_regression(data.labels, config.problem):
        return Targets.of_numbers(train.labels.astype(float), config.target_kind)
    return Targets.of_classes(data.labels)
