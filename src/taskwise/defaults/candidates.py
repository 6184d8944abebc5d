"""Defaults, chosen from what the data is like and from the parts that the user named."""

from taskwise.config import Config, Settings, merge, validated
from taskwise.data.collection import Collection
from taskwise.data.images.survey import Survey, survey
from taskwise.data.targets import is_regression
from taskwise.defaults.recipes import recipe_settings
from taskwise.encoders.catalogue import pretrained_settings
from taskwise.encoders.pretrained import is_pretrained

FEW_TASKS = 200
"""With fewer tasks than this, `fit` cross-validates over them."""

PARTS: Settings = {"encoder.name": "mlp", "learner.name": "ridge", "policy.name": "constant"}
_ON_UNIT_LENGTH: dict[str, Settings] = {
    "prototype": {"learner.temperature": 10.0},
    "ridge": {"learner.temperature": 10.0},
    "svm": {"learner.temperature": 10.0, "learner.cost": 1.0},
    "logistic": {"learner.temperature": 2.0, "learner.penalty": 0.1},
    "bilevel": {"learner.rate": 10.0, "learner.bias": False},
}
_MIXED_MODEL: Settings = {"learner.intercept": True, "learner.prior": True, "learner.gate": 0.1}
_FAMILY: Settings = {
    "encoder.name": "mlp",
    "encoder.width": 64,
    "encoder.activation": "silu",
    "encoder.span": 5.0,
    "training.steps": 3000,
    "training.batch": 32,
    "training.rate": 0.01,
    "training.schedule": "linear",
    "training.clip": 1.0,
    "validation.episodes": 1000,
}
_MUON: Settings = {
    "training.optimizer": "muon",
    "training.rate": 0.03,
    "training.weight_decay": 0.05,
    "training.schedule": "linear",
    "training.steps": 2000,
}
_DRAWINGS: Settings = {
    "encoder.turns": True,
    "training.augment": ["affine", "bend", "rotations", "mirrors"],
    "episodes.within_group": True,
    "validation.ways": 20,
    "validation.shots": 1,
    "validation.within_group": True,
    "validation.checks": 2,
}
_FINE_AND_NARROW: Settings = {"data.image_size": 48, "encoder.width": 40}  # strokes need pixels, not channels
_TABLE_CANDIDATES: dict[str, Settings] = {
    "linear": {},
    "boosted": {"encoder.name": "trees", "training.weight_decay": 0.1},
    "neural, shrunk": {
        "encoder.name": "wide",
        "training.rate": 0.01,
        "training.head_rate": 10.0,
        "training.weight_decay": 1.0,
    },
    "neural": {
        "encoder.name": "wide",
        "training.steps": 250,
        "training.rate": 0.02,
        "training.head_rate": 5.0,
        "training.weight_decay": 0.1,
    },
}


def candidates(data: Collection | None, given: Settings, recipe: str | None = None) -> dict[str, Config]:
    """The configurations to choose among, by name. `data` is None for a synthetic family."""
    seen = survey(data.inputs) if data is not None and data.kind == "images" else None
    images = image_settings(seen, given) if seen else {}
    if recipe is not None:
        size = given.get("data.image_size", images.get("data.image_size"))
        layers = [recipe_settings(recipe, size, given.get("episodes.ways", 5)), images]
    elif data is None:
        layers = [_FAMILY]
    elif data.tasks is None:
        layers = [images, _for_classes(data, seen, given)]
    else:
        layers = [_for_tasks(data, given), images]
        chosen = any(key.startswith(("encoder.", "learner.", "policy.", "regularizers.")) for key in given)
        if not chosen and _is_flat(data):
            return {name: _config(*layers, own, given) for name, own in _TABLE_CANDIDATES.items()}
    return {"only": _config(*layers, given)}


def _config(*layers: Settings) -> Config:
    return validated(Config, merge(PARTS, *layers))


def image_settings(seen: Survey, given: Settings) -> Settings:
    name = given.get("encoder.name", "")
    if is_pretrained(name):
        return pretrained_settings(name, seen.side, given.get("encoder.weights"))
    channels = given.get("data.channels", 1 if seen.grey else 3)
    size = 32 if seen.drawings else min(max(seen.side, 16), 84)
    own = {"image_size": size, "channels": channels, "mean": seen.mean[:channels], "std": seen.std[:channels]}
    return {f"data.{key}": value for key, value in own.items()} | {"data.trim": seen.drawings}


def frozen_settings(name: str, learner: str = "prototype") -> Settings:
    """A pretrained encoder as it is."""
    encoder = {"encoder.name": name, "encoder.tune": "none", "encoder.unit_length": True}
    return encoder | {"learner.name": learner} | _ON_UNIT_LENGTH.get(learner, {})


def _is_flat(data: Collection) -> bool:
    return data.kind == "table" or (data.kind == "arrays" and data.inputs.ndim == 2)


def _for_tasks(data: Collection, given: Settings) -> Settings:
    """Ridge or logistic regression around a learned prior: a mixed model, trained on what it is used for."""
    numbers = is_regression(data.labels, given.get("data.problem"))
    learner = given.get("learner.name", "ridge" if numbers else "logistic")
    encoder = given.get("encoder.name", "conv4" if data.kind == "images" else None)
    encoder = encoder or ("identity" if _is_flat(data) and learner != "maml" else "mlp")
    linear = encoder in ("identity", "trees") and given.get("policy.name", "constant") == "constant"
    settings: Settings = {
        "data.problem": "regression" if numbers else "classification",
        "data.folds": 5 if len(data.units) < FEW_TASKS and _is_flat(data) else 0,
        "encoder.name": encoder,
        "learner.name": learner,
        "episodes.shots": 10,
        "episodes.queries": 32,
        "training.steps": 150 if linear else 500,
        "training.batch": 32,
        "training.optimizer": "adamw",
        "training.rate": 0.1 if linear else 0.01,
        "training.schedule": "linear",
    }
    if given.get("strategy", "sq") == "sq":
        settings["episodes.fewest_shots"] = 0
    if learner in ("ridge", "logistic"):
        settings |= _MIXED_MODEL
    return settings | ({"learner.tolerance": 1e-3} if learner == "logistic" else {})


def _for_classes(data: Collection, seen: Survey | None, given: Settings) -> Settings:
    shape: tuple[int, ...] = () if seen else data.inputs.shape[1:]
    convolve = seen is not None or (len(shape) == 3 and min(shape[1:]) >= 16)
    learner = given.get("learner.name", "prototype")
    embeddings = len(shape) == 1 and shape[0] >= 64 and learner != "maml"
    encoder = given.get("encoder.name", "conv4" if convolve else "identity" if embeddings else "mlp")
    if learner == "maml":
        slow = {"validation.episodes": 30, "validation.calibration_episodes": 20} if convolve else {}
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
    if seen is None:
        return settings | {"training.batch": 1 if convolve else 4, "training.rate": 3e-3}
    return settings | _MUON | _from_scratch(seen, learner, given)


def _from_scratch(seen: Survey, learner: str, given: Settings) -> Settings:
    """Wide episodes in which every image is both support and query, unless the user shaped them."""
    settings: Settings = {"validation.checks": 5}
    if learner == "prototype" and given.get("policy.name", "constant") == "constant":
        settings["policy.learn"] = ["temperature"]
    if seen.drawings:
        settings |= _DRAWINGS | (_FINE_AND_NARROW if given.get("encoder.name", "conv4") == "conv4" else {})
    else:
        settings |= {"training.augment": ["crop", "flip"], "encoder.mirror": True}
    shaped = {"strategy", "episodes.shots", "episodes.queries", "episodes.ways", "training.tasks"} & set(
        given
    )
    if shaped:
        return settings
    if learner in ("prototype", "ridge") and given.get("policy.name", "constant") == "constant":
        ways, shots = (40, 2) if seen.drawings else (32, 4)
        settings |= {"strategy": "loo", "episodes.ways": ways, "episodes.shots": shots, "episodes.queries": 0}
    return settings | ({} if seen.drawings else {"training.pretrain": 0.95, "training.pretrain_batch": 128})
