"""Pretrained forecasters of the Chronos family, through their makers' library."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from taskwise.errors import TaskwiseError
from taskwise.pretrained.hubs import fetching, quiet_transformers


@lru_cache(maxsize=1)
def pipeline(name: str, device: torch.device) -> Any:
    """Load the model `hf:NAME`, from its hub or its folder."""
    if not name.startswith("hf:"):
        raise TaskwiseError(f"--pretrained takes hf:NAME, such as hf:amazon/chronos-2, and not {name!r}.")
    try:
        from chronos import BaseChronosPipeline
    except ImportError:
        raise TaskwiseError(
            '--pretrained needs the Chronos library. Install the extra: pip install ".[chronos]".'
        ) from None
    with quiet_transformers(), fetching(name):
        loaded = BaseChronosPipeline.from_pretrained(name.removeprefix("hf:"), device_map=str(device))
    if not hasattr(loaded, "quantiles"):
        raise TaskwiseError(
            f"{name} gives samples and not quantiles. Use hf:amazon/chronos-2, or a Bolt model."
        )
    return loaded


def forecast_quantiles(
    name: str, series: list[Tensor], steps: int, probabilities: Sequence[float], device: torch.device
) -> Tensor:
    """Forecast (series, steps, probabilities) quantiles from each series' values, in which NaN is a gap.

    The model gives quantiles at probabilities of its own. Others are read from the straight lines between
    those on a normal scale, which go on beyond the outermost.
    """
    model = pipeline(name, device)
    own = [float(probability) for probability in model.quantiles]
    said = model.predict_quantiles(series, steps, own, limit_prediction_length=False)[0]
    quantiles = torch.stack([each.reshape(steps, len(own)) for each in said]).float().sort(2).values
    given, wanted = (torch.special.ndtri(torch.tensor(each)) for each in (own, probabilities))
    below = (torch.searchsorted(given, wanted) - 1).clamp(0, len(own) - 2)
    return quantiles[..., below].lerp(
        quantiles[..., below + 1], (wanted - given[below]) / given.diff()[below]
    )
