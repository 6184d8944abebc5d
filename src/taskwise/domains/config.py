"""The settings of domain training."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from taskwise.config import DataConfig, EncoderConfig, Part, Section, TrainingConfig


class ProtocolConfig(Section):
    """How domain training is set up, validated and scored.

    Attributes:
        heads: One `shared` head, one head for each `domain`, or `auto`, which shares the head if the average
            source domain has more than half of all classes.
        head_gain: The scale of the heads' random initial weights. At 0, the first gradients from an untrained
            head cannot disturb pretrained features.
        checks: How many times each phase is validated on the source domains.
        cache: Whether to compute the output of the encoder's frozen first layers once, and reuse it.
            Augmentation turns this off.
        views: Fixed transformations of each image, to cache and train on beside the original.
        classifier: The classifier that is fitted to the features of a target domain whose classes are new.
        shots: For such a target, the numbers of examples per class to try besides its whole training split.
        draws: How many random sets of examples are scored at each of those sizes.
        probe: Whether to score the baseline of a linear probe on the untrained encoder.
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
    """All settings of a domain run. `training.batch` counts the examples per source domain in a step."""

    seed: NonNegativeInt = 0
    method: Part = Part(name="agg")
    data: DataConfig = DataConfig()
    encoder: EncoderConfig = EncoderConfig(name="mlp")
    regularizers: dict[str, dict[str, Any]] = {}
    training: TrainingConfig = TrainingConfig()
    protocol: ProtocolConfig = ProtocolConfig()

    def with_steps(self, steps: int) -> Self:
        """Return a copy with `training.steps` set to `steps`."""
        return self.model_copy(update={"training": self.training.model_copy(update={"steps": steps})})
