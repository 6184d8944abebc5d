"""The base class of input formats. Each subclass holds all the code for one kind of input."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel
from torch import Tensor

from taskwise.compute.randomness import Keys
from taskwise.config import DataConfig
from taskwise.data.collection import Collection
from taskwise.data.comparable import Comparable
from taskwise.data.graph.nodes import Nodes, Value
from taskwise.data.variables import Variable
from taskwise.errors import TaskwiseError


@dataclass(frozen=True)
class Queries:
    """Inputs to predict for, as they were read.

    Attributes:
        inputs: What `Format.encode` takes.
        tasks: Each input's task id, or None where the inputs name none.
        shown: The columns that a table of answers shows to identify each input.
        times: Each input's place in the order column, in the units of `Collection.times`, or NaN where its
            cell is empty. It is filled even if that column is no input, and is None if the column is absent.
        problems: By position, why an input's time cannot be used, as when it lies off the calendar.
        misnamed_tasks: If the task column is absent and another seems to name many tasks, the message that
            refuses these inputs unless their tasks are given apart from them.
        weights: For a run with weights, each input's, or NaN where it has none.
    """

    inputs: Any
    tasks: Any
    shown: pd.DataFrame
    times: np.ndarray | None = None
    problems: dict[int, str] = field(default_factory=dict)
    misnamed_tasks: str | None = None
    weights: np.ndarray | None = None


@dataclass(frozen=True)
class Encoded:
    """Inputs that have been turned into numbers.

    Attributes:
        rows: One entry for each input, perhaps memory-mapped.
        unreadable: By position, why an input could not be read. Its entry in `rows` is all zeros.
        distances: For each column of numbers, how far each input lies outside its training range.
    """

    rows: np.ndarray
    unreadable: dict[int, str] = field(default_factory=dict)
    distances: dict[str, Tensor] = field(default_factory=dict)

    @property
    def readable(self) -> np.ndarray:
        """The positions of the inputs that could be read."""
        return np.delete(np.arange(len(self.rows)), list(self.unreadable))


@dataclass(frozen=True)
class GraphInput:
    """One input of an exported graph.

    Attributes:
        name: Its name in the graph.
        example: A batch of the right type and shape, to trace with.
        metadata: Its description in the file's metadata, as JSON values.
        free_width: Whether its second axis, like its first, may have any size.
        beside: The contents of further files to write next to the graph, by the suffix of their names.
        reader: If the graph takes strings here, what turns them into numbers like the `example`.
    """

    name: str
    example: Tensor
    metadata: dict[str, Any]
    free_width: bool = False
    beside: dict[str, str] = field(default_factory=dict)
    reader: Callable[[Nodes], Value] | None = None


class Format(BaseModel, ABC, frozen=True):
    """Reads one kind of input, learns its preprocessing, encodes it, describes it and exports it.

    An instance holds what was learned in training, and a run stores its fields. A new kind of input is a
    subclass with the abstract methods, and a line in `formats.FORMATS`. The other methods suit inputs
    that are plain numbers once they are encoded.

    Attributes:
        kind: The format's name in `FORMATS`.
        shape: The shape of one input, as the encoder gets it. Every subclass has this.
        noun: What messages call the examples.
        wanted: How messages describe the inputs that a run of this kind takes.
        also_takes: The other kinds whose inputs `encode` can use.
        ready_encoder: A pretrained encoder to recommend where there is too little data to train on.
        adapt_flags: The flags that `adapt` needs with that encoder.
        ignores: The `data` settings that mean nothing for this kind, and get a warning if they are given.
        inputs_can_coincide: Whether separate observations can have equal inputs, as rows of a table can.
    """

    kind: str
    noun: ClassVar[str] = "rows"
    wanted: ClassVar[str] = "inputs like its own"
    also_takes: ClassVar[tuple[str, ...]] = ()
    ready_encoder: ClassVar[str | None] = None
    adapt_flags: ClassVar[str] = ""
    ignores: ClassVar[tuple[str, ...]] = ()
    inputs_can_coincide: ClassVar[bool] = True

    @classmethod
    @abstractmethod
    def read(cls, given: Any, config: DataConfig, training: bool) -> Collection | None:
        """Read labelled examples, or return None if they are not of this kind.

        Args:
            given: An existing `Path`, a tuple `(inputs, labels[, tasks])`, or any other object.
            config: The settings for reading.
            training: Whether these are training data. Other data may lack what only training needs.
        """

    @classmethod
    def read_unlabelled(cls, given: Any, config: DataConfig) -> Any:
        """Read unlabelled inputs for the `ready_encoder`, or return None if they are not of this kind."""
        return None

    @classmethod
    @abstractmethod
    def fit(cls, data: Collection, config: DataConfig) -> Self:
        """Learn the preprocessing from the training examples."""

    @classmethod
    @abstractmethod
    def fingerprint(cls, inputs: Any) -> bytes | memoryview:
        """Bytes that change when the inputs do. Runs store their hash, so no release may change them."""

    @abstractmethod
    def queries(self, given: Any, config: DataConfig) -> Queries:
        """Read whatever a user gives to `predict`."""

    @abstractmethod
    def encode(self, inputs: Any) -> Encoded:
        """Turn a collection's or some queries' inputs into numbers."""

    if TYPE_CHECKING:  # a subclass has it as a field or as a property, and pydantic allows only one

        @property
        def shape(self) -> tuple[int, ...]: ...

    @property
    def spatial(self) -> bool:
        """Whether the encoder gets grids of (channels, height, width)."""
        return False

    def tensors(self) -> dict[str, Tensor]:
        """What a run stores of this format beside its fields, such as the weights of a network."""
        return {}

    def restore(self, tensors: Mapping[str, Tensor]) -> None:
        """Load the stored result of `tensors`. The fields have been restored already."""

    def class_names(self, labels: Sequence[Any]) -> Encoded | None:
        """Encode class names as if they were inputs, or return None if this kind cannot.

        A label that is not made of words is marked as unreadable.
        """
        return None

    def plain_features(self, rows: np.ndarray, used: np.ndarray) -> tuple[str, np.ndarray] | None:
        """A name and the features of the `used` rows for the baseline without an encoder.

        None means that the baseline uses the encoded rows themselves.
        """
        return None

    def tensor(self, rows: Tensor) -> Tensor:
        """Make a batch of encoded rows into the encoder's input, on the device that they are on."""
        return rows

    def augmented(self, rows: Tensor, kinds: Iterable[str], keys: Keys, class_keys: Keys) -> Tensor:
        """As `tensor`, with random changes that are drawn from each row's key or its class's."""
        raise TaskwiseError("Only images can be augmented. Clear it with --set training.augment=[].")

    @classmethod
    def name(cls, inputs: Any, row: int) -> str:
        """What a message calls the input at this position."""
        return f"row {row}"

    @classmethod
    def name_each(cls, inputs: Any) -> list[str]:
        """What messages call each of the inputs."""
        return [cls.name(inputs, row) for row in range(len(inputs))]

    @classmethod
    def tamed(cls, data: Collection, config: DataConfig) -> Any:
        """The examples' inputs without their wild values, which a warning names."""
        return data.inputs

    @classmethod
    def warn_of_inputs(cls, data: Collection, config: DataConfig) -> None:
        """Warn of inputs that are likely to be mistakes, before any training."""

    @classmethod
    def comparable(cls, data: Collection, config: DataConfig) -> Comparable:
        """The examples' inputs in the form in which copies are recognised. By default, their encoding."""
        return Comparable.of_numbers(cls.fit(data, config).encode(data.inputs).rows)

    def describe(self, data: Collection, encoded: Encoded, config: DataConfig) -> list[str]:
        """The lines of `data check` that say how these examples are read."""
        return []

    def axes(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """The quantities in some encoded rows that a fit can be plotted against, by name."""
        flat = rows.reshape(len(rows), -1)
        return {"x" if flat.shape[1] == 1 else f"x[{n}]": values for n, values in enumerate(flat.T[:100])}

    def extrapolating(self, column: str) -> Self:
        """Return the format in which this column may go on far past its range, as a calendar does."""
        return self

    def variables(self) -> list[Variable]:
        """The columns that an explanation can name. Images and texts have none."""
        return []

    def picture(self, rows: np.ndarray) -> np.ndarray | None:
        """Some encoded rows side by side as uint8 pixels, or None if they are not images."""
        return None

    def graph_inputs(self) -> list[GraphInput]:
        """The inputs that an exported graph takes."""
        raise TaskwiseError(f"A model of {self.noun} cannot be exported. Use the model folder.")

    def in_graph(self, inputs: list[Tensor]) -> Tensor:
        """Turn the graph's inputs into the encoder's input. Further inputs, such as the task, come last."""
        return self.tensor(inputs[0])

    def distances(self, inputs: list[Tensor]) -> dict[str, Tensor]:
        """Measure `Encoded.distances` from the graph's inputs."""
        return {}

    def unreadable_in_graph(self, inputs: list[Tensor]) -> dict[str, Tensor]:
        """Mark the rows of the graph's inputs that `encode` finds unreadable, under each reason."""
        return {}
