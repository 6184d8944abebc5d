"""Made-up photos of small parts, from above."""

from itertools import product

import numpy as np
from PIL import Image, ImageDraw

_SIDE, _ENLARGED = 48, 4  # parts are drawn so many times too large, which smooths their edges
_METALS = {"steel": (190, 195, 205), "brass": (215, 175, 70), "copper": (200, 110, 70), "black": (25, 25, 30)}
_GROUNDS = {"north": (60, 110, 80), "east": (60, 75, 130), "west": (120, 105, 95)}
_TURN = np.linspace(0, 2 * np.pi, 48, endpoint=False)
_OUTLINES = {  # the corners as complex numbers, and the radius of the hole
    "washer": (np.exp(1j * _TURN), 0.55),
    "nut": (np.exp(1j * _TURN[::8]), 0.45),
    "gear": (np.exp(1j * _TURN) * np.where(np.arange(48) // 3 % 2, 1, 0.7), 0.2),
    "plate": (np.exp(1j * _TURN[::12]), 0.15),
    "bolt": (np.array([-5 - 9j, 5 - 9j, 5 - 5j, 2 - 5j, 2 + 9j, -2 + 9j, -2 - 5j, -5 - 5j]) / 9, 0),
    "bracket": (np.array([-7 - 7j, -3 - 7j, -3 + 3j, 7 + 3j, 7 + 7j, -7 + 7j]) / 9, 0),
}
_SORTED = ("bolt", "gear", "nut")


def photos() -> dict[str, Image.Image]:
    """Five `examples` of three parts, six `unlabelled` photos of each, and a `catalogue` of 24 classes."""
    random, files = np.random.default_rng(0), {}
    for part, number in product(_SORTED, range(1, 6)):
        files[f"examples/{part}/{number}.png"] = _photo(part, "steel", "north", random)
    for number, part in enumerate(_SORTED * 6, 1):
        files[f"unlabelled/{number:02}.png"] = _photo(part, "steel", "north", random)
    for metal, part, number in product(_METALS, _OUTLINES, range(1, 13)):
        files[f"catalogue/{metal} {part}/{number}.png"] = _photo(part, metal, "north", random)
    return files


def sites() -> dict[str, Image.Image]:
    """Three parts at three `sites`, each with its own belt and metal, and photos from a `new_site`."""
    random, files = np.random.default_rng(1), {}
    for (site, metal), part, number in product(zip(_GROUNDS, _METALS, strict=False), _SORTED, range(1, 16)):
        files[f"sites/{site}/{part}/{number}.png"] = _photo(part, metal, site, random)
    for number, part in enumerate(_SORTED, 1):
        files[f"new_site/{number}.png"] = _photo(part, "brass", "north", random)
    return files


def _photo(part: str, metal: str, site: str, random: np.random.Generator) -> Image.Image:
    """Draw the part at a random place, angle and size, in random light."""
    (corners, hole), side, ground = _OUTLINES[part], _SIDE * _ENLARGED, _GROUNDS[site]
    centre, radius = complex(*random.uniform(0.38, 0.62, 2)) * side, random.uniform(0.25, 0.38) * side
    corners = centre + radius * corners * np.exp(2j * np.pi * random.random())
    pen = ImageDraw.Draw(image := Image.new("RGB", (side, side), ground))
    pen.polygon([(corner.real, corner.imag) for corner in corners], _METALS[metal])
    pen.polygon([(point.real, point.imag) for point in centre + hole * radius * np.exp(1j * _TURN)], ground)
    pixels = random.normal(np.asarray(image.reduce(_ENLARGED)) * random.uniform(0.75, 1.15), 3)
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
