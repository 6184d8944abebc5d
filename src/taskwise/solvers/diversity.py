"""The reward that the Diverse regularizer gives a head, and its gradient."""

from torch import Tensor


def clipped(heads: Tensor, bound: Tensor | float, dim: int) -> Tensor:
    """The heads, scaled down to a norm of at most `bound` along `dim`."""
    return heads * (bound / heads.square().sum(dim, keepdim=True).clamp_min(bound**2).sqrt())


def reward(heads: Tensor, setting: Tensor) -> Tensor:
    """(B,): Σ_k (uᵀ clipped(w_k))², for the K columns w_k of (B, d, K) heads.

    `setting` is `Diverse.setting`, of shape (B, d + 1): the direction u, followed by the bound on a norm.
    """
    direction, bound = setting[:, None, :-1], setting[:, -1, None, None]
    return (direction @ clipped(heads, bound, 1)).square().sum((1, 2))


def reward_gradient(heads: Tensor, setting: Tensor) -> Tensor:
    """The gradient of `reward` for (B, d) heads of one output. Past the bound it is normal to the head."""
    direction, bound = setting[:, :-1], setting[:, -1:].square()
    length = heads.square().sum(1, keepdim=True)
    along, counted = (direction * heads).sum(1, keepdim=True), length.clamp_min(bound)
    outward = (length >= bound) * along / counted
    return 2 * bound / counted * along * (direction - outward * heads)
