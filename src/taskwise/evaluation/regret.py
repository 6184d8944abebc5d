"""How far a search is from each task's best row, trial by trial."""

from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from taskwise.evaluation.intervals import estimate
from taskwise.evaluation.result import BaselineScore, Evaluation, shown
from taskwise.evaluation.tally import OURS

RANDOM, PORTFOLIO = "random search", "portfolio"
_SHOWN_TRIALS = (1, 3, 5, 10, 20, 30, 50, 100, 200, 500)


@dataclass(frozen=True)
class Replay(Evaluation):
    """An evaluation whose metric is the normalised regret after the last trial. An episode is a task.

    Attributes:
        regret: Each method's mean regret after 1, 2, ... trials.
        trials_to_match: How many trials random search takes, on average, to get as near as taskwise did.
    """

    regret: dict[str, list[float]] = field(default_factory=dict, repr=False)
    trials_to_match: int = 0

    @classmethod
    def of_searches(
        cls,
        every: Mapping[str, np.ndarray],
        searches: Mapping[str, Mapping[str, np.ndarray]],
        trials: int,
        adjective: str,
    ) -> Self:
        """Compare some searches with each other and with random search.

        Args:
            every: For each task, the regret of each of its rows.
            searches: For each task and method, the regrets of the rows that were tried, in order.
            trials: How many trials a search was allowed.
            adjective: What the tasks are, as in "new tasks".
        """
        by_task = [
            {RANDOM: random_regret(every[task], np.arange(1, trials + 1))}
            | {method: best_so_far(tried, trials) for method, tried in searches[task].items()}
            for task in every
        ]
        curves = {method: np.stack([task[method] for task in by_task]) for method in by_task[0]}
        ours = curves.pop(OURS)
        score, needed = estimate(ours[:, -1]), _random_trials_to_reach(float(ours[:, -1].mean()), every)
        baselines = {name: BaselineScore.of(curve[:, -1], ours[:, -1]) for name, curve in curves.items()}
        return cls(
            metric="regret",
            mean=score.mean,
            ci95=score.ci95,
            ci95_episodes=score.ci95,
            episodes=len(ours),
            setting=f"{len(ours)} {adjective} tasks after {trials} trials",
            baselines=baselines,
            verdict=_verdict(trials, needed, baselines[RANDOM]),
            by_unit=dict(zip(every, ours[:, -1].tolist(), strict=True)),
            regret={name: curve.mean(0).tolist() for name, curve in ({OURS: ours} | curves).items()},
            trials_to_match=needed,
            _scores=(ours[:, -1], None),
        )

    def __str__(self) -> str:
        last, width = len(self.regret[OURS]), max(map(len, self.regret))
        steps = [*(trials for trials in _SHOWN_TRIALS if trials < last), last]
        curves = [
            f"  {name:<{width}}" + "".join(f"{curve[trials - 1]:>10.3g}" for trials in steps)
            for name, curve in self.regret.items()
        ]
        return "\n".join(
            [
                f"regret {shown(self.metric, self.mean, self.ci95)} on {self.setting}",
                *self._table(),
                "Regret is the distance from a task's best score, over the range of its scores.",
                f"  {'after trials':<{width}}" + "".join(f"{trials:>10}" for trials in steps),
                *curves,
                self.verdict,
            ]
        )


def regrets(scores: np.ndarray) -> np.ndarray:
    """A task's scores, of which larger is better, from 0 for the best to 1 for the worst or a failure."""
    real = scores[np.isfinite(scores)]
    if not len(real):
        return np.zeros(len(scores))
    return ((real.max() - scores) / (np.ptp(real) or 1)).clip(0, 1)


def best_so_far(tried: np.ndarray, trials: int) -> np.ndarray:
    """The least regret after each trial. A search that ran out of rows stays where it ended."""
    return np.minimum.accumulate(tried)[np.minimum(np.arange(trials), len(tried) - 1)]


def random_regret(regret: np.ndarray, trials: np.ndarray) -> np.ndarray:
    """The exact expectation of the least regret among so many rows, drawn without replacement.

    >>> random_regret(np.array([0.0, 0.5, 1.0]), np.array([1, 2, 3])).round(3).tolist()
    [0.5, 0.167, 0.0]
    """
    ordered, left = np.sort(regret), len(regret) - np.arange(len(regret) - 1)
    best_rows_missed = (1 - trials[:, None] / left).clip(0).cumprod(1)
    return ordered[0] + best_rows_missed @ np.diff(ordered)


def _random_trials_to_reach(regret: float, every: Mapping[str, np.ndarray]) -> int:
    def suffices(trials: int) -> bool:
        return np.mean([random_regret(rows, np.array([trials])) for rows in every.values()]) <= regret

    return 1 + bisect_left(range(1, max(map(len, every.values()))), True, key=suffices)


def _verdict(trials: int, needed: int, random: BaselineScore) -> str:
    comparison = (
        f"random search needs {needed:,} trials to get as near to the best as taskwise does in {trials:,}"
    )
    if needed <= trials:
        return f"The history saves no trials here: {comparison}."
    if random.difference < -random.difference_ci95:
        return f"The history saves {needed - trials:,} trials: {comparison}."
    return (
        f"The history may save {needed - trials:,} trials, though these tasks do not prove it: {comparison}."
    )
