"""How the errors of several targets move together, as a multivariate linear mixed model.

Take the K errors that the targets' priors make on a row x of some task. They are modelled as

    errors = φ(x)ᵀ W + noise,    W[j] ~ N(0, effects[j]),    noise ~ N(0, Σ).

The basis φ(x) is a 1, for the task's level, and the few features whose slopes differ most between tasks.
The (d, K) matrix W is the task's own. Each target's model has already learned what its own cells say, so the
coupling adds only the rest: its posterior given all cells, minus its posterior given that target's alone.
"""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from taskwise.compute.randomness import generator

_MOST_SLOPES = 7
_MOST_TASKS, _MOST_ROWS = 500, 20  # the covariances are fitted to a sample of so many rows of so many tasks
_FEWEST_PAIRS = 30  # rows that have both of two targets, to measure a correlation on
_NUMBERS_A_CHUNK = 4_000_000
_FAR = 30.0  # a squared distance of a task's effects, in their standard deviations, that chance does not give
_CLIP = 5.0  # no feature or surprise counts for more than this many standard deviations


@dataclass(frozen=True)
class Cells:
    """The known targets of n rows.

    Attributes:
        tasks: (n,) the position of each row's task.
        basis: (n, d) each row's φ(x).
        errors: (n, K) each target's error under its prior, or NaN where the cell is empty.
    """

    tasks: Tensor
    basis: Tensor
    errors: Tensor

    @classmethod
    def empty(cls, coupling: "Coupling") -> Self:
        """Make no rows, in the shape that this coupling takes."""
        matrices, targets, _ = coupling.covariances.shape
        basis, errors = (torch.zeros(0, width, dtype=torch.float64) for width in (matrices - 1, targets))
        return cls(torch.zeros(0, dtype=torch.long), basis, errors)

    def __getitem__(self, rows: Tensor | np.ndarray) -> Self:
        return type(self)(self.tasks[rows], self.basis[rows], self.errors[rows])

    def followed_by(self, more: Self) -> Self:
        """Concatenate two sets of rows."""
        return type(self)(*map(torch.cat, zip(vars(self).values(), vars(more).values(), strict=True)))


@dataclass(frozen=True)
class Posterior:
    """What the cells say of the effects W of each of T tasks.

    Attributes:
        mean: (T, d, K).
        covariance: (T, d, K, d, K).
        deviance: −2 times the log-likelihood of all the cells, up to a constant.
    """

    mean: Tensor
    covariance: Tensor
    deviance: Tensor


@dataclass(frozen=True)
class Coupling:
    """The fitted model.

    Attributes:
        columns: (d − 1,) the positions of the features that have a slope.
        covariances: (d + 1, K, K) between the targets: of the levels, of each slope, and last of the noise.
        unlearned: The share of the noise's correlations that is left in the errors of adapted models. What
            counts as noise here may be a task's own curve, which those models learn from its support.
    """

    columns: Tensor
    covariances: Tensor
    unlearned: Tensor = field(default_factory=lambda: torch.ones(()))

    @classmethod
    def fit(cls, tasks: np.ndarray, features: np.ndarray, errors: np.ndarray) -> Self:
        """Maximise the likelihood of the (n, K) prior `errors` on rows with these tasks and features."""
        rows = _sample(tasks)
        tasks, features, errors = pd.factorize(tasks[rows])[0], features[rows], errors[rows]
        columns = _varying_slopes(tasks, features.clip(-_CLIP, _CLIP), errors)
        size, count = torch.from_numpy(np.nanstd(errors, 0) + 1e-12), errors.shape[1]
        start = cls(columns, torch.eye(count, dtype=torch.float64).repeat(len(columns) + 2, 1, 1))
        basis = start.basis(torch.from_numpy(features))
        cells = Cells(torch.from_numpy(tasks), basis, torch.from_numpy(errors) / size)
        fitted = start._likeliest(cells)._without_chance(cells)
        return cls(columns, fitted.covariances * size * size[:, None])

    @classmethod
    def independent(cls, targets: int) -> Self:
        """Make the coupling under which so many targets say nothing of each other."""
        return cls(torch.zeros(0, dtype=torch.long), torch.eye(targets, dtype=torch.float64).repeat(2, 1, 1))

    @property
    def correlations(self) -> Tensor:
        """The `covariances` as correlations."""
        deviations = self.covariances.diagonal(0, 1, 2).sqrt()
        return self.covariances / deviations[..., None] / deviations[:, None]

    def checked_against(self, left_out: np.ndarray) -> Self:
        """Measure `unlearned` on the (n, K) leave-one-out errors of adapted models, which may be NaN."""
        ranks = pd.DataFrame(left_out).corr("spearman", min_periods=_FEWEST_PAIRS).to_numpy()
        measured, modelled = 2 * np.sin(np.pi / 6 * ranks), self.correlations[-1].numpy()  # as Pearson's
        pairs = np.triu(np.isfinite(measured) & (modelled != 0), 1)
        share = measured[pairs] @ modelled[pairs] / (modelled[pairs] ** 2).sum() if pairs.any() else 1
        return replace(self, unlearned=torch.tensor(float(share)).clamp(0, 1))

    def basis(self, features: Tensor) -> Tensor:
        """Return φ of each row of the (n, features) encoded inputs."""
        slopes = features[:, self.columns].double().clamp(-_CLIP, _CLIP)
        return torch.cat([torch.ones_like(features[:, :1]).double(), slopes], 1)

    def weakened(self, factors: Tensor) -> Self:
        """Multiply the correlations in each of the d + 1 matrices by its factor."""
        diagonal = torch.eye(self.covariances.shape[1], dtype=torch.bool)
        weaker = self.covariances * factors[:, None, None]
        return replace(self, covariances=self.covariances.where(diagonal, weaker))

    def posterior(self, cells: Cells, count: int) -> Posterior:
        """Condition the effects of `count` tasks on their cells."""
        (*effects, noise), (d, k) = self.covariances, (cells.basis.shape[1], cells.errors.shape[1])
        gram, moment = noise.new_zeros(count, d, k, d, k), noise.new_zeros(count, d, k)
        deviance = noise.new_zeros(())
        for rows in torch.arange(len(cells.tasks)).split(_NUMBERS_A_CHUNK // (d * k) ** 2 + 1):
            part = cells[rows]
            # Rows that have the same cells share the inverse of their noise's covariance.
            patterns, which = np.unique(part.errors.isfinite().numpy(), axis=0, return_inverse=True)
            both = torch.from_numpy(patterns[:, :, None] & patterns[:, None])
            root = torch.linalg.cholesky(noise.where(both, torch.eye(k, dtype=noise.dtype)))
            precision, errors = (torch.cholesky_inverse(root) * both)[which.ravel()], part.errors.nan_to_num()
            weighted = (precision @ errors[..., None])[..., 0]
            gram.index_add_(
                0, part.tasks, torch.einsum("ni,nj,nkl->nikjl", part.basis, part.basis, precision)
            )
            moment.index_add_(0, part.tasks, part.basis[..., None] * weighted[:, None])
            deviance = deviance + (weighted * errors).sum() + _log_determinant(root)[which.ravel()].sum()
        prior = torch.linalg.cholesky(torch.block_diag(*effects))
        root = torch.linalg.cholesky(torch.cholesky_inverse(prior) + gram.view(count, d * k, d * k))
        covariance = torch.cholesky_inverse(root)
        mean = (covariance @ moment.view(count, d * k, 1)).view(count, d, k)
        deviance = deviance + (_log_determinant(root) + _log_determinant(prior)).sum() - (mean * moment).sum()
        return Posterior(mean, covariance.reshape(count, d, k, d, k), deviance)

    def adapt(self, cells: Cells, count: int) -> "Evidence":
        """Find what the other targets' cells add, for each target of each of `count` tasks.

        A task that lies far outside those of training need not follow their correlations, and gets nothing.
        """
        alone = self.weakened(torch.zeros(len(self.covariances))).posterior(cells, count)
        together, variances = self.posterior(cells, count), self.covariances[:-1].diagonal(0, 1, 2)
        is_far = (alone.mean.square() / variances).sum(1).amax(1) > _FAR + 2 * len(variances)
        shift, covariance = together.mean - alone.mean, together.covariance
        shift[is_far], covariance[is_far] = 0, alone.covariance[is_far]
        noise = self.weakened(self.unlearned.expand(len(self.covariances))).covariances[-1]
        return Evidence(shift, covariance, alone.covariance.diagonal(0, 2, 4).clone(), noise)

    @torch.enable_grad()
    def _likeliest(self, cells: Cells) -> Self:
        roots, count = (self.covariances / 2).requires_grad_(), int(cells.tasks.max()) + 1
        optimiser = torch.optim.LBFGS(
            [roots], max_iter=100, tolerance_change=1e-6, line_search_fn="strong_wolfe"
        )

        def current() -> "Coupling":
            return replace(self, covariances=roots @ roots.mT + 1e-5 * self.covariances)

        def loss() -> Tensor:
            optimiser.zero_grad()
            coupling = current()
            # An LKJ prior keeps a few tasks from giving a correlation of 1.
            penalty = -_log_determinant(torch.linalg.cholesky(coupling.correlations)).sum()
            value = (coupling.posterior(cells, count).deviance + penalty) / count
            value.backward()
            return value.detach()

        optimiser.step(loss)
        return replace(self, covariances=current().covariances.detach())

    def _without_chance(self, cells: Cells) -> Self:
        """Shrink each matrix's correlations by their likelihood ratio, to 0 where chance explains them."""
        count, (matrices, k, _) = int(cells.tasks.max()) + 1, self.covariances.shape
        without = [self.weakened(1 - one).posterior(cells, count).deviance for one in torch.eye(matrices)]
        ratios, pairs = torch.stack(without) - self.posterior(cells, count).deviance, k * (k - 1) / 2
        by_chance = pairs + 2 * (2 * pairs) ** 0.5  # the mean of χ², and two of its standard deviations
        return self.weakened(1 - (by_chance / ratios.clamp_min(by_chance)).square())


@dataclass(frozen=True)
class Evidence:
    """What the other targets' cells in the support add to each target's own, in each of T tasks.

    Attributes:
        shift: (T, d, K) how far they move the mean of the effects.
        together: (T, d, K, d, K) the covariance of the effects, given all cells.
        alone: (T, d, d, K) that of each target's effects, given only its own cells.
        noise: (K, K) the covariance of the noise in a row.
    """

    shift: Tensor
    together: Tensor
    alone: Tensor
    noise: Tensor

    def in_chunks(
        self, tasks: Tensor, basis: Tensor, scores: Tensor, deviations: Tensor
    ) -> tuple[Tensor, Tensor]:
        """As `at`, in bounded memory."""
        size = _NUMBERS_A_CHUNK // self.together[0].numel() + 1
        parts = map(self.at, *(each.split(size) for each in (tasks, basis, scores, deviations)))
        shifts, factors = map(torch.cat, zip(*parts, strict=True))
        return shifts, factors

    def at(self, tasks: Tensor, basis: Tensor, scores: Tensor, deviations: Tensor) -> tuple[Tensor, Tensor]:
        """Return the (n, K) mean and standard deviation of each query's scores, given the other targets.

        A score is the error of a target's own model, in its standard deviations. A row's filled cells inform
        its empty ones but not each other, so a table that holds every truth is predicted as if it held none.

        Args:
            tasks: (n,) the position of each query's task.
            basis: (n, d) its φ(x).
            scores: (n, K) those of its filled cells, and NaN for the empty ones.
            deviations: (n, K) what a score of 1 amounts to, on the scale of the priors' errors.
        """
        pairs, diagonal = basis[:, :, None] * basis[:, None], torch.eye(len(self.noise), dtype=basis.dtype)
        alone = ((self.alone[tasks] * pairs[..., None]).sum((1, 2)) + (self.noise * diagonal).sum(1)).sqrt()
        together = (self.together[tasks] * pairs[:, :, None, :, None]).sum((1, 3)) + self.noise
        # Where a target's own model is less sure than the coupling expects, its shifts do not grow with that.
        excess = (deviations / alone).where(deviations > 0, 1)
        mean = from_support = (self.shift[tasks] * basis[..., None]).sum(1) / alone / excess.clamp_min(1)
        covariance = left_by_support = together / alone[:, None] / alone[..., None]
        is_empty, known = scores.isnan(), mean + (scores - mean).clamp(-_CLIP, _CLIP)
        # Conditioning on one cell at a time leaves no solver in an exported graph.
        for k in range(len(self.noise)):
            gain = (covariance[:, k] / covariance[:, k, k, None]).masked_fill(is_empty[:, k, None], 0)
            surprise = (known - mean).masked_fill(is_empty, 0)[:, k, None]
            mean = mean + gain * surprise * (excess[:, k, None] / excess).clamp_max(1)
            covariance = covariance - gain[..., None] * covariance[:, k, None]
        variance = (covariance.where(is_empty[..., None], left_by_support) * diagonal).sum(2)
        return mean.where(is_empty, from_support), variance.sqrt()


def _sample(tasks: np.ndarray) -> np.ndarray:
    shuffled = pd.Series(tasks).sample(frac=1, random_state=generator(0, "coupling"))
    kept = shuffled[shuffled.isin(shuffled.unique()[:_MOST_TASKS])]
    return np.array(kept.groupby(kept).head(_MOST_ROWS).index)


def _varying_slopes(tasks: np.ndarray, features: np.ndarray, errors: np.ndarray) -> Tensor:
    """Choose features by the score test of a random slope.

    If tasks share the slope of x, the products of x and the error, both centred within a task, do not add
    up: the square of their sum is about the sum of their squares.
    """
    scores = []
    for error in errors.T:
        known = np.isfinite(error)
        table = pd.DataFrame(np.column_stack([features, error])[known])
        centred = (table - table.groupby(tasks[known]).transform("mean")).to_numpy().round(9)
        products = pd.DataFrame(centred[:, :-1] * centred[:, -1:])
        sums, squares = (each.groupby(tasks[known]).sum() for each in (products, products**2))
        excess = (sums**2 / squares - 1).fillna(0).to_numpy()
        scores.append(excess.sum(0) / np.sqrt(2 * len(excess)))
    best = np.max(scores, 0)
    order = np.argsort(-best, kind="stable")[:_MOST_SLOPES]
    return torch.from_numpy(order[best[order] > 2])


def _log_determinant(root: Tensor) -> Tensor:
    return 2 * root.diagonal(0, -2, -1).log().sum(-1)
