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
from taskwise.data.collection import Collection
from taskwise.data.copies import times_given, without_near_copies
from taskwise.data.formats import format_of, name_of
from taskwise.data.lookalikes import warn_of_lookalikes
from taskwise.data.pool import Pool
from taskwise.data.rows import Rows
from taskwise.data.tables.cells import header_key
from taskwise.data.task_keys import ONE_TASK, TaskKeys
from taskwise.episodes import Examples
from taskwise.episodes.members import group_rows
from taskwise.errors import TaskwiseError, listing, warn
from taskwise.evaluation.features import encode_rows
from taskwise.inference.batches import padded
from taskwise.inference.labels import read_labelled
from taskwise.inference.new_categories import category_marks
from taskwise.likelihoods import Likelihood
from taskwise.likelihoods.base import Label
from taskwise.models.method import BATCH_NUMBERS
from taskwise.models.trained import Trained
from taskwise.uncertainty.profile import Identity, identity_of

MOST_UNLABELLED = 20_000
"""The most unlabelled examples that are used. Finding their neighbours takes time in the square of this."""

_BY_EXAMPLE = ("columns", "given", "marks", "serials")


def features_of(trained: Trained, inputs: np.ndarray) -> Tensor:
    """Return the encoder's features of each encoded input, on the CPU."""
    if not len(inputs):
        raise TaskwiseError("There are no inputs. Pass at least one row, image or text.")
    pool = Pool.of_inputs(inputs, trained.format)
    return torch.from_numpy(encode_rows(pool, trained.method.encoder, trained.method.device))


@dataclass(frozen=True)
class Batch:
    """Some tasks of a support, padded.

    Attributes:
        tasks: The (B,) positions of the tasks.
        rows: The (B, N) positions of their examples in the support.
        examples: Those examples' features and targets, on the method's device.
    """

    tasks: np.ndarray
    rows: Tensor
    examples: Examples


@dataclass(frozen=True)
class Support:
    """Encoded examples by task. A model keeps these, so that it can be updated without the old files.

    Attributes:
        rows: Each example's features from the encoder, encoded target, task's position in `names` and time.
        columns: Each example's encoded inputs, for explaining. It is empty if the format has no columns.
        sources: What messages call each example, such as its row or its file.
        names: The tasks' keys.
        likelihood: The run's or, where each task brings its own classes, that of the support's classes.
        unlabelled: The features of further examples whose classes are not known, if any were given.
        caseless: As in `Collection`. It matters only while these examples join others, and is not stored.
        given: Once copies are left out, how many of the given examples each one stands for.
        marks: The `category_marks` of each example, which tell new categories apart. Older models have none.
        serials: With several targets, a number for each example's row, which is the same in all of them.
    """

    rows: Rows
    columns: np.ndarray
    sources: list[str]
    names: list[str]
    likelihood: Likelihood
    unlabelled: Tensor | None = None
    caseless: bool = False
    given: np.ndarray | None = None
    marks: np.ndarray | None = None
    serials: np.ndarray | None = None

    @classmethod
    def read(cls, trained: Trained, given: Any) -> Self:
        """Read and encode labelled examples, in any form that `fit` takes."""
        return cls.of(trained, read_labelled(trained, given))

    @classmethod
    def of(cls, trained: Trained, data: Collection) -> Self:
        """Encode the examples that can be used."""
        trained.scenario.require_support(data)
        data = without_near_copies(data, trained.config.data)
        rows = trained.preprocessing.encode(data)
        if rows.problems:
            if not len(rows.usable):
                raise TaskwiseError(
                    f"No example can be used: {name_of(data, 0)} ({rows.problems[0]}). Correct them."
                )
            data, rows = data[rows.usable], rows[rows.usable]
        likelihood = trained.likelihood.for_support(data.labels)
        named = likelihood.is_shared and data.tasks is not None
        tasks, names = pd.factorize(data.tasks if named else np.full(len(data), ONE_TASK))
        support = cls.of_rows(
            trained, replace(rows, tasks=tasks, targets=likelihood.encode(data.labels)), len(names)
        )
        sources, names = format_of(data).name_each(data.inputs), [str(name) for name in names]
        support = replace(
            support, sources=sources, names=names, likelihood=likelihood, caseless=data.caseless
        )
        return replace(support, marks=category_marks(trained.format, data.inputs, rows.features))

    @classmethod
    def of_rows(cls, trained: Trained, rows: Rows, tasks: int) -> Self:
        """Make a support of so many numbered tasks from encoded rows."""
        features = features_of(trained, rows.features).numpy()
        sources, names = [f"row {n}" for n in range(len(rows))], [str(n) for n in range(tasks)]
        return cls(
            replace(rows, features=features, drift=None),
            _columns(trained, rows.features),
            sources,
            names,
            trained.likelihood,
        )

    @classmethod
    def empty(cls, trained: Trained) -> Self:
        """Make a support without examples, which leaves the prior."""
        likelihood = trained.likelihood
        if not likelihood.is_shared:
            raise TaskwiseError(
                "This run is not adapted to a task yet, and knows no classes until it is. "
                "First: taskwise adapt RUN SUPPORT --out MODEL"
            )
        features, inputs = (
            np.zeros((0, *shape), np.float32) for shape in (trained.feature_shape, trained.format.shape)
        )
        rows = Rows(
            features,
            np.zeros(0, int),
            np.zeros(0, int if likelihood.classes else np.float32),
            np.zeros(0),
            weights=np.zeros(0, np.float32),
        )
        marks = category_marks(trained.format, inputs, inputs)
        return cls(rows, _columns(trained, inputs), [], [], likelihood, marks=marks)

    def with_unlabelled(self, trained: Trained, given: Any) -> Self:
        """Add inputs without labels, in any form that `predict` takes. None adds nothing."""
        if given is None:
            return self
        if self.likelihood.is_shared or not trained.method.shares_encoder:
            raise TaskwiseError(
                "Unlabelled examples help to place new classes among an encoder's features, as for text and "
                "images, and this run does not work so. Drop --unlabelled."
            )
        inputs = trained.format.queries(given, trained.config.data).inputs
        if len(inputs) > MOST_UNLABELLED:
            note(f"Of {len(inputs):,} unlabelled {trained.format.noun}, {MOST_UNLABELLED:,} are sampled.")
            inputs = inputs.take(np.linspace(0, len(inputs) - 1, MOST_UNLABELLED).astype(int), axis=0)
        rows = trained.preprocessing.encode_inputs(inputs)
        if rows.problems:
            named = (f"{trained.format.name(inputs, row)} ({why})" for row, why in rows.problems.items())
            warn(f"Skipped unlabelled {trained.format.noun} that cannot be used: {listing(named)}.")
        return replace(self, unlabelled=features_of(trained, rows.features)[rows.usable])

    def without_copies(self, trained: Trained) -> Self:
        """Leave out the examples that are copies of others in their task."""
        if trained.config.data.keep_copies or not trained.scenario.on_episodes:  # trials repeat and tie
            return self
        rows = self.rows.with_features(self.columns) if self.columns.shape[1] else self.rows
        given = times_given(rows, self.may_repeat(trained))
        if given.all():
            return self
        copies = [self.sources[row] for row in np.flatnonzero(given == 0)]
        warn(f"{len(copies):,} of {len(given):,} examples are copies, and are left out: {listing(copies)}.")
        return replace(self, given=given).taken(np.flatnonzero(given))

    def times(self, trained: Trained) -> np.ndarray | None:
        """Return the examples' times, which an older model holds only in their encoded columns."""
        return encoded_times(trained, self.columns) if self.rows.times is None else self.rows.times

    def identity(self, trained: Trained) -> Identity:
        """Say what tells a task's rows apart. Training shows it, and for an older run the support must do."""
        if trained.profile is not None:
            return trained.profile.identity
        return identity_of(Rows(self.columns, self.tasks, times=self.times(trained)), slips=0.1)

    def may_repeat(self, trained: Trained) -> bool:
        """Whether two examples that agree in everything may be separate observations."""
        is_coarse = trained.preprocessing.coarse and trained.format.inputs_can_coincide
        return is_coarse and self.identity(trained) == "nothing"

    def taken(self, rows: np.ndarray) -> Self:
        """Return the examples at these positions. The tasks and the classes stay, even if left empty."""
        sources = [self.sources[row] for row in rows]
        arrays = {name: values[rows] for name in _BY_EXAMPLE if (values := getattr(self, name)) is not None}
        return replace(self, rows=self.rows[rows], sources=sources, **arrays)

    def as_given(self) -> Self:
        """Return the examples with the copies that were left out of them."""
        if self.given is None:
            return self
        return replace(self.taken(np.arange(len(self.given)).repeat(self.given)), given=None)

    def tidied(self, tasks: np.ndarray | None = None) -> Self:
        """Drop the tasks and any new classes that have no example. `tasks` are the ones to keep instead."""
        tasks = np.unique(self.tasks) if tasks is None else tasks
        rows, likelihood = replace(self.rows, tasks=np.searchsorted(tasks, self.tasks)), self.likelihood
        if not likelihood.is_shared:
            labels = np.array(self.labels, object)
            likelihood = likelihood.for_support(labels)
            rows = replace(rows, targets=likelihood.encode(labels))
        return replace(self, rows=rows, names=[self.names[task] for task in tasks], likelihood=likelihood)

    def joined(self, more: Self) -> Self:
        """Return these examples and then those, as if all had been given at once."""
        if self.given is not None:
            return self.as_given().joined(more)
        names, places = _merged(self.names, more.names)
        rows, likelihood = (
            self.rows.followed_by(replace(more.rows, tasks=places[more.tasks])),
            self.likelihood,
        )
        if not likelihood.is_shared:
            labels = np.array([*self.labels, *more.labels_as_in(likelihood.classes or [])], object)
            likelihood = likelihood.for_support(labels)
            rows = replace(rows, targets=likelihood.encode(labels))
        if likelihood != self.likelihood:
            warn_of_lookalikes("The label", pd.Series(likelihood.classes, dtype=object))
        if self.names and names != self.names:
            warn_of_lookalikes("The task", pd.Series(names, dtype=object))
        arrays: dict = {name: _followed(getattr(self, name), getattr(more, name)) for name in _BY_EXAMPLE}
        sources = self.sources + more.sources
        return replace(self, rows=rows, sources=sources, names=names, likelihood=likelihood, **arrays)

    def tensors(self) -> dict[str, Tensor]:
        """Return what a model stores beside its likelihood and its tasks' keys."""
        arrays = {
            "features": self.rows.features,
            "rows": self.columns,
            "codes": self.rows.targets,
            "tasks": self.rows.tasks,
            "times": self.rows.times,
            "weights": self.rows.weights,
            "sources": np.frombuffer(
                bytearray("\0".join(self.sources).encode(errors="backslashreplace")), np.uint8
            ),
            "unlabelled": self.unlabelled,
            "given": self.given,
            "marks": self.marks,
            "serials": self.serials,
        }
        return {name: torch.as_tensor(values) for name, values in arrays.items() if values is not None}

    @classmethod
    def restored(cls, trained: Trained, names: list[str], tensors: Mapping[str, Tensor]) -> Self:
        """Rebuild the support of a stored model with these tasks."""
        arrays = {name: tensor.numpy() for name, tensor in tensors.items()}
        rows = Rows(
            arrays["features"],
            arrays["tasks"],
            arrays["codes"],
            arrays.get("times"),
            weights=arrays.get("weights"),
        )
        sources = arrays["sources"].tobytes().decode().split("\0")[: len(rows)]
        support = cls(rows, arrays["rows"], sources, names, trained.likelihood, tensors.get("unlabelled"))
        return replace(
            support, given=arrays.get("given"), marks=arrays.get("marks"), serials=arrays.get("serials")
        )

    @property
    def features(self) -> Tensor:
        """Each example's features."""
        return torch.from_numpy(self.rows.features)

    @property
    def codes(self) -> Tensor:
        """Each example's encoded target."""
        return torch.as_tensor(self.rows.targets)

    @property
    def tasks(self) -> np.ndarray:
        """The position of each example's task in `names`."""
        assert self.rows.tasks is not None
        return self.rows.tasks

    @cached_property
    def members(self) -> list[np.ndarray]:
        """Each task's examples. Where tasks share their outputs, an empty last task gives the prior."""
        return group_rows(self.tasks, len(self.names) + self.likelihood.is_shared)

    @property
    def labels(self) -> list:
        """Each example's class, as it was given."""
        return self.likelihood.labels()[self.codes.numpy()].tolist()

    def labels_as_in(self, classes: list[Label]) -> list[Label]:
        """Return each example's class as `classes` spells it, if it is among them as a number or as text."""
        exact = {str(label): label for label in classes}
        loose = {text.casefold(): label for text, label in exact.items()} if self.caseless else {}
        return [exact.get(str(label), loose.get(str(label).casefold(), label)) for label in self.labels]

    @property
    def width(self) -> int:
        """How many numbers each example's features have."""
        return math.prod(self.features.shape[1:])

    def batches(self, trained: Trained) -> Iterator[Batch]:
        """Yield all tasks, in batches that the method can fit at once."""
        method, width, ways = trained.method, max(self.width, 32), len(self.likelihood.classes or ()) or None
        times = None if self.rows.times is None else trained.scenario.clock(self.rows.times)
        for tasks, places, mask in padded(self.members, lambda n: BATCH_NUMBERS // method.memory(n, width)):
            rows, present = torch.from_numpy(places), torch.from_numpy(mask)
            codes = self.codes[rows] if len(self.codes) else self.codes.new_zeros(rows.shape)
            examples = Examples.of(rows, *self.likelihood.fittable(codes, present), ways)
            if times is not None and len(times):
                examples = replace(examples, times=times[rows])
            if self.rows.weights is not None and len(self.rows):
                examples = replace(examples, weights=torch.from_numpy(self.rows.weights)[rows])
            yield Batch(tasks, rows, examples.map(self.features.__getitem__).to(method.device))


def encoded_times(trained: Trained, columns: np.ndarray) -> np.ndarray | None:
    """Read the order column back from encoded rows, if it is among their inputs."""
    if (order := trained.config.data.order) is None or not columns.size:
        return None
    axes = trained.format.axes(columns.astype(float))
    return {header_key(name): values for name, values in axes.items()}.get(header_key(order))


def _columns(trained: Trained, inputs: np.ndarray) -> np.ndarray:
    is_explained = trained.likelihood.is_shared and trained.format.variables()
    return inputs if is_explained else np.zeros((len(inputs), 0), np.float32)


def _followed(first: np.ndarray | None, second: np.ndarray | None) -> np.ndarray | None:
    return None if first is None or second is None else np.concatenate([first, second])


def _merged(known: list[str], added: list[str]) -> tuple[list[str], np.ndarray]:
    """Return all of the tasks' keys, and the position among them of each one that was added."""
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
