"""Defaults for domain training. They were chosen by accuracy on source domains, never on a target."""

from taskwise.config import Settings
from taskwise.encoders.catalogue import is_resnet, pretrained_settings

_HEAD: Settings = {"training.head_rate": 3.0, "protocol.head_gain": 0.0}
_NECK: Settings = {"encoder.tune": "none", "encoder.neck": True, "training.steps": 400, "training.batch": 32}
_NECK |= {"training.rate": 3e-4}
_LAST_STAGES: Settings = {"training.steps": 200, "training.batch": 16}
FROM_SCRATCH: Settings = {"training.steps": 500, "training.rate": 3e-3}


def for_pretrained(name: str, side: int, given: Settings) -> Settings:
    """Return the settings for training a pretrained encoder on images of this `side` in pixels.

    A ResNet is trained from its third stage on, and AlexNet in its last layer. Any other encoder stays
    frozen, and a linear layer after it (a neck) is trained.
    """
    resnet = name.startswith("timm:resnet") and is_resnet(name)
    # Small images are enlarged: a ResNet does better near its pretraining size, and a transformer needs
    # about ten patches a side.
    smallest = min(max(2 * side, 64), 160) if resnet else 140
    settings = pretrained_settings(name, side, given.get("encoder.weights"), smallest) | _HEAD
    stage = given.get("encoder.tune", "layer3" if resnet else "fc7" if name == "alexnet" else "none")
    if stage == "none":
        return settings | _NECK
    rate = 3e-3 if resnet else 3e-5  # without batch normalisation, large steps undo the pretraining
    return settings | _LAST_STAGES | {"encoder.tune": stage, "training.rate": rate}
