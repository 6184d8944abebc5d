"""Stretching photos to a square against cropping them, on validation classes, with frozen encoders.

The photos at hand are square, so 4:3 ones are made from them in two ways. Cutting a band out leaves the
subject filling the frame, which favours stretching. Adding strips of other photos leaves it in the central
square, which favours cropping. Real photos lie between the two.
"""

import numpy as np
from PIL import Image, ImageOps
from timing import DATA

import taskwise
from taskwise.evaluation import estimate

EACH, EPISODES = 30, 1000
ENCODERS = ["timm:resnet18.a1_in1k", "hf:facebook/dinov2-small"]


def cut(photo: Image.Image, upright: bool) -> Image.Image:
    short = photo.width * 3 // 4
    return ImageOps.fit(photo, (short, photo.height) if upright else (photo.width, short))


def extended(photo: Image.Image, other: Image.Image, upright: bool) -> Image.Image:
    side, margin = photo.width, photo.width // 6
    frame = ImageOps.fit(other, (side, side + 2 * margin) if upright else (side + 2 * margin, side))
    frame.paste(photo, (0, margin) if upright else (margin, 0))
    return frame


def cropped(photo: Image.Image) -> Image.Image:
    return ImageOps.fit(photo, (min(photo.size),) * 2)


def compare(encoder: str, name: str) -> None:
    classes = sorted((DATA / name / "val").iterdir())
    paths = [path for folder in classes for path in sorted(folder.iterdir())[:EACH]]
    photos, labels = [Image.open(path).convert("RGB") for path in paths], [path.parent.name for path in paths]
    others = np.random.default_rng(0).permutation(len(photos))
    bands = [cut(photo, n % 2 == 0) for n, photo in enumerate(photos)]
    wider = [extended(photo, photos[others[n]], n % 2 == 0) for n, photo in enumerate(photos)]

    def by_class(images: list[Image.Image], centre_crop: float = 1.0) -> np.ndarray:
        settings = {"data.framing": "stretch", "data.centre_crop": centre_crop, "learner.name": "prototype"}
        result = taskwise.evaluate(
            encoder, (images, labels), ways=5, shots=1, episodes=EPISODES, set=settings
        )
        return 100 * np.array([accuracy for _, accuracy in sorted(result.by_unit.items())])

    whole = by_class(photos)
    pairs = {
        "square, to the central 87.5%": (whole, by_class(photos, 0.875)),
        "4:3 by cutting": (by_class(bands), by_class([cropped(band) for band in bands])),
        "4:3 by adding": (by_class(wider), whole),
    }
    for photos_are, (stretching, cropping) in pairs.items():
        gain = estimate(cropping - stretching)
        print(
            f"{encoder:<26}{name:<15}{photos_are:<30}stretched {stretching.mean():.1f}, "
            f"cropped {gain.mean:+.1f} ± {gain.ci95:.1f}",
            flush=True,
        )


if __name__ == "__main__":
    print(f"5 ways, 1 shot, {EPISODES} episodes, {EACH} photos a class; 95% intervals over the 16 classes")
    for encoder in ENCODERS:
        for name in ("mini-imagenet", "cifar-fs"):
            compare(encoder, name)
