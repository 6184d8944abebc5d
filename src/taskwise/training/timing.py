"""Training within a time limit. The schedule follows the clock, so a slower machine takes fewer steps."""

import time
from dataclasses import dataclass
from typing import Self

_LEAST_SHARE = 1 / 40  # a training gets at least this fraction of the budget, however late it starts
_GRACE = 0.03  # the work after training may overrun the deadline by this fraction of the budget


@dataclass
class Budget:
    """The time that `--minutes` allows: `seconds` in total, ending at `deadline` on the monotonic clock."""

    seconds: float
    deadline: float

    @classmethod
    def from_now(cls, minutes: float) -> Self:
        """Return a budget of this many minutes that starts now."""
        return cls(60 * minutes, time.monotonic() + 60 * minutes)

    def closing_time(self, parts: int) -> float:
        """Return the deadline for the next piece of work after training, when `parts` equal pieces remain."""
        now = time.monotonic()
        return now + (self.deadline + _GRACE * self.seconds - now) / parts


@dataclass(frozen=True)
class Allowance:
    """The part of a budget that one training may use. A fit can train several times.

    Attributes:
        budget: The budget that all of the fit's trainings share.
        share: The fraction that this training gets of the time that is left when it starts.
        afterwards: The time to reserve within that share for work after the training, as a multiple of the
            duration of one validation check.
    """

    budget: Budget
    share: float = 1.0
    afterwards: float = 0.0


class Pace:
    """Tracks a timed training's position in its schedule, so that the schedule ends when the time does.

    Args:
        allowance: The time that the training may use.
        length: The length of the schedule, in steps.
        spent: The seconds that the training ran before it was resumed. They are charged to the budget.
    """

    def __init__(self, allowance: Allowance, length: int, spent: float) -> None:
        budget, now = allowance.budget, time.monotonic()
        self._seconds = max(allowance.share * (budget.deadline - now), _LEAST_SHARE * budget.seconds)
        self._end, self._length, self._afterwards = now + self._seconds - spent, length, allowance.afterwards
        self._step_seconds = self._check_seconds = self._last_check = 0.0
        budget.deadline -= spent

    def after_step(self, position: float, seconds: float) -> float:
        """Return the position after a step that took `seconds`.

        The step covers the same fraction of the remaining schedule as it took of the remaining time.
        """
        self._step_seconds += seconds
        # Reserve time for the last check and the work after it. The reserve is capped, because a first
        # check may fill caches and so take far longer than later ones.
        reserved = min((1 + self._afterwards) * self._last_check, self._seconds / 3)
        left = self._end - reserved - time.monotonic()
        if left <= seconds / 2:
            return self._length
        return position + (self._length - position) * seconds / (seconds + left)

    def after_check(self, seconds: float) -> None:
        """Record how long a validation check took."""
        self._check_seconds, self._last_check = self._check_seconds + seconds, seconds

    @property
    def can_check(self) -> bool:
        """Whether there is time for another check: checks have taken at most half as long as the steps."""
        return self._check_seconds <= self._step_seconds / 2
