"""One test of a monitoring, and the correction for making many."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from taskwise.errors import listing
from taskwise.inference.monitoring.shifts import Shift

FALSE_ALARMS = 0.05
"""The most that the chance of any alarm may be, on rows like those that the model knows."""

Remedy = Literal["keep", "update", "fit"]


@dataclass(frozen=True)
class Check:
    """One aspect of a column, of the inputs or of the errors, beside what was expected of it.

    Attributes:
        subject: The column's or the target's name, or what the inputs are.
        aspect: What was compared, such as `level`, `empty`, `unfamiliar`, `bias` or `coverage`.
        observed: Its value in these rows, and `expected` its value if nothing had changed.
        text: The comparison in words.
        family: The group of tests that this one shares its part of `FALSE_ALARMS` with.
        remedy: What to do about an alarm: `update` the model or `fit` again.
        p_value: In a `Monitoring`, it is corrected for all the other tests.
        tasks: The tasks at fault, the worst first.
    """

    subject: str
    aspect: str
    observed: float
    expected: float
    text: str
    family: str
    remedy: Remedy = "update"
    p_value: float = 1.0
    tasks: list[str] = field(default_factory=list)

    @property
    def alarm(self) -> bool:
        """Whether the difference is too large to be chance, and large enough to matter."""
        return bool(self.p_value < FALSE_ALARMS)

    @property
    def is_headline(self) -> bool:
        """Whether it is reported even without an alarm."""
        return self.aspect in ("rmse", "accuracy", "coverage", "unfamiliar")

    def to_dict(self) -> dict[str, Any]:
        """Return the attributes as plain JSON values."""
        numbers = {name: float(getattr(self, name)) for name in ("observed", "expected", "p_value")}
        return vars(self) | numbers | {"alarm": self.alarm}

    def __str__(self) -> str:
        return f"{self.text}." + f" Tasks: {listing(self.tasks)}." * bool(self.tasks)

    def tested(self, shift: Shift, tolerance: float, sides: int, names: list[str]) -> "Check":
        """Fill in the test of all tasks together. `names` are the tasks' keys, by number."""
        tasks = [names[task] for task in shift.leading_tasks()] if len(shift.tasks) > 1 else []
        return replace(self, p_value=shift.chance(tolerance, sides), tasks=tasks)

    def of_single_tasks(self, shift: Shift, tested: np.ndarray, names: list[str], text: str) -> "Check":
        """Make the test of whether any one task has moved far, which an average over many would hide."""
        chances = shift.task_chances(tested)
        worst = shift.tasks[np.argsort(chances)[: (chances < FALSE_ALARMS).sum()]]
        check = replace(self, aspect=f"{self.aspect} of a task", family="single tasks", text=text)
        return replace(check, p_value=float(chances.min()), tasks=[names[task] for task in worst])


def corrected(checks: list[Check]) -> list[Check]:
    """Apply Bonferroni's correction, with equal parts for the families and then for the tests of each."""
    sizes = Counter(check.family for check in checks)
    checks = [replace(c, p_value=min(1.0, c.p_value * len(sizes) * sizes[c.family])) for c in checks]
    return [check if check.alarm else replace(check, tasks=[]) for check in checks]
