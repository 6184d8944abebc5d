"""Defaults for images. They follow a `Survey` of the images: size, colour, and drawings or photos."""

from functools import cached_property
from typing import final

from taskwise.candidates import Decisions
from taskwise.candidates.recipe import task_settings
from taskwise.compute.console import note
from taskwise.config import Settings
from taskwise.data.formats import format_of
from taskwise.data.images.survey import Survey, survey
from taskwise.data.splits import FEWEST_CLASSES, too_few
from taskwise.defaults.base import Defaults
from taskwise.defaults.classes import for_classes
from taskwise.defaults.domains import FROM_SCRATCH, for_pretrained
from taskwise.defaults.pretrained import sparing_pretrained
from taskwise.encoders.catalogue import pretrained_settings
from taskwise.encoders.pretrained import is_pretrained
from taskwise.errors import TaskwiseError
from taskwise.pretrained.sentences.card import reads_text

_BUILT_IN = ("conv4", "resnet5", "resnet6", "resnet12")
_MUON: Settings = {
    "training.optimizer": "muon",
    "training.rate": 0.03,
    "training.weight_decay": 0.05,
    "training.schedule": "linear",
    "training.steps": 2000,
}
_PHOTOS: Settings = {"training.augment": ["crop", "flip", "jitter", "erase"], "encoder.mirror": True}
_DRAWINGS: Settings = {
    "encoder.turns": True,
    "training.augment": ["affine", "bend", "rotations", "mirrors"],
    "episodes.within_group": True,
    "validation.ways": 20,
    "validation.shots": 1,
    "validation.within_group": True,
    "validation.checks": 2,
}
_ON_PHOTOS: dict[str, Settings] = {"resnet5": {"encoder.width": 48}}
_ON_DRAWINGS: dict[str, Settings] = {
    "resnet5": {"encoder.width": 24, "encoder.features": 64, "encoder.grid": 4},  # a stroke's place matters
    "conv4": {"data.image_size": 48, "encoder.width": 40},  # more pixels, fewer channels
}


@final
class ImageDefaults(Defaults):
    """Trains a small network from scratch for few-shot learning, and a pretrained ResNet-18 for domains."""

    @cached_property
    def _survey(self) -> Survey:
        return survey(self.data.inputs)

    def inputs(self) -> Settings:
        return image_settings(self._survey, self.given) | self._grid

    @property
    def _grid(self) -> Settings:
        """The size of the feature map for the reconstruction learner. Some networks end with a small one."""
        if self.given.get("learner.name") != "reconstruction":
            return {}
        halves_four_times = self.given.get("encoder.name") in ("conv4", "resnet6", "resnet12")
        is_small = self._survey.drawings or self._survey.side < 64
        return {"encoder.grid": 2 if halves_four_times and is_small else 4}

    @property
    def _precision(self) -> Settings:
        """The mixed-precision setting. It is off for a user's own module, which may not suit bfloat16."""
        name = self.given.get("encoder.name", "conv4")
        return {"training.mixed_precision": name in _BUILT_IN or is_pretrained(name)}

    def methods(self) -> dict[str, Settings]:
        data, given = self.data, self.given
        if data.tasks is not None:
            settings = task_settings(Decisions.of(data, given), given, "conv4") | sparing_pretrained(given)
        else:
            settings = for_classes(given, "conv4", _MUON | _from_scratch(self._survey, given))
        return {"only": settings | self._grid | self._precision}

    def advise(self, has_recipe: bool) -> None:
        data, given = self.data, self.given
        if data.tasks is not None or "episodes.shots" in given:
            return
        if len(data.units) < 2 * FEWEST_CLASSES and max(map(len, data.units.values())) <= 6:
            raise too_few(data, len(data.units))
        if "encoder.name" not in given and not has_recipe:
            encoder = format_of(data).ready_encoder
            note(f"Training from scratch. For photos, --encoder {encoder} is quicker and better.")

    def domains(self) -> Settings:
        name = self.given.get("encoder.name", "timm:resnet18.a1_in1k")
        if is_pretrained(name):
            return for_pretrained(name, self._survey.side, self.given) | self._precision
        return {"encoder.name": name, "training.batch": 16} | self.inputs() | FROM_SCRATCH | self._precision


def image_settings(images: Survey, given: Settings) -> Settings:
    """Return the image size and normalisation: a pretrained encoder's own, or ones that suit the images."""
    name = given.get("encoder.name", "")
    weights = given.get("encoder.weights")
    if reads_text(f"hf:{weights}" if name.startswith("hf:") and weights else name):
        raise TaskwiseError(
            f"{name} reads text, and these are images. Name an image encoder such as timm:resnet18.a1_in1k, "
            "or pass a table with --text and --target."
        )
    if is_pretrained(name):
        return pretrained_settings(name, images.side, weights)
    channels = given.get("data.channels", 1 if images.grey else 3)
    return {
        "data.image_size": 32 if images.drawings else min(max(images.side, 16), 84),
        "data.channels": channels,
        "data.mean": images.mean[:channels],
        "data.std": images.std[:channels],
        "data.framing": "strokes" if images.drawings and "data.trim" not in given else "stretch",
    }


def _network(images: Survey, given: Settings) -> Settings:
    """Return the encoder that learns such images best. A width without a name is for Conv-4."""
    name = given.get("encoder.name", "conv4" if "encoder.width" in given else "resnet5")
    return {"encoder.name": name} | (_ON_DRAWINGS if images.drawings else _ON_PHOTOS).get(name, {})


def _from_scratch(images: Survey, given: Settings) -> Settings:
    """Return the augmentation and the episodes for training an encoder from scratch.

    Unless the user set the episodes' shape, they have many ways and are scored by leave-one-out, so that
    every image serves as both support and query. On photos, most steps first train a plain classifier of all
    classes. For `resnet5` with pooled features, each quarter turn of a photo is a class of its own there.
    """
    learner = given.get("learner.name", "prototype")
    settings: Settings = {"validation.checks": 5}
    if learner == "prototype" and given.get("policy.name", "constant") == "constant":
        settings["policy.learn"] = ["temperature"]
    settings |= (_DRAWINGS if images.drawings else _PHOTOS) | _network(images, given)
    if {"strategy", "episodes.shots", "episodes.queries", "episodes.ways", "training.tasks"} & set(given):
        return settings
    if learner in ("prototype", "ridge") and given.get("policy.name", "constant") == "constant":
        ways, shots = (40, 2) if images.drawings else (32, 4)
        settings |= {"strategy": "loo", "episodes.ways": ways, "episodes.shots": shots, "episodes.queries": 0}
    if images.drawings:
        return settings
    is_pooled = settings["encoder.name"] == "resnet5" and learner != "reconstruction"
    turns = is_pooled and given.get("training.pretrain") != 0
    return settings | {"training.pretrain": 0.95, "training.pretrain_batch": 128, "encoder.turns": turns}
