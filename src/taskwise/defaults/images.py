"""Defaults for images, from a survey of what they are like."""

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

_MUON: Settings = {
    "training.optimizer": "muon",
    "training.rate": 0.03,
    "training.weight_decay": 0.05,
    "training.schedule": "linear",
    "training.steps": 2000,
}
_PHOTOS: Settings = {"training.augment": ["crop", "flip"], "encoder.mirror": True}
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


@final
class ImageDefaults(Defaults):
    """A small network from scratch for few-shot learning, and a pretrained ResNet-18 for domains."""

    @cached_property
    def _seen(self) -> Survey:
        return survey(self.data.inputs)

    def inputs(self) -> Settings:
        return image_settings(self._seen, self.given)

    @property
    def _precision(self) -> Settings:
        """The built-in and the pretrained encoders do well in bfloat16. Users' own modules may not."""
        name = self.given.get("encoder.name", "conv4")
        return {"training.mixed_precision": name in ("conv4", "resnet6", "resnet12") or is_pretrained(name)}

    def methods(self) -> dict[str, Settings]:
        data, given = self.data, self.given
        if data.tasks is not None:
            return {
                "only": task_settings(Decisions.of(data, given), given, "conv4")
                | sparing_pretrained(given)
                | self._precision
            }
        return {
            "only": for_classes(given, "conv4", _MUON | _from_scratch(self._seen, given)) | self._precision
        }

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
            return for_pretrained(name, self._seen.side, self.given) | self._precision
        return {"encoder.name": name, "training.batch": 16} | self.inputs() | FROM_SCRATCH | self._precision


def image_settings(seen: Survey, given: Settings) -> Settings:
    """The size and the normalisation that the encoder, or else the images themselves, call for."""
    name = given.get("encoder.name", "")
    if reads_text(
        f"hf:{given['encoder.weights']}" if name.startswith("hf:") and given.get("encoder.weights") else name
    ):
        raise TaskwiseError(
            f"{name} reads text, and these are images. Name an image encoder such as timm:resnet18.a1_in1k, "
            "or pass a table with --text and --target."
        )
    if is_pretrained(name):
        return pretrained_settings(name, seen.side, given.get("encoder.weights"))
    channels = given.get("data.channels", 1 if seen.grey else 3)
    size = 32 if seen.drawings else min(max(seen.side, 16), 84)
    pixels = {
        "image_size": size,
        "channels": channels,
        "mean": seen.mean[:channels],
        "std": seen.std[:channels],
    }
    return {f"data.{key}": value for key, value in pixels.items()} | {"data.trim": seen.drawings}


def _drawings_network(given: Settings) -> Settings:
    """ResNet-6 learns drawings best, though it overfits photos. A width without a name is Conv-4's."""
    if not {"encoder.name", "encoder.width"} & set(given):
        return {"encoder.name": "resnet6", "encoder.width": 24}
    return _FINE_AND_NARROW if given.get("encoder.name", "conv4") == "conv4" else {}


def _from_scratch(seen: Survey, given: Settings) -> Settings:
    """Wide episodes in which every image is both support and query, unless the user shaped them."""
    learner = given.get("learner.name", "prototype")
    settings: Settings = {"validation.checks": 5}
    if learner == "prototype" and given.get("policy.name", "constant") == "constant":
        settings["policy.learn"] = ["temperature"]
    settings |= (_DRAWINGS | _drawings_network(given)) if seen.drawings else _PHOTOS
    shaped = {"strategy", "episodes.shots", "episodes.queries", "episodes.ways", "training.tasks"} & set(
        given
    )
    if shaped:
        return settings
    if learner in ("prototype", "ridge") and given.get("policy.name", "constant") == "constant":
        ways, shots = (40, 2) if seen.drawings else (32, 4)
        settings |= {"strategy": "loo", "episodes.ways": ways, "episodes.shots": shots, "episodes.queries": 0}
    return settings | ({} if seen.drawings else {"training.pretrain": 0.95, "training.pretrain_batch": 128})
