"""Scaling images of more than 8 bits to 8. Instruments seldom use the whole range of their number type."""

from typing import Literal

import numpy as np

ValueRange = tuple[float, float] | Literal["own", "type"]
"""What becomes black and white: two given values, each image's `own` range, or that of its number `type`."""

_USUAL_WHITES = (1, 2**8 - 1, 2**10 - 1, 2**12 - 1, 2**14 - 1, 2**16 - 1)


def fitting_range(values: np.ndarray) -> tuple[float, float]:
    """The smallest usual range (0 to 1, 255, 1023, ...) of which these values fill 1/32, or else their own.

    The outermost thousandth at each end is left out, so that a few hot pixels do not decide.
    """
    finite = values[np.isfinite(values)]
    if not finite.size:
        return (0.0, 1.0)
    low, high = map(float, np.quantile(finite, [0.001, 0.999], method="nearest"))
    low, high = (low, high) if low < high else (float(finite.min()), float(finite.max()))
    white = next((white for white in _USUAL_WHITES if high <= white), np.inf)
    if low >= 0 and white < np.inf and (high - low >= white / 32 or low == high):
        return (0.0, float(white))
    return (low, high) if low < high else (low, low + abs(low))


def to_8_bits(values: np.ndarray, value_range: ValueRange) -> np.ndarray:
    """Scale to uint8, with NaN as black. Raises ValueError if the range would clip or flatten the image."""
    floats = values.astype(np.float32)
    finite = floats[np.isfinite(floats)]
    least, most = (finite.min(), finite.max()) if finite.size else (0, 0)
    if value_range == "type":
        low, high = 0.0, 65535.0 if values.dtype.kind == "u" or most > 255 else 255.0 if most > 1 else 1.0
    elif value_range == "own":
        low, high = fitting_range(floats)
    else:
        low, high = value_range
        is_clipped = finite.size and ((finite < low) | (finite > high)).mean() > 0.5
        if is_clipped or (least < most <= 1 and high > 255):
            raise ValueError(
                f"its values are {least:g} to {most:g}, and those in training {low:g} to {high:g}"
            )
    return np.nan_to_num((floats.clip(low, high) - low) * (255 / (high - low))).round().astype(np.uint8)
