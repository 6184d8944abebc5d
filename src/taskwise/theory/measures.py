"""Measurements of the quantities that appear in the bounds.

A supremum is measured as a maximum over the episodes drawn, so it is an estimate from below. In the shapes, R
is the number of stacked runs, which is 1 for an ordinary run.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from taskwise.compute.randomness import seeded
from taskwise.episodes import Episodes, Examples, Source
from taskwise.evaluation.episodes import Scorer
from taskwise.likelihoods.losses import scores


def clipped_losses(scorer: Scorer, features: Episodes, bound: float) -> tuple[Tensor, Examples]:
    """Return each query's loss, clipped at `bound`, and the queries themselves."""
    outputs, queries = scorer.predict(features)
    return scores(outputs, queries)["loss"].clamp_max(bound), queries


def episode_losses(scorer: Scorer, source: Source, count: int, bound: float) -> np.ndarray:
    """Return the (R, count) mean clipped query losses of `count` episodes.

    Outer stability is measured as their change when one training task is left out.
    """
    means = []
    for episodes in scorer.batches(source, count):
        losses, queries = clipped_losses(scorer, scorer.features(episodes), bound)
        means.append(queries.mean(losses).view(scorer.method.runs or 1, -1))
    return torch.cat(means, 1).cpu().double().numpy()


def inner_changes(scorer: Scorer, source: Source, count: int, bound: float) -> np.ndarray:
    """Measure inner stability, as (R, count) values.

    Each is the largest change in a query's clipped loss when the episode's first support example is left out.
    """
    changes = []
    for episodes in scorer.batches(source, count):
        features = scorer.features(episodes)
        mask = features.support.mask.clone()
        mask[:, 0] = False
        without_first = replace(features, support=replace(features.support, mask=mask))
        (before, queries), (after, _) = (
            clipped_losses(scorer, episodes, bound) for episodes in (features, without_first)
        )
        changes.append(((before - after).abs() * queries.mask).amax(1).view(scorer.method.runs or 1, -1))
    return torch.cat(changes, 1).cpu().double().numpy()


def gaussian_complexity(support: Examples, head_norm: float, draws: int = 200) -> float:
    """Estimate the heads' Gaussian complexity, E sup (1/m) Σ_ik g_ik w_kᵀh(x_i) over ‖w_k‖ ≤ M.

    M is `head_norm` and the g_ik are standard normal. The supremum is M Σ_k ‖Σ_i g_ik h(x_i)‖ / m, so only
    the expectation is sampled. The result is averaged over the tasks.
    """
    features = (support.inputs * support.mask[..., None]).cpu()
    with seeded("gaussian complexity"):
        noise = torch.randn(draws, features.shape[1], dtype=features.dtype)
    lengths = ((noise @ (features @ features.mT)) * noise).sum(2).clamp_min(0).sqrt().mean(1)
    return head_norm * support.outputs * float((lengths / support.mask.sum(1).clamp_min(1).cpu()).mean())


def layer_sizes(trained: nn.Module, initial: nn.Module) -> dict[str, Any]:
    """Return each weight matrix's Frobenius norm, distance from its initial value, and number of columns.

    A matrix of zeros, such as an unused mask token, is skipped: it would make the product of the norms 0.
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
    """Estimate Shu's d_F = sup over heads f of |R_first(f) − R_second(f)|, for the loss 1 − p(true class).

    Each domain is a pair of features and classes. A linear head of norm at most `head_norm` is fitted to
    maximise the difference on half of the examples, and is scored on the other half. The result is an
    estimate from below.
    """
    classes = int(max(first[1].max(), second[1].max())) + 1

    def difference(head: Tensor, half: int) -> Tensor:
        p_true = [
            (x[half::2] @ head).softmax(1).gather(1, y[half::2, None]).mean() for x, y in (first, second)
        ]
        return p_true[0] - p_true[1]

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
