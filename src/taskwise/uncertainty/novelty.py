"""How strange an input is: its distance from the nearest class of the support."""

import torch
from torch import Tensor

from taskwise.episodes import Examples


def class_centres(support: Examples) -> Tensor:
    """(B, K, d) mean features; NaN for a class without examples."""
    shares = support.dense_targets() * support.mask[..., None]
    return shares.mT @ support.inputs.flatten(2) / shares.sum(1)[..., None]


def strangeness(centres: Tensor, queries: Tensor) -> Tensor:
    """(B, Q) distances to the nearest class centre; 0 where a task has none."""
    distances = torch.cdist(queries.flatten(2), centres.nan_to_num())
    return distances.masked_fill(centres[:, None, :, 0].isnan(), torch.inf).amin(2).nan_to_num(posinf=0)


def held_out_strangeness(support: Examples) -> Tensor:
    """(B, N): each example's strangeness had it been left out, which moves only its own class's centre."""
    centres, one_hot = class_centres(support), support.dense_targets()
    sizes = (one_hot * support.mask[..., None]).sum(1, keepdim=True)
    distances = torch.cdist(support.inputs.flatten(2), centres.nan_to_num()) * sizes / (sizes - one_hot)
    return distances.masked_fill(sizes - one_hot < 1, torch.inf).amin(2).nan_to_num(posinf=0)
