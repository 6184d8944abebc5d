"""The settings of domain training."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from taskwise.config import DataConfig, EncoderConfig, Part, Section, TrainingConfig


class ProtocolConfig(Section):
    """How domain training is set up, checked and scored.

    Attributes:
        heads: One `shared` head, one head for each `domain`, or `auto`: shared if the sources share classes.
        head_gain: Scales the heads' random start. At 0, a random head cannot disturb pretrained features.
        checks: How many times each phase is validated on the sources.
        cache: Compute a frozen prefix once. Augmentation turns this off.
        views: Fixed extra views of each image to cache and train on.
        classifier: What is fitted to the features of a target whose classes are new.
        shots: For such a target, the numbers of examples a class to try besides its whole training split.
        probe: Whether to fit the baseline, a linear probe on the untrained encoder.
    """

    heads: Literal["auto", "shared", "domain"] = "auto"
    head_gain: NonNegativeFloat = 1.0
    checks: PositiveInt = 4
    cache: bool = True
    views: list[Literal["flip", "grey"]] = []
    classifier: Literal["svm", "knn"] = "svm"
    shots: list[PositiveInt] = [3, 5, 10]
    draws: Annotated[int, Field(ge=2)] = 5
    probe: bool = True


class DomainConfig(Section):
    """`training.batch` counts the examples of each source domain in a step."""

    seed: NonNegativeInt = 0
    method: Part = Part(name="agg")
    data: DataConfig = DataConfig()
    encoder: EncoderConfig = EncoderConfig(name="mlp")
    regularizers: dict[str, dict[str, Any]] = {}
    training: TrainingConfig = TrainingConfig()
    protocol: ProtocolConfig = ProtocolConfig()

    def with_steps(self, steps: int) -> Self:
        """The same settings, for that many steps."""
        return self.model_copy(update={"training": self.training.model_copy(update={"steps": steps})})
