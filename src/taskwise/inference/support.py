"""The labelled examples that a model is adapted to, encoded and grouped by task."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from taskwise.compute.console import note
from taskwise.data.base import Encoded
from taskwise.data.collection import Collection
from taskwise.data.lookalikes import warn_of_lookalikes
from taskwise.data.pool import Pool
from taskwise.data.reading import read
from taskwise.data.splits import Split
from taskwise.data.targets import Label, Targets
from taskwise.data.task_keys import ONE_TASK, TaskKeys
from taskwise.data.trials import without_failures
from taskwise.episodes import Examples
from taskwise.episodes.members import group_rows
from taskwise.errors import TaskwiseError, listing, warn
from taskwise.evaluation.features import encode_rows
from taskwise.inference.batches import NUMBERS, padded
from taskwise.models.metalearner import MetaLearner
from taskwise.models.trained import Trained

MOST_UNLABELLED = 20_000
"""The most unlabelled examples that are used. Finding their neighbours takes time in the square of this."""


def features_of(trained: Trained, encoded: Encoded) -> Tensor:
    """The encoder's features of each input, on the CPU."""
    if not len(encoded.rows):
        raise TaskwiseError("There are no inputs. Pass at least one row, image or text.")
    pool = Pool(encoded.rows, trained.format, {"": np.arange(len(encoded.rows))})
    return torch.from_numpy(encode_rows(pool, trained.meta.encoder, trained.meta.device))


def times_of(trained: Trained, encoded: Encoded) -> Tensor:
    """Each input's `Trained.clock`."""
    return trained.clock(torch.from_numpy(encoded.rows)) if trained.window else torch.zeros(len(encoded.rows))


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
    """Encoded examples by task. A model keeps these, so that it can be updated without the old files.

    Attributes:
        features: Each example's features.
        rows: Each example's encoded columns, for explaining. It has no columns where the format has none.
        codes: Each example's encoded target.
        tasks: The position of each example's task in `names`.
        times: Each example's `Trained.clock`.
        sources: What messages call each example, such as its row or its file.
        names: The tasks' keys.
        targets: The run's targets or, where each task brings its own classes, the support's.
        shared: Whether the tasks share their outputs, so that there is a prior to predict from.
        unlabelled: The features of further examples whose classes are not known, if any were given.
        caseless: As in `Collection`. It matters only while these examples join others, and is not stored.
    """

    features: Tensor
    rows: Tensor
    codes: Tensor
    tasks: np.ndarray
    times: Tensor
    sources: list[str]
    names: list[str]
    targets: Targets
    shared: bool
    unlabelled: Tensor | None = None
    caseless: bool = False

    @classmethod
    def read(cls, trained: Trained, given: Any) -> Self:
        """Read and encode labelled examples, in any form that `fit` takes."""
        config = trained.config.data
        reading = trained.reading(target=config.target or "y", task=config.task or "task", order=None)
        return cls.of(trained, read(given, reading, training=False))

    @classmethod
    def of(cls, trained: Trained, data: Collection) -> Self:
        """Encode the examples that can be read."""
        encoded = trained.preprocessing.encode(data)
        if trained.targets.goal is None:
            trained.format.warn_of_leaks(data, encoded.rows, Split.empty())
        features, times = features_of(trained, encoded), times_of(trained, encoded)
        rows = _columns(trained, encoded.rows)
        if encoded.unreadable:
            kept = encoded.readable
            data, features, rows, times = data[kept], features[kept], rows[kept], times[kept]
        shared = trained.meta.problem.outputs is not None
        targets = trained.targets if shared else Targets.of_classes(data.labels)
        tasks, names = pd.factorize(
            data.tasks if shared and data.tasks is not None else np.full(len(data), ONE_TASK)
        )
        return cls(
            features=features,
            rows=rows,
            codes=torch.from_numpy(targets.encode(data.labels)),
            tasks=tasks,
            times=times,
            sources=[data.name(row) for row in range(len(data))],
            names=[str(name) for name in names],
            targets=targets,
            shared=shared,
            caseless=data.caseless,
        )

    @classmethod
    def empty(cls, trained: Trained) -> Self:
        """No examples at all, which leaves the prior."""
        if trained.meta.problem.outputs is None:
            raise TaskwiseError(
                "This run is not adapted to a task yet, and knows no classes until it is. "
                "First: taskwise adapt RUN SUPPORT --out MODEL"
            )
        codes = torch.zeros(0, dtype=torch.long if trained.targets.classes else torch.float32)
        return cls(
            features=torch.zeros(0, *trained.feature_shape),
            rows=_columns(trained, np.zeros((0, *trained.format.shape), np.float32)),
            codes=codes,
            tasks=np.zeros(0, int),
            times=torch.zeros(0),
            sources=[],
            names=[],
            targets=trained.targets,
            shared=True,
        )

    @classmethod
    def of_rows(cls, trained: Trained, rows: np.ndarray, codes: Tensor, mask: Tensor) -> Self:
        """Encoded rows and targets as B numbered tasks, in the order of the true entries of `mask` (B, N)."""
        return replace(
            cls.empty(trained),
            features=features_of(trained, Encoded(rows)),
            rows=_columns(trained, rows),
            codes=codes,
            tasks=mask.nonzero()[:, 0].numpy(),
            times=times_of(trained, Encoded(rows)),
            sources=[f"row {number}" for number in range(len(rows))],
            names=[str(number) for number in range(len(mask))],
        )

    def with_unlabelled(self, trained: Trained, given: Any) -> Self:
        """Add inputs without labels, in any form that `predict` takes. None adds nothing."""
        if given is None:
            return self
        if self.shared or not trained.meta.learner.shares_encoder:
            raise TaskwiseError(
                "Unlabelled examples help to place new classes among an encoder's features, as for text and "
                "images, and this run does not work so. Drop --unlabelled."
            )
        inputs = trained.format.queries(given, trained.config.data).inputs
        if len(inputs) > MOST_UNLABELLED:
            note(f"Of {len(inputs):,} unlabelled {trained.format.noun}, {MOST_UNLABELLED:,} are sampled.")
            inputs = inputs.take(np.linspace(0, len(inputs) - 1, MOST_UNLABELLED).astype(int), axis=0)
        encoded = trained.format.encode(inputs)
        if encoded.unreadable:
            named = (f"{trained.format.name(inputs, row)} ({why})" for row, why in encoded.unreadable.items())
            warn(f"Skipped unreadable unlabelled {trained.format.noun}: {listing(named)}.")
        return replace(self, unlabelled=features_of(trained, encoded)[encoded.readable])

    def joined(self, more: Self) -> Self:
        """These examples and then those, as if all had been given at once."""
        if self.shared:
            targets, codes = self.targets, torch.cat([self.codes, more.codes])
        else:
            labels = np.array([*self.labels, *more.labels_as_in(self.targets.classes or [])], object)
            targets = Targets.of_classes(labels)
            codes = torch.from_numpy(targets.encode(labels))
        names, places = _merged(self.names, more.names)
        if targets != self.targets:
            warn_of_lookalikes("The label", pd.Series(targets.classes, dtype=object))
        if self.names and names != self.names:
            warn_of_lookalikes("The task", pd.Series(names, dtype=object))
        return replace(
            self,
            features=torch.cat([self.features, more.features]),
            rows=torch.cat([self.rows, more.rows]),
            codes=codes,
            tasks=np.concatenate([self.tasks, places[more.tasks]]),
            times=torch.cat([self.times, more.times]),
            sources=self.sources + more.sources,
            names=names,
            targets=targets,
        )

    def tensors(self) -> dict[str, Tensor]:
        """What a model stores beside its targets and its tasks' keys."""
        sources = np.frombuffer("\0".join(self.sources).encode(errors="backslashreplace"), np.uint8)
        return {
            "features": self.features,
            "rows": self.rows,
            "codes": self.codes,
            "tasks": torch.from_numpy(self.tasks),
            "times": self.times,
            "sources": torch.tensor(sources),
        } | ({} if self.unlabelled is None else {"unlabelled": self.unlabelled})

    @classmethod
    def restored(cls, trained: Trained, names: list[str], tensors: Mapping[str, Tensor]) -> Self:
        """The support of a stored model with these tasks."""
        return cls(
            features=tensors["features"],
            rows=tensors["rows"],
            codes=tensors["codes"],
            tasks=tensors["tasks"].numpy(),
            times=tensors["times"],
            sources=tensors["sources"].numpy().tobytes().decode().split("\0")[: len(tensors["codes"])],
            names=names,
            targets=trained.targets,
            shared=trained.meta.problem.outputs is not None,
            unlabelled=tensors.get("unlabelled"),
        )

    @cached_property
    def members(self) -> list[np.ndarray]:
        """Each task's examples. Where tasks share their outputs, an empty last task gives the prior."""
        return group_rows(self.tasks, len(self.names) + self.shared)

    @property
    def latest(self) -> Tensor:
        """The time of each member's last example. The prior stands at 0, the end of training."""
        tasks = torch.from_numpy(self.tasks)
        return torch.zeros(len(self.members)).scatter_reduce(0, tasks, self.times, "amax", include_self=False)

    @property
    def labels(self) -> list:
        """Each example's class, as it was given."""
        return self.targets.labels()[self.codes.numpy()].tolist()

    def labels_as_in(self, classes: list[Label]) -> list[Label]:
        """Each example's class as `classes` spells it, if it is among them as a number or as text."""
        exact = {str(label): label for label in classes}
        loose = {text.casefold(): label for text, label in exact.items()} if self.caseless else {}
        return [exact.get(str(label), loose.get(str(label).casefold(), label)) for label in self.labels]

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
            codes = self.codes[rows] if len(self.codes) else self.codes.new_zeros(rows.shape)
            present = torch.from_numpy(mask)
            if self.targets.goal is not None:
                codes, present = without_failures(codes, present)
            examples = Examples.of(rows, codes, present, ways)
            yield Batch(tasks, rows, examples.map(lambda rows: self.features[rows]).to(meta.device))


def _columns(trained: Trained, rows: np.ndarray) -> Tensor:
    explained = trained.meta.problem.outputs is not None and trained.format.variables()
    return torch.tensor(rows) if explained else torch.zeros(len(rows), 0)


def _merged(known: list[str], added: list[str]) -> tuple[list[str], np.ndarray]:
    """All of the tasks' keys, and the position among them of each one that was added."""
    if known and ONE_TASK in (*known, *added):  # examples that name no task belong to the only one
        if len(known) > 1 or len(added) > 1:
            lacking = "The model's support" if known == [ONE_TASK] else "The new examples"
            several = known if len(known) > 1 else added
            raise TaskwiseError(
                f"{lacking} named no task, and there are several: {listing(several)}. "
                "Give the task column both to adapt and to update."
            )
        return known, np.zeros(1, int)
    places = np.arange(len(known)) if added == known else TaskKeys(known).positions(added)
    is_new = places < 0
    places[is_new] = len(known) + np.arange(is_new.sum())
    return known + [name for name, new in zip(added, is_new, strict=True) if new], places
