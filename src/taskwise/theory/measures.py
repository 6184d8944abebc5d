"""The bounds' ingredients, measured. Maxima are over the episodes drawn, so are estimates from below."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from taskwise.compute.randomness import seeded
from taskwise.episodes import Episodes, Examples, Source
from taskwise.evaluation.episodes import Scorer, scores


def clipped_losses(scorer: Scorer, features: Episodes, bound: float) -> tuple[Tensor, Examples]:
    """Each query's loss, cut off at `bound`, and the queries."""
    outputs, asked = scorer.predict(features)
    return scores(outputs, asked)["loss"].clamp_max(bound), asked


def episode_losses(scorer: Scorer, source: Source, count: int, bound: float) -> np.ndarray:
    """(R, count) mean query losses. Their differences between two trainings measure outer stability."""
    means = []
    for episodes in scorer.batches(source, count):
        losses, asked = clipped_losses(scorer, scorer.features(episodes), bound)
        means.append(asked.mean(losses).view(scorer.meta.runs or 1, -1))
    return torch.cat(means, 1).cpu().double().numpy()


def inner_changes(scorer: Scorer, source: Source, count: int, bound: float) -> np.ndarray:
    """(R, count): the most that a query's loss changes when the first support example is left out."""
    changes = []
    for episodes in scorer.batches(source, count):
        features = scorer.features(episodes)
        mask = features.support.mask.clone()
        mask[:, 0] = False
        fewer = replace(features, support=replace(features.support, mask=mask))
        (before, asked), (after, _) = (
            clipped_losses(scorer, episodes, bound) for episodes in (features, fewer)
        )
        changes.append(((before - after).abs() * asked.mask).amax(1).view(scorer.meta.runs or 1, -1))
    return torch.cat(changes, 1).cpu().double().numpy()


def gaussian_complexity(support: Examples, head_norm: float, draws: int = 200) -> float:
    """E sup (1/m) Σ_ik g_ik w_kᵀh(x_i) over ‖w_k‖ ≤ M, by Monte Carlo, averaged over the tasks.

    The supremum has the closed form M Σ_k ‖Σ_i g_ik h(x_i)‖ / m, so only the expectation is sampled.
    """
    features = (support.inputs * support.mask[..., None]).cpu()
    with seeded("gaussian complexity"):
        noise = torch.randn(draws, features.shape[1], dtype=features.dtype)
    lengths = ((noise @ (features @ features.mT)) * noise).sum(2).clamp_min(0).sqrt().mean(1)
    return head_norm * support.outputs * float((lengths / support.mask.sum(1).clamp_min(1).cpu()).mean())


def layer_sizes(trained: nn.Module, initial: nn.Module) -> dict[str, Any]:
    """Each weight matrix's Frobenius norm, distance from its start, and number of columns.

    One that is all zeros, such as an unused mask token, is no layer, and would zero a product of norms.
    """
    start = dict(initial.named_parameters())
    matrices = {name: w for name, w in trained.named_parameters() if w.ndim > 1 and w.any()}
    pairs = [(w.detach().cpu(), start[name].detach().cpu()) for name, w in matrices.items()]
    return {
        "norms": [float(weight.norm()) for weight, _ in pairs],
        "distances": [float((weight - before).norm()) for weight, before in pairs],
        "columns": [weight[0].numel() for weight, _ in pairs],
    }


def discrepancy(first: tuple[Tensor, Tensor], second: tuple[Tensor, Tensor], head_norm: float) -> float:
    """Shu's d_F = sup over heads of |R_first(f) − R_second(f)|, for the loss 1 − p(true class).

    Each domain is (features, classes). A linear head of at most that norm is fitted to widen the
    difference on half of the examples and scored on the other half, so this is an estimate from below.
    """
    classes = int(max(first[1].max(), second[1].max())) + 1

    def difference(head: Tensor, half: int) -> Tensor:
        chances = [
            (x[half::2] @ head).softmax(1).gather(1, y[half::2, None]).mean() for x, y in (first, second)
        ]
        return chances[0] - chances[1]

    largest = 0.0
    for sign in (1, -1):
        head = torch.zeros(first[0].shape[1], classes, requires_grad=True)
        optimiser = torch.optim.Adam([head], lr=0.1 * head_norm / head.numel() ** 0.5, maximize=True)
        for _ in range(40):
            optimiser.zero_grad()
            (sign * difference(head, 0)).backward()
            optimiser.step()
            head.data *= min(1.0, head_norm / max(float(head.data.norm()), 1e-12))
        largest = max(largest, sign * float(difference(head.detach(), 1).nan_to_num()))
    return largest
