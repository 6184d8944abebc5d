"""What a search believes of one objective, given a task's trials. Larger is better in all that it returns."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from typing import Self, final

import torch
from torch import Tensor

from taskwise.encoders.history import History
from taskwise.episodes import Examples
from taskwise.learners import copula
from taskwise.learners.hyperparameters import Psi
from taskwise.likelihoods.ranks import normal_ranks
from taskwise.models.metalearner import MetaLearner
from taskwise.models.method import BATCH_NUMBERS, Method
from taskwise.search.state import SearchState

_NOISES = {1.0: 0.0, 1 / 3: -0.5}  # a task's noise as a share of the past tasks', with its prior log-odds
_PLAIN_LENGTHS, _PLAIN_NOISES = (0.5, 1.0, 2.0), (0.1, 0.4)  # lengths are in units of √(settings' features)


@dataclass(frozen=True)
class Mixture:
    """The outcomes of Q rows under H hypotheses, each of which is normal.

    Attributes:
        log_weights: (H,) the posterior of the hypotheses.
        means: (H, Q), as is `spreads`, which are standard deviations.
    """

    log_weights: Tensor
    means: Tensor
    spreads: Tensor

    @property
    def mean(self) -> Tensor:
        """The (Q,) expected outcomes."""
        return self.log_weights.exp() @ self.means

    def likely(self) -> "Mixture":
        """Drop the hypotheses that are less than a tenth as likely as the likeliest."""
        kept = self.log_weights >= self.log_weights.max() - math.log(10)
        return Mixture(self.log_weights[kept].log_softmax(0), self.means[kept], self.spreads[kept])

    def log_chance_below(self, value: float) -> Tensor:
        """Return the (Q,) logarithms of the chance that an outcome is at most this."""
        chances = torch.special.log_ndtr((value - self.means) / self.spreads)
        return (chances + self.log_weights[:, None]).logsumexp(0)


@dataclass(frozen=True)
class Belief:
    """A surrogate that has been conditioned on a task's trials.

    Attributes:
        values: (N,) the trials' outcomes, on the scale that `predict` uses.
        predict: Maps (Q, ...) features to their outcomes.
        trust: The posterior chance that the task follows its history fully.
    """

    values: Tensor
    predict: Callable[[Tensor], Mixture]
    trust: float = 1.0


class Surrogate(ABC):
    """A model of one objective.

    Attributes:
        sign: 1 to maximise, and -1 to minimise.
        history: The encoder that predicts a row's rank on each past task, if the features have those.
    """

    sign: float
    history: History | None

    @abstractmethod
    def given(self, tried: Tensor, scores: Tensor, pending: Tensor) -> Belief:
        """Condition on the features and scores of `tried` rows. Those like `pending` ones promise less."""

    def past_ranks(self, features: Tensor) -> Tensor:
        """Return these rows' (n, past tasks) normal ranks, which have no columns without a history."""
        if self.history is None:
            return features.new_zeros(len(features), 0)
        return self.sign * self.history.past_ranks(features)

    def settings(self, features: Tensor) -> Tensor:
        """Return the features without those that the history added."""
        return features.flatten(1) if self.history is None else features[:, : len(self.history.lengths)]


def surrogate_of(method: Method, sign: float, by_rank: bool) -> Surrogate:
    """Return the surrogate that this method makes. `by_rank` says that only the order of scores counts."""
    if isinstance(method, MetaLearner) and isinstance(method.learner, copula.Copula):
        return Process.of(method, sign)
    return Refitted(method, sign, by_rank, history_of(method))


def history_of(method: Method) -> History | None:
    """Return the encoder that predicts a row's rank on each past task, if the method has one."""
    return next((module for module in method.encoder.modules() if isinstance(module, History)), None)


@final
@dataclass(frozen=True, eq=False)
class Process(Surrogate):
    """The copula learner's Gaussian process, averaged over hypotheses about its trust and its noise.

    Attributes:
        prior: The parameters of each of H hypotheses.
        log_odds: (H,) their prior.
    """

    prior: Psi
    log_odds: Tensor
    sign: float
    history: History | None = None

    @classmethod
    def of(cls, method: MetaLearner, sign: float) -> Self:
        """Take the process that meta-training learned."""
        nothing = Examples.of(torch.zeros(1, 1, method.problem.features), torch.zeros(1, 1))
        learned = method.psi(nothing.to(method.device))
        pairs = torch.tensor(list(product(copula.TRUSTS.items(), _NOISES.items())), dtype=torch.float64)
        (trusts, noises), log_odds = pairs[..., 0].T, pairs[..., 1].sum(1)
        psi = {
            n: value.detach().cpu().double().repeat_interleave(len(pairs), 0) for n, value in learned.items()
        }
        prior = copula.prior_at(psi, trusts)
        return cls(prior | {"noise": noises * prior["noise"]}, log_odds, sign, history_of(method))

    @classmethod
    def plain(cls, width: int, sign: float) -> Self:
        """Make the same process without a history, for rows of so many standardised features."""
        lengths, noises = torch.tensor(list(product(_PLAIN_LENGTHS, _PLAIN_NOISES)), dtype=torch.float64).T
        zeros = torch.zeros_like(noises)
        psi = dict.fromkeys(("gain", "kinship", "novelty"), zeros)
        psi |= {"lengths": math.sqrt(width) * lengths[:, None].expand(-1, width), "noise": noises}
        return cls(copula.prior_at(psi, zeros), zeros, sign)

    def given(self, tried: Tensor, scores: Tensor, pending: Tensor) -> Belief:
        return self.given_values(tried, normal_ranks(scores.double()), pending)

    def given_values(self, tried: Tensor, values: Tensor, pending: Tensor) -> Belief:
        """As `given`, for values that are taken as they stand and not ranked."""
        count, rows = len(self.log_odds), torch.cat([tried, pending])
        rows = self._rows(torch.cat([rows, rows.new_zeros(1, rows.shape[1])]))  # so that it is never empty
        places = torch.arange(rows.shape[1]).expand(count, -1)
        values_or_zeros = torch.nn.functional.pad(values, (0, len(pending) + 1)).expand(count, -1)
        prior = self.prior | {"offset": torch.full_like(self.log_odds, copula.OFFSET * bool(len(tried)))}
        fitted, evidence = copula.conditioned(rows, values_or_zeros, places < len(tried), prior)
        if len(pending):  # they narrow the variances, and leave the means
            with_pending = places < len(tried) + len(pending)
            fitted["reduction"] = copula.conditioned(rows, values_or_zeros, with_pending, prior)[0][
                "reduction"
            ]
        if len(values.unique()) < 2:  # ties are evidence of nothing, but three show that the history misleads
            evidence = -100 * prior["gain"] * (len(tried) >= 3)
        log_weights, stretch = (self.log_odds + evidence).log_softmax(0), fitted["stretch"][:, None]

        def predict(features: Tensor) -> Mixture:
            parts = features.split(max(1, BATCH_NUMBERS // (8 * count * sum(rows.shape[1:]))))
            moments = [torch.stack(copula.moments(prior | fitted, self._rows(part))) for part in parts]
            means, variances = torch.cat(moments, 2)
            spreads = (variances - prior["noise"][:, None].square()).clamp_min(1e-12).sqrt()
            return Mixture(log_weights, self.sign * means / stretch, spreads / stretch)

        trust = float(log_weights[prior["gain"] == prior["gain"].max()].exp().sum())
        return Belief(self.sign * values, predict, trust)

    def _rows(self, features: Tensor) -> Tensor:
        """Repeat the rows for each hypothesis. Without a history, its features are 0."""
        lacking = self.prior["lengths"].shape[1] + 1 + copula.PAST_TASKS - features.shape[1]
        return torch.nn.functional.pad(features.double(), (0, lacking)).expand(len(self.log_odds), -1, -1)


@final
@dataclass(frozen=True, eq=False)
class Refitted(Surrogate):
    """Any other method. A pending row is given an outcome one standard deviation worse than predicted."""

    method: Method
    sign: float
    by_rank: bool
    history: History | None

    def given(self, tried: Tensor, scores: Tensor, pending: Tensor) -> Belief:
        values = (normal_ranks(scores) if self.by_rank else scores).float()

        def predict(features: Tensor) -> Mixture:
            state = SearchState(self.method, torch.cat([tried, pending, features]), tried, values)
            if len(pending) and len(values.unique()) > 1:  # or the made-up outcomes would set the scale
                means, spreads = state.predict(pending)
                state = state.with_outcomes(pending, means - self.sign * spreads)
            means, spreads = state.predict(features)
            return Mixture(torch.zeros(1, dtype=means.dtype), self.sign * means[None], spreads[None])

        return Belief(self.sign * values.double(), predict)
