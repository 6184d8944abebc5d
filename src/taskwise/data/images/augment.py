"""Augmentation of whole batches, with a keyed draw for each image."""

from collections.abc import Collection

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from taskwise.compute.devices import upload
from taskwise.compute.randomness import Keys, integers, uniform


def augment(images: Tensor, kinds: Collection[str], keys: Keys, class_keys: Keys) -> Tensor:
    """Augment (n, C, H, W) images on the 0-1 scale.

    `rotations` and `mirrors` make new classes, so they are drawn from `class_keys`, which all images of
    one class in one episode share. The others are drawn from each image's own key.
    """
    if {"affine", "bend", "rotations", "mirrors"} & set(kinds):
        images = _warped(images, kinds, keys, class_keys)
    if {"crop", "flip"} & set(kinds):
        images = _shifted(images, kinds, keys)
    if "jitter" in kinds:
        images = _jittered(images, keys)
    if "erase" in kinds:
        images = _erased(images, keys)
    return images


def _like(images: Tensor, values: np.ndarray) -> Tensor:
    """The values in the images' type and on their device."""
    return upload(torch.from_numpy(values).to(images.dtype), images.device)


def _warped(images: Tensor, kinds: Collection[str], keys: Keys, class_keys: Keys) -> Tensor:
    """Rotate and mirror whole classes, and warp each image.

    A warp is a rotation of up to 0.2 radians, with up to 15% of stretch, shear and shift.
    """
    draws = (2 * uniform(keys, "affine", 7) - 1).T * ("affine" in kinds)
    angle = 0.2 * draws[0] + np.pi / 2 * integers(class_keys, "rotation", 0, 3) * ("rotations" in kinds)
    side = 1 - 2 * integers(class_keys, "mirror", 0, 1) * ("mirrors" in kinds)
    small = 0.15 * draws[1:]
    turn = np.array([[np.cos(angle) * side, -np.sin(angle)], [np.sin(angle) * side, np.cos(angle)]])
    strain = np.array([[np.exp(small[0]), small[1], small[2]], [small[3], np.exp(small[4]), small[5]]])
    matrices = _like(images, np.einsum("ijn,jkn->nik", turn, strain))
    grid = F.affine_grid(matrices, list(images.shape), align_corners=False)
    if "bend" in kinds:  # a smooth displacement of up to 6% of the side, from 4 x 4 control points
        points = _like(grid, 0.24 * uniform(keys, "bend", 32) - 0.12).view(-1, 2, 4, 4)
        grid = grid + F.interpolate(points, images.shape[2:], mode="bicubic", align_corners=True).permute(
            0, 2, 3, 1
        )
    warped = F.grid_sample(images, grid, padding_mode="border", align_corners=False)
    return warped.permute(0, 2, 3, 1).contiguous().permute(0, 3, 1, 2)


def _shifted(images: Tensor, kinds: Collection[str], keys: Keys) -> Tensor:
    """Crop randomly after padding with black (4 px at size 32, 8 at 84), and flip half, in one gather."""
    count, channels, size, _ = images.shape
    pad = max(min(4, size // 8), size // 10) * ("crop" in kinds)
    rows, columns = (
        integers(keys, axis, 0, 2 * pad)[:, None] + np.arange(size) for axis in ("down", "right")
    )
    if "flip" in kinds:
        columns = np.where(uniform(keys, "flip", 1) < 0.5, columns[:, ::-1], columns)
    side = size + 2 * pad
    places = (np.arange(count)[:, None, None] * side + rows[:, :, None]) * side + columns[:, None]
    padded = F.pad(images.permute(0, 2, 3, 1), (0, 0, pad, pad, pad, pad)).reshape(-1, channels)
    picked = padded.index_select(0, upload(torch.from_numpy(places.ravel()), images.device))
    return picked.view(count, size, size, channels).permute(0, 3, 1, 2)


def _jittered(images: Tensor, keys: Keys) -> Tensor:
    """Scale brightness, contrast and saturation, each by a factor from 0.6 to 1.4."""
    factors = _like(images, 0.6 + 0.8 * uniform(keys, "jitter", 3).T)
    brightness, contrast, saturation = factors[..., None, None, None]
    images = (images * brightness).clamp_(0, 1)
    luma = _like(images, np.array([0.299, 0.587, 0.114] if images.shape[1] == 3 else [1.0]))
    grey = (images.permute(0, 2, 3, 1) @ luma)[:, None]
    images = images * saturation + grey * (1 - saturation)
    return (images * contrast + grey.mean((2, 3), keepdim=True) * (1 - contrast)).clamp_(0, 1)


def _erased(images: Tensor, keys: Keys) -> Tensor:
    """Paint a square grey, whose side is 30% of the image's (Cutout: DeVries and Taylor, 2017)."""
    places = (np.arange(images.shape[2]) + 0.5) / images.shape[2]
    rows, columns = np.abs(places - uniform(keys, "erase", 2).T[..., None]) < 0.15
    hidden = _like(images, rows[:, None, :, None] & columns[:, None, None])
    return images + hidden * (0.5 - images)
