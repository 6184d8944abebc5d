"""The result of `monitor`, and how it is printed."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from taskwise.errors import counted, listing
from taskwise.inference.monitoring.checks import Check, Remedy, corrected

_ADVICE = {
    "keep": "Keep the model as it is.",
    "update": "Update the model with labelled examples like these, and monitor it again.",
    "fit": "Check the data. If it is right, fit again with such rows, as an update cannot teach this.",
}
_MOST_LINES = 12


@dataclass(frozen=True)
class Monitoring:
    """How new rows compare with what a model knows. It prints its reasons.

    Attributes:
        rows: How many rows were compared, and `labelled` how many of them were scored.
        checks: Every test, with its observed and its expected value and its corrected p-value.
        new_tasks: The tasks that have no support. They get the prior, which is no drift by itself.
        new_categories: For each column that has any, the categories or the classes that the model lacks.
        unanswered: The rows that get no answer, each with the reason.
        unfamiliar: The texts or images that are unlike the model's examples, the strangest first.
        unchecked: What could not be compared, and why.
    """

    rows: int
    labelled: int
    checks: list[Check]
    new_tasks: list[str] = field(default_factory=list)
    new_categories: dict[str, list[str]] = field(default_factory=dict)
    unanswered: list[str] = field(default_factory=list)
    unfamiliar: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, parts: Sequence[Self]) -> Self:
        """Join what was found for each target of a model, and correct the p-values for all of the tests."""
        checks = {(check.subject, check.aspect): check for part in parts for check in part.checks}
        return replace(
            parts[0],
            labelled=max(part.labelled for part in parts),
            checks=corrected(list(checks.values())),
            unchecked=list(dict.fromkeys(why for part in parts for why in part.unchecked)),
        )

    @property
    def drifted(self) -> bool:
        """Whether any test raised an alarm."""
        return bool(self.alarms)

    @property
    def alarms(self) -> list[Check]:
        """The tests that raised an alarm, without those that only echo a shift of the whole level."""
        raised = [check for check in self.checks if check.alarm]
        moved = {check.subject for check in raised if check.aspect in ("level", "bias")}
        echoes = ("spread", "level of a task", "bias of a task")
        kept = [check for check in raised if not (check.subject in moved and check.aspect in echoes)]
        return list({check.text: check for check in kept}.values())  # a text column's topics read alike

    @property
    def columns(self) -> list[str]:
        """The columns at fault. The target is one, if its errors are not as promised."""
        return list(dict.fromkeys(check.subject for check in self.alarms if check.aspect != "unfamiliar"))

    @property
    def tasks(self) -> list[str]:
        """The tasks at fault."""
        return list(dict.fromkeys(task for check in self.alarms for task in check.tasks))

    @property
    def advice(self) -> Remedy:
        """What to do: `keep` the model, `update` it, or `fit` again."""
        remedies = {check.remedy for check in self.alarms}
        return "fit" if "fit" in remedies else "update" if remedies or self.new_tasks else "keep"

    @property
    def verdict(self) -> str:
        """Whether there is drift, and the `advice` in words."""
        found = f"{'Drift' if self.drifted else 'No drift'} in {counted(self.rows, 'example')}"
        return f"{found}, {self.labelled:,} of them scored. {_ADVICE[self.advice]}"

    def remarks(self) -> list[str]:
        """Say what is worth knowing and is no alarm."""
        lines = [str(check) for check in self.checks if check.is_headline and not check.alarm]
        lists = {f"Column {name!r} has new categories": cells for name, cells in self.new_categories.items()}
        lists |= {"These tasks have no support": self.new_tasks, "These get no answer": self.unanswered}
        lists |= {"The least familiar are": self.unfamiliar if self.drifted else []}
        lines += [f"{what}: {listing(items)}." for what, items in lists.items() if items]
        return lines + self.unchecked

    def to_dict(self) -> dict[str, Any]:
        """Return the attributes as plain JSON values."""
        verdicts = {name: getattr(self, name) for name in ("drifted", "advice", "columns", "tasks")}
        tests = {name: [check.to_dict() for check in getattr(self, name)] for name in ("alarms", "checks")}
        return verdicts | vars(self) | tests

    def __str__(self) -> str:
        alarms = [f"  {check}" for check in self.alarms]
        more = [f"  ... and {len(alarms) - _MOST_LINES:,} more"] * (len(alarms) > _MOST_LINES)
        return "\n".join([self.verdict, *alarms[:_MOST_LINES], *more, *self.remarks()])
