"""Bayesian optimisation of a new task: a portfolio from past tasks at first, then expected improvement."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from taskwise.search import portfolio
from taskwise.search.front import on_front, undominated_boxes
from taskwise.search.improvement import log_hypervolume_improvement
from taskwise.search.state import Pick, are_copies
from taskwise.search.surrogates import Belief, Surrogate

_CAUTION = 3.0  # the power of a row's chance of meeting the requirements, by which its gain is multiplied
_PENDING_RADIUS, _TRIED_RADIUS = 0.1, 0.015  # as shares of a row's mean distance from the candidates
_MARGIN = 1.0  # the hypervolume's reference point lies this far below the worst outcomes
_MOST_BOXES = 300
_ROUNDED = 0.1  # the most that rounding a setting moves it, in its standard deviations
_HOPELESS = -1e12  # the least logarithm of a gain


@dataclass(frozen=True)
class Points:
    """Rows of settings, as a search sees them.

    Attributes:
        features: For each objective, the (n, ...) features from its method's encoder.
        log_chances: (n,) the logarithm of each row's chance of meeting the requirements.
    """

    features: Sequence[Tensor]
    log_chances: Tensor

    @classmethod
    def of(cls, features: Sequence[Tensor]) -> Self:
        """Make rows that are sure to meet the requirements."""
        return cls(features, torch.zeros(len(features[0]), dtype=torch.float64))

    def __len__(self) -> int:
        return len(self.log_chances)

    def __getitem__(self, rows: Tensor | slice | list[int]) -> Self:
        return type(self)([each[rows] for each in self.features], self.log_chances[rows])

    def followed_by(self, more: Self) -> Self:
        """Concatenate two sets of rows."""
        features = list(map(torch.cat, zip(self.features, more.features, strict=True)))
        return type(self)(features, torch.cat([self.log_chances, more.log_chances]))

    @property
    def are_likely(self) -> Tensor:
        """Which rows more likely meet the requirements than not."""
        return self.log_chances > math.log(0.5)


@dataclass(frozen=True)
class Acquisition:
    """The rule that chooses the next trial.

    Attributes:
        reason: Its name.
        log_gains: Maps rows to the logarithms of their acquisition values.
    """

    reason: str
    log_gains: Callable[[Points], Tensor]


@dataclass(frozen=True)
class Search:
    """The state of a search on one task.

    Attributes:
        surrogates: The model of each of M objectives.
        tried: The N trials that have ended.
        scores: (N, M) their encoded scores. A failed trial's are infinitely bad.
        pending: The trials that are running, or were picked for the same batch.
        is_continuous: Whether a row may lie as near to a trial as one likes. The front to beat is then of
            the trials' predicted outcomes, as their luck cannot be repeated. And unlikely hypotheses are
            dropped, as they would rule the search once the likely ones' optimum has been closed in on.
    """

    surrogates: Sequence[Surrogate]
    tried: Points
    scores: Tensor
    pending: Points
    is_continuous: bool = False

    @classmethod
    def start(cls, surrogates: Sequence[Surrogate], like: Points) -> Self:
        """Begin a search, with no trial yet, among rows like these."""
        return cls(surrogates, like[:0], torch.zeros(0, len(surrogates), dtype=torch.float64), like[:0])

    def with_tried(self, rows: Points, scores: Tensor) -> Self:
        """Return the state after these trials have ended."""
        return replace(self, tried=self.tried.followed_by(rows), scores=torch.cat([self.scores, scores]))

    def with_pending(self, rows: Points) -> Self:
        """Return the state after these trials have begun."""
        return replace(self, pending=self.pending.followed_by(rows))

    @property
    def stalled(self) -> int:
        """How many trials, pending ones included, have begun since the last that widened the front."""
        scores = self.scores.numpy() * [surrogate.sign for surrogate in self.surrogates]
        scores = np.nan_to_num(np.where(self.tried.are_likely[:, None], scores, -np.inf), neginf=-1e300)
        firsts = np.unique(scores, axis=0, return_index=True)[1]  # a tie is no progress
        return len(scores) + len(self.pending) - 1 - int(firsts[on_front(scores[firsts])].max(initial=-1))

    def picks(self, candidates: Points, are_settings: bool) -> Iterator[Pick]:
        """Yield the untried candidates, best first, each given that the earlier ones are running.

        Args:
            candidates: The rows to choose among.
            are_settings: Whether the rows are a table's. A trial then also stands for its nearest candidate,
                if the two differ by no more than rounding would explain.
        """
        search, is_open = self, ~self.repeats(candidates)
        if are_settings and len(known := self._settings(self.tried.followed_by(self.pending))):
            gaps = torch.cdist(known, self._settings(candidates), p=math.inf)
            is_open &= ~(gaps <= gaps.amin(1, keepdim=True).clamp_max(_ROUNDED)).any(0)
        while is_open.any():
            acquisition = search.acquisition(candidates)
            log_gain, position = acquisition.log_gains(candidates).where(is_open, -torch.inf).max(0)
            chance = float(candidates.log_chances[position].exp())
            yield Pick(int(position), acquisition.reason, float(log_gain.exp()), chance)
            search = search.with_pending(candidates[[int(position)]])
            is_open &= ~search.repeats(candidates)

    def repeats(self, rows: Points) -> Tensor:
        """Return which of these rows have been tried or are running."""
        return are_copies(self._settings(rows), self._settings(self.tried.followed_by(self.pending)))

    def acquisition(self, candidates: Points) -> Acquisition:
        """Return the rule for the next trial, among rows of which these are typical.

        The portfolio is followed until there are scores that differ, and then for as long as the past tasks
        say that it pays, unless those scores disagree with the history.
        """
        known = zip(self.surrogates, self.tried.features, self.scores.T, self.pending.features, strict=True)
        beliefs = [surrogate.given(*each) for surrogate, *each in known]
        count, varies = len(self.tried), any(len(scores.unique()) > 1 for scores in self.scores.T)
        is_opening = count < portfolio.SHORTEST or not varies
        if is_opening or all(
            belief.trust > 0.5 and count < portfolio.earned_length(surrogate)
            for belief, surrogate in zip(beliefs, self.surrogates, strict=True)
        ):
            opening = self.portfolio(candidates)
            if (opening.log_gains(candidates)[~self.repeats(candidates)].exp() > portfolio.LEAST_GAIN).any():
                return opening
        return self._improvement(beliefs, candidates)

    def portfolio(self, candidates: Points) -> Acquisition:
        """Return the rule that adds the best row for the past tasks on which earlier ones did badly."""

        def worth(rows: Points) -> Tensor:
            pairs = zip(self.surrogates, rows.features, strict=True)
            return portfolio.utilities([surrogate.past_ranks(features) for surrogate, features in pairs])

        earlier = self.tried.followed_by(self.pending)
        earlier = earlier[earlier.are_likely]
        best = worth(earlier).amax(0) if len(earlier) else worth(candidates).amin(0)
        return self._weighed("portfolio", lambda rows: portfolio.gains(worth(rows), best).log(), candidates)

    def _improvement(self, beliefs: Sequence[Belief], candidates: Points) -> Acquisition:
        """The front to beat is of the rows that meet the requirements, with pending ones as predicted."""

        def means(rows: Points) -> Tensor:
            return torch.stack(
                [b.predict(each).mean for b, each in zip(beliefs, rows.features, strict=True)], 1
            )

        outcomes = torch.stack([belief.values for belief in beliefs], 1)
        outcomes = means(self.tried) if self.is_continuous and len(self.tried) else outcomes
        outcomes = torch.cat([outcomes, means(self.pending)]) if len(self.pending) else outcomes
        reference = (outcomes if len(self.tried) else means(candidates)).amin(0) - _MARGIN
        front = outcomes[self.tried.followed_by(self.pending).are_likely]
        boxes = torch.from_numpy(undominated_boxes(front.numpy(), reference.numpy(), _MOST_BOXES))

        def log_gains(rows: Points) -> Tensor:
            predicted = [belief.predict(each) for belief, each in zip(beliefs, rows.features, strict=True)]
            predicted = [each.likely() for each in predicted] if self.is_continuous else predicted
            return log_hypervolume_improvement(predicted, boxes)

        return self._weighed("improvement", log_gains, candidates)

    def _weighed(self, reason: str, log_gains: Callable[[Points], Tensor], candidates: Points) -> Acquisition:
        """Allow for the requirements, and keep clear of pending rows and of near copies of tried ones.

        Each multiplies the gain by 1 − exp(−(distance / radius)⁴), as one noisy outcome would barely move
        its neighbours' predictions.
        """
        tried = self.tried if self.is_continuous else self.tried[:0]
        known = self._settings(self.pending.followed_by(tried))
        shares = known.new_tensor([_PENDING_RADIUS] * len(self.pending) + [_TRIED_RADIUS] * len(tried))
        radii = (shares * torch.cdist(known, self._settings(candidates)).mean(1))[:, None]

        def weighed(rows: Points) -> Tensor:
            distances = torch.cdist(known, self._settings(rows)) / radii.clamp_min(1e-12)
            log_penalty = (-(-(distances**4)).expm1()).log().sum(0)
            total = log_gains(rows) + _CAUTION * rows.log_chances + log_penalty
            return total.nan_to_num(_HOPELESS, neginf=_HOPELESS).clamp_min(_HOPELESS)

        return Acquisition(reason, weighed)

    def _settings(self, rows: Points) -> Tensor:
        return self.surrogates[0].settings(rows.features[0]).double()
