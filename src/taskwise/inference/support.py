"""The labelled examples that a model is adapted to, encoded and grouped by task."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from taskwise.data.base import Encoded
from taskwise.data.collection import Collection
from taskwise.data.pool import Pool
from taskwise.data.targets import Targets
from taskwise.data.task_keys import ONE_TASK
from taskwise.episodes import Examples
from taskwise.episodes.members import group_rows
from taskwise.errors import TaskwiseError, listing
from taskwise.evaluation.features import encode_rows
from taskwise.inference.batches import NUMBERS, padded
from taskwise.metalearner import MetaLearner
from taskwise.trained import Trained


def features_of(trained: Trained, encoded: Encoded) -> Tensor:
    """The encoder's features of each input, on the CPU."""
    if not len(encoded.rows):
        raise TaskwiseError("There are no inputs. Pass at least one row or image.")
    pool = Pool(encoded.rows, trained.format, {"": np.arange(len(encoded.rows))})
    return torch.from_numpy(encode_rows(pool, trained.meta.encoder, trained.meta.device))


@dataclass(frozen=True)
class Batch:
    """Some tasks of a support, padded.

    Attributes:
        tasks: The (B,) positions of the tasks.
        rows: The (B, N) positions of their examples in the support.
        examples: Those examples' features and targets, on the metalearner's device.
    """

    tasks: np.ndarray
    rows: Tensor
    examples: Examples


@dataclass(frozen=True)
class Support:
    """Encoded examples by task.

    Attributes:
        data: The examples as they were read.
        features: Each example's features.
        targets: The run's targets or, where each task brings its own classes, the support's.
        codes: Each example's encoded target.
        names: The tasks' keys.
        members: Each task's examples. Where tasks share their outputs, an empty last task gives the prior.
    """

    data: Collection
    features: Tensor
    targets: Targets
    codes: Tensor
    names: list[str]
    members: list[np.ndarray]

    @classmethod
    def of(cls, trained: Trained, data: Collection) -> Self:
        """Encode the examples that can be read."""
        encoded = trained.preprocessing.encode(data)
        features = features_of(trained, encoded)
        if encoded.unreadable:
            data, features = data[encoded.readable], features[encoded.readable]
        shared = trained.meta.problem.outputs is not None
        targets = trained.targets if shared else _own_classes(data.labels)
        tasks = data.tasks if shared and data.tasks is not None else np.full(len(data), ONE_TASK)
        which, names = pd.factorize(tasks)
        codes = torch.from_numpy(targets.encode(data.labels))
        return cls(data, features, targets, codes, [*map(str, names)], group_rows(which, len(names) + shared))

    @property
    def width(self) -> int:
        """How many numbers each example's features have."""
        return math.prod(self.features.shape[1:])

    def batches(self, meta: MetaLearner) -> Iterator[Batch]:
        """All tasks, in batches that this metalearner can fit at once."""
        width, ways = max(self.width, 32), len(self.targets.classes or ()) or None
        for tasks, places, mask in padded(
            self.members, lambda n: NUMBERS // meta.learner.footprint(n, width)
        ):
            rows = torch.from_numpy(places)
            examples = Examples.of(rows, self.codes[rows], torch.from_numpy(mask), ways)
            yield Batch(tasks, rows, examples.map(lambda rows: self.features[rows]).to(meta.device))


def _own_classes(labels: np.ndarray) -> Targets:
    targets = Targets.of_classes(labels)
    if len(targets.classes or ()) < 2:
        only = listing(targets.classes or ["none"])
        raise TaskwiseError(f"The support needs examples of two classes or more, and has one class: {only}.")
    return targets
