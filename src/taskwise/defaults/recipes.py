"""Recipes, the settings of published methods. A recipe replaces the defaults, but not the user's settings."""

from taskwise.config import Settings
from taskwise.errors import choose

_METAOPTNET: Settings = {
    "encoder.name": "conv4",
    "policy.learn": ["temperature"],
    "episodes.queries": 6,
    "validation.episodes": 2000,
    "validation.checks": 60,
    "training.steps": 60_000,
    "training.batch": 8,
    "training.optimizer": "sgd",
    "training.rate": 0.1,
    "training.weight_decay": 5e-4,
    "training.milestones": [(20 / 60, 0.06), (40 / 60, 0.012), (50 / 60, 0.0024)],
    "training.augment": ["crop", "jitter", "flip"],
    "training.joint": False,
}

_BILEVEL: Settings = {
    "learner.name": "bilevel",
    "learner.optimizer": "adam",
    "learner.start": "random",
    "learner.gradient": "detached",
    "policy.learn": [],
    "training.tasks": 1000,
}

RECIPES: dict[str, Settings] = {
    "protonet": _METAOPTNET | {"learner.name": "prototype", "learner.per_dimension": True},
    "metaoptnet-rr": _METAOPTNET | {"learner.name": "ridge", "learner.penalty": 50, "learner.temperature": 2},
    "metaoptnet-svm": _METAOPTNET | {"learner.name": "svm"},
    "maml": {"learner.name": "maml", "training.batch": 4},
    "chen-bilevel": _BILEVEL
    | {
        "encoder.activation": "leaky",
        "learner.head": "mlp",
        "episodes.queries": 1,
        "training.steps": 200_000,
    },
    "shu-bilevel": _BILEVEL | {"learner.bias": False, "episodes.queries": 5, "training.steps": 100_000},
}

_MAML_ON_NUMBERS: Settings = {"learner.order": 1, "training.tasks": 1000, "training.steps": 150_000}
_MAML_ON_IMAGES: Settings = {
    "encoder.name": "conv4",
    "learner.statistics": "batch",
    "episodes.queries": 16,
    "validation.episodes": 100,
    "validation.calibration_episodes": 20,
    "training.steps": 40_000,
}


def recipe_settings(name: str, image_size: int | None = None, ways: int = 5) -> Settings:
    """Return a recipe's settings for inputs of this image size, which is None if they are not images.

    Following MetaOptNet, Conv-4 trains on 5 shots at CIFAR-FS's 32 px, and on 15 at miniImageNet's 84 px.
    """
    settings = {"encoder.name": "mlp", **choose("recipe", name, RECIPES)}
    if name == "maml":
        return settings | (_MAML_ON_IMAGES | {"learner.ways": ways} if image_size else _MAML_ON_NUMBERS)
    if settings["encoder.name"] == "conv4":
        settings["episodes.shots"] = 15 if (image_size or 0) > 32 else 5
    return settings
