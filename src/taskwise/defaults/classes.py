"""Defaults for few-shot classification, in which every task has new classes."""

from taskwise.config import Part, Settings
from taskwise.encoders.pretrained import is_pretrained

# Each learner's initial hyperparameters for features of length 1.
_ON_UNIT_LENGTH: dict[str, Settings] = {
    "prototype": {"learner.temperature": 10.0},
    "gaussian": {"learner.temperature": 10.0, "learner.cosine": True},
    "reconstruction": {"learner.temperature": 10.0},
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
"""The learners that `adapt` chooses among on a pretrained encoder's features. The first is the default."""


def bare_settings(name: str, given: Settings) -> Settings:
    """Return the settings for using a pretrained encoder directly, without `fit`.

    `adapt` then chooses among `HEADS`, unless the user has set anything of the learner, the policy or the
    regularizers.
    """
    chooses = not any(key.startswith(("learner.", "policy.", "regularizers.")) for key in given)
    learner = "gaussian" if chooses else given.get("learner.name", "prototype")
    return frozen_settings(name, learner) | {"adapting.heads": chooses, "training.mixed_precision": True}


def frozen_settings(name: str, learner: str = "prototype") -> Settings:
    """Return the settings for a frozen pretrained encoder with unit-length features, under `learner`."""
    encoder = {"encoder.name": name, "encoder.tune": "none", "encoder.unit_length": True}
    return encoder | {"learner.name": learner} | _ON_UNIT_LENGTH.get(learner, {})


def for_classes(given: Settings, usual_encoder: str, from_scratch: Settings) -> Settings:
    """Return the settings for meta-training the encoder and learner that the user named, or the defaults.

    A frozen encoder gets a *neck*, a trainable linear layer after it. A pretrained encoder that the user
    tunes gets a low learning rate.

    Args:
        given: The user's settings.
        usual_encoder: The default encoder for this kind of input.
        from_scratch: The settings for training an encoder that is not pretrained.
    """
    learner, encoder = given.get("learner.name", "prototype"), given.get("encoder.name", usual_encoder)
    if learner == "maml":
        maml = {"encoder.name": encoder, "learner.name": learner, "episodes.queries": 5, "training.batch": 4}
        if usual_encoder == "conv4":  # adapting to images is slow, so fewer episodes are scored
            maml |= {"validation.episodes": 30, "validation.calibration_episodes": 20}
        return maml
    settings = frozen_settings(encoder, learner) | {"training.schedule": "linear"}
    if encoder == "identity" or (is_pretrained(encoder) and given.get("encoder.tune", "none") == "none"):
        settings |= {"encoder.neck": True, "training.steps": 500, "training.batch": 8, "training.rate": 3e-4}
        return settings | {"training.head_rate": 10.0, "episodes.ways": 10, "episodes.queries": 5}
    settings["encoder.tune"] = "all"
    if is_pretrained(encoder):
        return settings | {"training.steps": 500, "training.rate": 1e-4, "episodes.queries": 5}
    return settings | from_scratch
