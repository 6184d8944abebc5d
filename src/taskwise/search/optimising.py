"""Maximising a search's acquisition over a space, by drawing many rows and then moving the best ones."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from taskwise.errors import TaskwiseError
from taskwise.search.requirements import Requirement
from taskwise.search.space import Range, Space
from taskwise.search.trials import Acquisition, Points, Search

_DRAWN, _NEAR_KNOWN = 1000, 400  # the first candidates: anywhere, and near each set of known rows
_MOVED, _BEST = 300, 10  # each round moves so many copies of so many of the best rows so far
_STEP_SIZES: Sequence[float] = (0.25, 0.1, 0.04)  # one for each round
_LATER_STEP_SIZES = (0.25, 0.07)  # a batch's later rows rest on guessed outcomes, and merit less precision
_PROJECTIONS = 50
_PATIENCE, _EVERY = 6, 3  # after so many trials without progress, every third may open a new branch
_REPEAT = -1e13  # added to the logarithm of a repeated row's gain, which puts it behind every other


@dataclass(frozen=True)
class Proposal:
    """One row to try.

    Attributes:
        codes: Its settings, as the space codes them.
        reason: The name of the rule that chose it, and `score` its acquisition value.
        chance: That it meets the requirements, and `best_chance` the greatest of any row that was drawn.
        is_repeat: Whether it has been tried or is running, as it is only when no other row was found.
    """

    codes: np.ndarray
    reason: str
    score: float
    chance: float
    best_chance: float
    is_repeat: bool


@dataclass(frozen=True)
class Optimiser:
    """Proposes rows of a space.

    Attributes:
        requirements: Those on the settings alone, which no row may break.
        encode: Maps rows of codes to what the search needs of them.
    """

    space: Space
    requirements: Sequence[Requirement]
    encode: Callable[[np.ndarray], Points]
    random: np.random.Generator

    def proposals(self, search: Search, past: np.ndarray, tried: np.ndarray) -> Iterator[Proposal]:
        """Yield the best row again and again, each given that the earlier ones are running.

        The order of scores within one branch of a conditional space cannot show that another is better. So
        a search that has stalled now and then takes the best row of a branch that it has not tried.

        Args:
            search: The task.
            past: The codes of some of the past tasks' trials, and `tried` those of this task's. Rows near
                them are among the candidates. They need not lie in the space.
        """
        search = replace(search, is_continuous=self.space.is_continuous)
        codes = self._first_candidates([past, tried])
        points, step_sizes = self.encode(codes), _STEP_SIZES
        while True:
            acquisition, is_new = search.acquisition(points), self._opens_a_branch(codes, tried)
            if search.stalled >= _PATIENCE and search.stalled % _EVERY == 0 and is_new.any():
                rows, acquisition = np.flatnonzero(is_new).tolist(), replace(acquisition, reason="branch")
                proposal, point = self._best(search, acquisition, codes[rows], points[rows], step_sizes=())
            else:
                proposal, point = self._best(search, acquisition, codes, points, step_sizes)
            yield proposal
            search, tried = search.with_pending(point), np.vstack([tried, proposal.codes])
            step_sizes = _LATER_STEP_SIZES

    def _opens_a_branch(self, codes: np.ndarray, tried: np.ndarray) -> np.ndarray:
        """Return which rows use a conditional setting that no trial has used, or lack one that all have."""
        is_conditional = [bool(self.space.conditions.get(name)) for name in self.space.domains]
        is_empty = np.isnan(tried)
        return (np.where(np.isnan(codes), ~is_empty.any(0), is_empty.all(0)) & is_conditional).any(1)

    def _first_candidates(self, known: Sequence[np.ndarray]) -> np.ndarray:
        drawn = self.space.drawn(_DRAWN, self.random)
        for rows in (rows for rows in known if len(rows)):
            sizes = self.random.choice([0, *_STEP_SIZES], _NEAR_KNOWN)
            drawn = np.vstack(
                [drawn, self.space.near(self.random.choice(rows, _NEAR_KNOWN), sizes, self.random)]
            )
        if not len(allowed := self._allowed(drawn, self.requirements)):
            alone = [each for each in self.requirements if not len(self._allowed(drawn, [each]))]
            texts = " together with ".join(repr(each.text) for each in alone[:1] or self.requirements)
            raise TaskwiseError(f"No settings in the space meet {texts}. Loosen that, or widen the space.")
        return allowed

    def _best(
        self,
        search: Search,
        acquisition: Acquisition,
        codes: np.ndarray,
        points: Points,
        step_sizes: Sequence[float],
    ) -> tuple[Proposal, Points]:
        def worth(rows: Points) -> torch.Tensor:
            return acquisition.log_gains(rows) + _REPEAT * search.repeats(rows)

        values, best_chance = worth(points), float(points.log_chances.max().exp())
        for size in step_sizes:
            best = values.argsort(descending=True, stable=True)[:_BEST]
            codes, points, values = codes[best.numpy()], points[best], values[best]
            moved = self.space.near(self.random.choice(codes, _MOVED), np.full(_MOVED, size), self.random)
            if len(moved := self._allowed(moved, self.requirements)):
                more = self.encode(moved)
                codes, points = np.vstack([codes, moved]), points.followed_by(more)
                values = torch.cat([values, worth(more)])
        point = points[[place := int(values.argmax())]]
        score, chance = float(values[place].exp()), float(point.log_chances.exp())
        is_repeat = bool(search.repeats(point))
        return Proposal(
            codes[place], acquisition.reason, score, chance, max(chance, best_chance), is_repeat
        ), point

    def _allowed(self, codes: np.ndarray, requirements: Sequence[Requirement]) -> np.ndarray:
        """Return the distinct rows that meet the requirements, once the others have been moved there."""
        codes = self._projected(codes, requirements) if requirements else codes
        for requirement in requirements:
            codes = codes[~requirement.is_broken(self.space.numbers(codes))]
        return codes[np.sort(np.unique(np.nan_to_num(codes, nan=np.inf), axis=0, return_index=True)[1])]

    def _projected(self, codes: np.ndarray, requirements: Sequence[Requirement]) -> np.ndarray:
        """Project the ranges onto each broken requirement in turn, a little past its bound."""
        numbers = self.space.numbers(codes)
        ranges = {name: each for name, each in self.space.domains.items() if isinstance(each, Range)}
        for _ in range(_PROJECTIONS):
            for requirement in requirements:
                total = requirement.total(numbers)
                miss = np.nan_to_num(total.clip(requirement.low, requirement.high) - total)
                beyond = np.minimum(
                    self.random.random(len(miss)) * abs(miss), requirement.high - requirement.low
                )
                moves = {
                    n: w * (ranges[n].high - ranges[n].low) ** 2
                    for n, w in requirement.weights.items()
                    if n in ranges
                }
                length = sum(requirement.weights[name] * move for name, move in moves.items()) or 1
                for name, move in moves.items():
                    moved = numbers[name] + (miss + np.sign(miss) * beyond) * move / length
                    numbers[name] = moved.clip(ranges[name].low, ranges[name].high)
        pairs = zip(self.space.domains, codes.T, strict=True)
        moved = np.column_stack([ranges[n].nearest(numbers[n]) if n in ranges else each for n, each in pairs])
        return self.space.near(moved, np.zeros(len(moved)), self.random)  # a parent may have moved
