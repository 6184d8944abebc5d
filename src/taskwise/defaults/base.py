"""What the defaults for one kind of input are."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from taskwise.config import Settings
from taskwise.data.collection import Collection


@dataclass(frozen=True)
class Defaults(ABC):
    """The settings that some data calls for.

    Attributes:
        data: The examples to train on.
        given: The settings that the user gave. They win in the end, but also steer the rest.
    """

    data: Collection
    given: Settings

    @abstractmethod
    def inputs(self) -> Settings:
        """How the inputs are preprocessed. These settings hold under a paper's recipe too."""

    @abstractmethod
    def methods(self) -> dict[str, Settings]:
        """The ways to meta-train that `fit` chooses among, by name."""

    @abstractmethod
    def domains(self) -> Settings:
        """The settings for domain training, those of the inputs included."""

    @abstractmethod
    def advise(self, has_recipe: bool) -> None:
        """Before training, warn of what looks like a mistake, and refuse data that is not worth it."""
