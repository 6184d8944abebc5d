"""The interface through which each kind of input supplies its default settings."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from taskwise.config import Settings
from taskwise.data.collection import Collection


@dataclass(frozen=True)
class Defaults(ABC):
    """Chooses the default settings for a data set. There is a subclass for each kind of input.

    Attributes:
        data: The examples to train on.
        given: The settings that the user gave. They override the defaults, and other defaults may depend on
            them.
    """

    data: Collection
    given: Settings

    @abstractmethod
    def inputs(self) -> Settings:
        """Return the settings that preprocess the inputs. They apply under a paper's recipe too."""

    @abstractmethod
    def methods(self) -> dict[str, Settings]:
        """Return the settings of each candidate method that `fit` chooses among, by name."""

    @abstractmethod
    def domains(self) -> Settings:
        """Return the settings for domain training, including those of the inputs."""

    @abstractmethod
    def advise(self, has_recipe: bool) -> None:
        """Before training, point out likely mistakes, and refuse data that is too small to train on."""
