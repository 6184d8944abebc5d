"""Defaults for tasks that each bring classes of their own."""

from taskwise.config import Part, Settings
from taskwise.encoders.pretrained import is_pretrained

_ON_UNIT_LENGTH: dict[str, Settings] = {
    "prototype": {"learner.temperature": 10.0},
    "gaussian": {"learner.temperature": 10.0, "learner.cosine": True},
    "ridge": {"learner.temperature": 10.0},
    "svm": {"learner.temperature": 10.0, "learner.cost": 1.0},
    "logistic": {"learner.temperature": 2.0, "learner.penalty": 0.1},
    "bilevel": {"learner.rate": 10.0, "learner.bias": False},
}

HEADS = [
    Part.model_validate(head)
    for head in (
        {"name": "gaussian", "temperature": 10.0, "cosine": True},
        {"name": "gaussian", "temperature": 10.0, "shrinkage": 3.0},
        {"name": "logistic", "penalty": 0.02, "tolerance": 1e-3},
    )
]
"""What `adapt` chooses among on a bare encoder's unit-length features. The first is the usual one."""


def bare_settings(name: str, given: Settings) -> Settings:
    """A pretrained encoder with no run. It chooses its head, unless the user has set something of it."""
    chooses = not any(key.startswith(("learner.", "policy.", "regularizers.")) for key in given)
    learner = "gaussian" if chooses else given.get("learner.name", "prototype")
    return frozen_settings(name, learner) | {"adapting.heads": chooses, "training.mixed_precision": True}


def frozen_settings(name: str, learner: str = "prototype") -> Settings:
    """A pretrained encoder as it is."""
    encoder = {"encoder.name": name, "encoder.tune": "none", "encoder.unit_length": True}
    return encoder | {"learner.name": learner} | _ON_UNIT_LENGTH.get(learner, {})


def for_classes(given: Settings, usual_encoder: str, from_scratch: Settings) -> Settings:
    """The settings for the encoder and the learner that the user named, or else for the usual ones.

    Args:
        given: The user's settings.
        usual_encoder: The encoder that suits the inputs.
        from_scratch: How to train an encoder that is not pretrained.
    """
    learner, encoder = given.get("learner.name", "prototype"), given.get("encoder.name", usual_encoder)
    if learner == "maml":
        slow = (
            {"validation.episodes": 30, "validation.calibration_episodes": 20}
            if usual_encoder == "conv4"
            else {}
        )
        return {
            "encoder.name": encoder,
            "learner.name": learner,
            "episodes.queries": 5,
            "training.batch": 4,
        } | slow
    settings = frozen_settings(encoder, learner) | {"training.schedule": "linear"}
    if encoder == "identity" or (is_pretrained(encoder) and given.get("encoder.tune", "none") == "none"):
        settings |= {"encoder.neck": True, "training.steps": 500, "training.batch": 8, "training.rate": 3e-4}
        return settings | {"training.head_rate": 10.0, "episodes.ways": 10, "episodes.queries": 5}
    settings["encoder.tune"] = "all"
    if is_pretrained(encoder):
        return settings | {"training.steps": 500, "training.rate": 1e-4, "episodes.queries": 5}
    return settings | from_scratch
