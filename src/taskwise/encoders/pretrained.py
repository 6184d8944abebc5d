"""Which encoders are pretrained, and which images a pretrained network expects."""

from dataclasses import dataclass

IMAGENET_MEAN, IMAGENET_STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


@dataclass(frozen=True)
class Expects:
    """The images that a network was trained on.

    Attributes:
        size: Their side in pixels.
        mean: What is subtracted from each channel, on the 0-1 scale.
        std: What each channel is then divided by.
        step: What a smaller side must be a multiple of. A network with one size has that as its step.
        interpolation: Pillow's name for the filter that resized them.
    """

    size: int
    mean: list[float]
    std: list[float]
    step: int = 32
    interpolation: str = "bicubic"

    def size_for(self, side: int, smallest: int) -> int:
        """The side to resize to: about the larger of `side` and `smallest`, at most the network's size."""
        return min(self.size, self.step * max(1, round(max(side, smallest) / self.step)))


def is_pretrained(name: str) -> bool:
    """Whether an encoder of this name comes with weights."""
    return name.startswith(("timm:", "hf:")) or name == "alexnet"
