"""How strange an input is: how far it lies from the nearest class, for how far it lies from them all."""

import torch
from torch import Tensor

from taskwise.episodes import Examples

CONTRAST = 0.4
"""The share of an input's distance from the middle of all classes that is taken off its strangeness.

An unusual member is far from everything, and a stranger is hardly nearer to one class than to the rest.
This is the idea of the relative Mahalanobis distance (Ren and others, 2021).
"""


def strangeness(centres: Tensor, queries: Tensor, contrast: float = CONTRAST) -> Tensor:
    """(B, Q) distances to the nearest centre, less a share of those to the middle; 0 where there is none.

    Args:
        centres: The (B, K, d) class centres.
        queries: The (B, Q, ...) features.
        contrast: That share. A calibration says which one its limits were measured with.
    """
    queries = queries.flatten(2)
    distances = torch.cdist(queries, centres.nan_to_num())
    nearest = distances.masked_fill(centres[:, None, :, 0].isnan(), torch.inf).amin(2)
    from_middle = (queries - centres.nanmean(1, keepdim=True).nan_to_num()).norm(dim=2)
    return (nearest - contrast * from_middle).nan_to_num(posinf=0)


def held_out_strangeness(support: Examples, contrast: float = CONTRAST) -> Tensor:
    """(B, N): each example's strangeness as if it were a new member of its class.

    An example is nearer to a mean of n that includes it than a new member is, by a factor of
    √((n − 1) / (n + 1)). Merely leaving it out would overshoot, as a mean of n − 1 is noisier.
    """
    centres, one_hot, features = support.class_centres(), support.dense_targets(), support.inputs.flatten(2)
    sizes = (one_hot * support.mask[..., None]).sum(1, keepdim=True)
    distances = torch.cdist(features, centres.nan_to_num()) * ((sizes + one_hot) / (sizes - one_hot)).sqrt()
    nearest = distances.masked_fill(sizes - one_hot < 1, torch.inf).amin(2)

    # The example has drawn the middle towards itself too, through its class's centre.
    others = (one_hot @ sizes.mT - 1).clamp_min(1) * (sizes > 0).sum(2, keepdim=True).clamp_min(1)
    middle = (
        centres.nanmean(1, keepdim=True).nan_to_num() - (features - one_hot @ centres.nan_to_num()) / others
    )
    return (nearest - contrast * (features - middle).norm(dim=2)).nan_to_num(posinf=0)
