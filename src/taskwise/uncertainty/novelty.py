"""The novelty score behind the answer "none of these".

An input's *strangeness* is minₖ ‖x − cₖ‖ − contrast · ‖x − c̄‖, where x is its features, cₖ the centre (mean)
of class k, and c̄ the mean of the centres. A *stranger* is an input of none of the classes.
"""

import torch
from torch import Tensor

from taskwise.episodes import Examples

CONTRAST = 0.4
"""The weight of the second term of the strangeness.

An unusual member of a class is far from all centres, but still much nearer to its own than to their mean.
A stranger is not. This is the idea of the relative Mahalanobis distance (Ren and others, 2021).
"""


def strangeness(centres: Tensor, queries: Tensor, contrast: float = CONTRAST) -> Tensor:
    """Return each query's (B, Q) strangeness, or 0 in a task that has no class centre.

    Args:
        centres: The (B, K, d) class centres, which are NaN for a class without examples.
        queries: The (B, Q, ...) features.
        contrast: The weight of the second term. A calibration stores the one that it was measured with.
    """
    queries = queries.flatten(2)
    distances = torch.cdist(queries, centres.nan_to_num())
    nearest = distances.masked_fill(centres[:, None, :, 0].isnan(), torch.inf).amin(2)
    from_middle = (queries - centres.nanmean(1, keepdim=True).nan_to_num()).norm(dim=2)
    return (nearest - contrast * from_middle).nan_to_num(posinf=0)


def held_out_strangeness(support: Examples, contrast: float = CONTRAST) -> Tensor:
    """Return each support example's (B, N) strangeness, corrected to that of a new member of its class.

    An example is nearer to a mean of n examples that includes it than a new member would be, by a factor of
    √((n − 1) / (n + 1)), so that distance is divided by this. Leaving the example out would overcorrect,
    because a mean of n − 1 is noisier.
    """
    centres, one_hot, features = support.class_centres(), support.dense_targets(), support.inputs.flatten(2)
    sizes = (one_hot * support.mask[..., None]).sum(1, keepdim=True)
    distances = torch.cdist(features, centres.nan_to_num()) * ((sizes + one_hot) / (sizes - one_hot)).sqrt()
    nearest = distances.masked_fill(sizes - one_hot < 1, torch.inf).amin(2)

    # Through its class's centre, each example also pulls the mean of the centres towards itself. Undo that.
    others = (one_hot @ sizes.mT - 1).clamp_min(1) * (sizes > 0).sum(2, keepdim=True).clamp_min(1)
    pull = (features - one_hot @ centres.nan_to_num()) / others
    middle = centres.nanmean(1, keepdim=True).nan_to_num() - pull
    return (nearest - contrast * (features - middle).norm(dim=2)).nan_to_num(posinf=0)
