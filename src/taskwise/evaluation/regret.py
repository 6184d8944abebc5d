"""Scoring a search by its regret after each trial.

A row's *regret* is its distance from its task's best score, divided by the range of that task's scores.
"""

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
    """An evaluation of searches that were replayed on past trials. Each task is one episode.

    The metric is the lowest regret that a search had reached after its last trial.

    Attributes:
        regret: Each method's mean regret after 1, 2, ... trials.
        trials_to_match: How many trials random search needs, on average, to reach taskwise's final regret.
    """

    regret: dict[str, list[float]] = field(default_factory=dict, repr=False)
    trials_to_match: int = 0

    @classmethod
    def of_searches(
        cls,
        row_regrets: Mapping[str, np.ndarray],
        searches: Mapping[str, Mapping[str, np.ndarray]],
        trials: int,
        adjective: str,
    ) -> Self:
        """Compare taskwise's searches with the other methods', and with random search.

        Args:
            row_regrets: For each task, the regret of each of its rows.
            searches: For each task and method, the regrets of the rows that were tried, in order.
            trials: How many trials a search was allowed.
            adjective: The word that describes the tasks in the summary, such as "new".
        """
        by_task = [
            {RANDOM: random_regret(row_regrets[task], np.arange(1, trials + 1))}
            | {method: best_so_far(tried, trials) for method, tried in searches[task].items()}
            for task in row_regrets
        ]
        curves = {method: np.stack([task[method] for task in by_task]) for method in by_task[0]}
        ours = curves.pop(OURS)
        score, needed = estimate(ours[:, -1]), _random_trials_to_reach(float(ours[:, -1].mean()), row_regrets)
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
            by_unit=dict(zip(row_regrets, ours[:, -1].tolist(), strict=True)),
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
                *self._baseline_lines(),
                "Regret is the distance from a task's best score, over the range of its scores.",
                f"  {'after trials':<{width}}" + "".join(f"{trials:>10}" for trials in steps),
                *curves,
                self.verdict,
            ]
        )


def regrets(scores: np.ndarray) -> np.ndarray:
    """Convert a task's scores (larger is better) to regrets: 0 for the best, 1 for the worst or a failure."""
    finite = scores[np.isfinite(scores)]
    if not len(finite):
        return np.zeros(len(scores))
    return ((finite.max() - scores) / (np.ptp(finite) or 1)).clip(0, 1)


def best_so_far(tried: np.ndarray, trials: int) -> np.ndarray:
    """Return the lowest regret after each trial. A search that ran out of rows keeps its last value."""
    return np.minimum.accumulate(tried)[np.minimum(np.arange(trials), len(tried) - 1)]


def random_regret(regret: np.ndarray, trials: np.ndarray) -> np.ndarray:
    """Return the exact expected lowest regret among `trials` rows that are drawn without replacement.

    With the regrets sorted, it is r₁ + Σₖ (rₖ₊₁ − rₖ) · P(none of the best k rows is drawn).

    >>> random_regret(np.array([0.0, 0.5, 1.0]), np.array([1, 2, 3])).round(3).tolist()
    [0.5, 0.167, 0.0]
    """
    ordered, left = np.sort(regret), len(regret) - np.arange(len(regret) - 1)
    best_rows_missed = (1 - trials[:, None] / left).clip(0).cumprod(1)
    return ordered[0] + best_rows_missed @ np.diff(ordered)


def _random_trials_to_reach(regret: float, row_regrets: Mapping[str, np.ndarray]) -> int:
    """Return the fewest trials after which random search's mean expected regret is at most `regret`."""

    def suffices(trials: int) -> bool:
        return np.mean([random_regret(rows, np.array([trials])) for rows in row_regrets.values()]) <= regret

    return 1 + bisect_left(range(1, max(map(len, row_regrets.values()))), True, key=suffices)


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
