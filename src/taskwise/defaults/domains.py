"""Defaults for domain training. They are measured on source domains only."""

from taskwise.config import Settings, merge, validated
from taskwise.data.collection import Collection
from taskwise.data.images.survey import survey
from taskwise.defaults.candidates import image_settings
from taskwise.domains.config import DomainConfig
from taskwise.encoders.catalogue import pretrained_settings
from taskwise.encoders.pretrained import is_pretrained
from taskwise.errors import TaskwiseError

_NECK: Settings = {"encoder.tune": "none", "encoder.neck": True, "training.steps": 400, "training.batch": 32}
_NECK |= {"training.rate": 3e-4, "training.head_rate": 3.0, "protocol.head_gain": 0.0}
_LAST_STAGES: Settings = {"training.steps": 240, "training.batch": 16, "training.head_rate": 3.0}
_DEAR = {"crossgrad": 0.5}  # a step of these costs several of AGG's, so they get this share of its steps


def domain_config(sources: Collection, given: Settings) -> DomainConfig:
    images = sources.kind == "images"
    name = given.get("encoder.name", "timm:resnet18.a1_in1k" if images else "mlp")
    settings: Settings = {"encoder.name": name, "training.schedule": "linear", "training.optimizer": "adam"}
    if images and is_pretrained(name):
        settings |= _for_pretrained(name, survey(sources.inputs).side, given)
    else:
        settings |= image_settings(survey(sources.inputs), given) if images else {}
        settings |= {"training.steps": 500, "training.batch": 16 if images else 64, "training.rate": 3e-3}
    settings["training.steps"] = round(
        settings["training.steps"] * _DEAR.get(given.get("method.name", ""), 1)
    )
    config = validated(DomainConfig, merge(settings, given))
    if others := set(config.regularizers) - {"tanh", "l2sp"}:
        raise TaskwiseError(
            f"Domain training takes the regularizers tanh and l2sp, and not {', '.join(others)}."
        )
    return config


def _for_pretrained(name: str, side: int, given: Settings) -> Settings:
    """A ResNet trains from its third stage, AlexNet its last layer, and any other encoder a neck."""
    resnet = name.startswith("timm:resnet")
    smallest = 64 if resnet else 140  # a transformer needs about ten patches a side
    settings = pretrained_settings(name, side, given.get("encoder.weights"), smallest)
    stage = given.get("encoder.tune", "layer3" if resnet else "fc7" if name == "alexnet" else "none")
    if stage == "none":
        return settings | _NECK
    rate = 3e-3 if resnet else 3e-5  # without batch normalisation, large steps undo the pretraining
    return settings | _LAST_STAGES | {"encoder.tune": stage, "training.rate": rate}
