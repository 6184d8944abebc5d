"""Defaults for domain training. They are measured on source domains only."""

from taskwise.api.defaults import image_settings
from taskwise.config import Settings, merge, validated
from taskwise.data.collection import Collection
from taskwise.data.images.survey import survey
from taskwise.domains.config import DomainConfig
from taskwise.encoders.catalogue import pretrained_settings
from taskwise.encoders.pretrained import is_pretrained
from taskwise.errors import TaskwiseError

_NECK: Settings = {"encoder.tune": "none", "encoder.neck": True, "training.steps": 400, "training.batch": 32}
_NECK |= {"training.rate": 3e-4, "training.head_rate": 3.0}
_LAST_STAGES: Settings = {
    "training.steps": 240,
    "training.batch": 16,
    "training.rate": 3e-3,
    "training.head_rate": 3.0,
}
_DEAR = {"crossgrad": 0.5}  # a step of these costs several of AGG's, so they get this share of its steps


def domain_config(sources: Collection, given: Settings) -> DomainConfig:
    """A ResNet trains from its third stage, AlexNet its last layer, and other pretrained encoders a neck."""
    images = sources.kind == "images"
    name = given.get("encoder.name", "timm:resnet18.a1_in1k" if images else "mlp")
    settings: Settings = {"encoder.name": name, "training.schedule": "linear", "training.optimizer": "adam"}
    if images and is_pretrained(name):
        settings |= pretrained_settings(
            name, survey(sources.inputs).side, given.get("encoder.weights"), smallest=64
        )
        stage = given.get(
            "encoder.tune",
            "layer3" if name.startswith("timm:resnet") else "fc7" if name == "alexnet" else "none",
        )
        settings |= _NECK if stage == "none" else _LAST_STAGES | {"encoder.tune": stage}
        if stage != "none" and not name.startswith("timm:resnet"):
            settings["training.rate"] = 3e-5  # without batch normalisation, larger steps undo the pretraining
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
