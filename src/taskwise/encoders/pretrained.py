"""What is known of a pretrained network before it is built, and what to say when it cannot be had."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from taskwise.errors import TaskwiseError

IMAGENET_MEAN, IMAGENET_STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


@dataclass(frozen=True)
class Expects:
    """The images that a network was trained on. Their side must be a multiple of `step`."""

    size: int
    mean: list[float]
    std: list[float]
    step: int = 32

    def size_for(self, side: int, smallest: int) -> int:
        """Small images are enlarged to about `smallest`; none is made larger than the network's own size."""
        return min(self.size, self.step * round(max(side, smallest) / self.step))


def is_pretrained(name: str) -> bool:
    return name.startswith(("timm:", "hf:")) or name == "alexnet"


@contextmanager
def fetching(name: str, weights: str | None = None) -> Iterator[None]:
    """Hubs and loaders fail in many ways and many libraries; the remedy is the same for all."""
    try:
        yield
    except TaskwiseError:
        raise
    except Exception as error:
        cause = (str(error).strip() or type(error).__name__).splitlines()[0][:200]
        remedy = (
            "Check that the file holds that network's weights"
            if weights
            else "Check the name and the connection, or give a local copy with --set encoder.weights=PATH"
        )
        raise TaskwiseError(f"Cannot load {name} from {weights or 'its hub'} ({cause}). {remedy}.") from error
