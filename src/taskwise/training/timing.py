"""Training for a given time. The schedule follows the clock, so a slower machine takes fewer steps."""

import time
from dataclasses import dataclass
from typing import Self

_LEAST_SHARE = 1 / 40  # of the whole time, which a training gets however late it starts
_GRACE = 0.03  # of the whole time, by which the closing work may pass the deadline


@dataclass
class Budget:
    """The time that `--minutes` allows: so many `seconds` in all, until the monotonic time `deadline`."""

    seconds: float
    deadline: float

    @classmethod
    def from_now(cls, minutes: float) -> Self:
        """A budget of this many minutes, which has just begun."""
        return cls(60 * minutes, time.monotonic() + 60 * minutes)

    def closing_time(self, parts: int) -> float:
        """When to end the next of so many equal parts of the work that closes a run."""
        now = time.monotonic()
        return now + (self.deadline + _GRACE * self.seconds - now) / parts


@dataclass(frozen=True)
class Allowance:
    """One training's part of a budget.

    Attributes:
        budget: What all trainings draw on.
        share: This one's share of the time that is left when it starts.
        afterwards: The work that must follow it within that share, as a number of validation checks.
    """

    budget: Budget
    share: float = 1.0
    afterwards: float = 0.0


class Pace:
    """Says how far along its schedule a timed training is after each step.

    Args:
        allowance: The time that the training has.
        length: The length of the schedule, in steps.
        spent: The seconds that it took before it was resumed. They are charged to the budget.
    """

    def __init__(self, allowance: Allowance, length: int, spent: float) -> None:
        budget, now = allowance.budget, time.monotonic()
        self._seconds = max(allowance.share * (budget.deadline - now), _LEAST_SHARE * budget.seconds)
        self._end, self._length, self._afterwards = now + self._seconds - spent, length, allowance.afterwards
        self._stepping = self._checking = self._last_check = 0.0
        budget.deadline -= spent

    def after_step(self, position: float, seconds: float) -> float:
        """The position after a step of that duration: what is left of the schedule fills the time left."""
        self._stepping += seconds
        # A first check may fill caches, and so take far longer than the last one will.
        reserved = min((1 + self._afterwards) * self._last_check, self._seconds / 3)
        left = self._end - reserved - time.monotonic()
        if left <= seconds / 2:
            return self._length
        return position + (self._length - position) * seconds / (seconds + left)

    def after_check(self, seconds: float) -> None:
        """Note how long a validation check took."""
        self._checking, self._last_check = self._checking + seconds, seconds

    @property
    def can_check(self) -> bool:
        """Whether checks have so far taken under a third of the time."""
        return self._checking <= self._stepping / 2
