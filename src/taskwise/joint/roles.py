"""Which of a table's targets are objectives, and which are only measured."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self

from taskwise.config import DataConfig, Settings
from taskwise.config.options import listed
from taskwise.errors import TaskwiseError, counted, listing

Names = str | Iterable[str] | None


@dataclass(frozen=True)
class Roles:
    """The targets of a run.

    Attributes:
        targets: Their names. In a search the objectives come first, and the measured outcomes follow.
        goals: The goal of each objective. There are none unless this is a search.
    """

    targets: list[str]
    goals: Mapping[str, str]

    @classmethod
    def given(cls, target: Names, goal: Names, measured: Names) -> Self:
        """Read the arguments of `fit`. One goal stands for every target."""
        targets, goals, measured = listed(target), listed(goal), listed(measured)
        if measured and targets and not goals:
            raise TaskwiseError(
                "--measured names the outcomes of trials. Add --goal, or pass them as --target."
            )
        if len(goals) > 1 and len(goals) != len(targets):
            raise TaskwiseError(
                f"There are {len(goals)} goals for {counted(len(targets), 'target')} ({listing(targets)}). "
                "Give one --goal for each --target, in the same order."
            )
        return cls(targets + measured, dict(zip(targets, goals * len(targets), strict=False)))

    @classmethod
    def of(cls, configs: Iterable[DataConfig]) -> Self:
        """Read the settings of each target's run."""
        goals = {str(config.target): config.goal for config in configs}
        return cls(list(goals), {target: goal for target, goal in goals.items() if goal})

    def arguments(self, target: str) -> dict[str, str]:
        """Return the arguments of `fit` for this target's own run."""
        if target in self.goals:
            return {"target": target, "goal": self.goals[target]}
        return {"measured" if self.goals else "target": target}


def goal_settings(goal: Names, measured: Names, roles: Roles) -> Settings:
    """Return the settings that say what a run's only target is for. A run of several has none."""
    if len(roles.targets) > 1:
        return {}
    if listed(measured):
        return {"data.measured": True, "data.keep_copies": True, "data.problem": "regression"}
    return {"data.goal": listed(goal)[0]} if listed(goal) else {}
