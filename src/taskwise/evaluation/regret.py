"""Scoring a search by its regret after each trial.

With one objective, *regret* is the distance of the best trial so far from its task's best score, divided by
the range of that task's scores. With several, it is the share of the task's hypervolume that is not reached.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from taskwise.errors import counted
from taskwise.evaluation.intervals import estimate
from taskwise.evaluation.result import BaselineScore, Evaluation, shown
from taskwise.evaluation.tally import OURS

NO_HISTORY, RANDOM, PORTFOLIO = "no history", "random search", "portfolio"
OF_SCORES = "Regret is the distance from a task's best score, over the range of its scores."
OF_FRONTS = (
    "Regret is the share of a task's hypervolume that is not reached, with each score as a percentile."
)
_SHOWN_TRIALS = (1, 3, 5, 10, 20, 30, 50, 100, 200, 500)


@dataclass(frozen=True)
class Replay(Evaluation):
    """An evaluation of searches that were replayed on past trials. Each task is one episode.

    The metric is the lowest regret that a search had reached after its last trial.

    Attributes:
        regret: Each method's mean regret after 1, 2, ... trials.
        trials_saved: How many trials sooner the search reaches the mean regret that it ends at without its
            history. It is 0 unless the history helped beyond chance.
        meaning: A sentence that defines the regret.
    """

    regret: dict[str, list[float]] = field(default_factory=dict, repr=False)
    trials_saved: int = 0
    meaning: str = field(default=OF_SCORES, repr=False)

    @classmethod
    def of_searches(
        cls, by_task: Mapping[str, Mapping[str, np.ndarray]], adjective: str, meaning: str
    ) -> Self:
        """Compare taskwise's searches with the other methods'.

        Args:
            by_task: For each task and method, the regret after each trial.
            adjective: The word that describes the tasks in the summary, such as "new".
            meaning: As the attribute.
        """
        methods = next(iter(by_task.values()))
        curves = {method: np.stack([task[method] for task in by_task.values()]) for method in methods}
        ours = curves.pop(OURS)
        score, (saved, verdict) = estimate(ours[:, -1]), _verdict(ours, curves[NO_HISTORY])
        return cls(
            metric="regret",
            mean=score.mean,
            ci95=score.ci95,
            ci95_episodes=score.ci95,
            episodes=len(ours),
            setting=f"{len(ours)} {adjective} tasks after {ours.shape[1]} trials",
            baselines={name: BaselineScore.of(curve[:, -1], ours[:, -1]) for name, curve in curves.items()},
            verdict=verdict,
            by_unit=dict(zip(by_task, ours[:, -1].tolist(), strict=True)),
            regret={name: curve.mean(0).tolist() for name, curve in ({OURS: ours} | curves).items()},
            trials_saved=saved,
            meaning=meaning,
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
                self.meaning,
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


def _verdict(ours: np.ndarray, plain: np.ndarray) -> tuple[int, str]:
    """Judge the (tasks, trials) regrets with and without the history, and count the trials that it saves.

    The test is of each task's mean regret over all trials, since both searches may end at the very best.
    """
    gain, level = estimate((plain - ours).mean(1)), max(ours[:, -1].mean(), plain[:, -1].mean())
    ours_needs, plain_needs = (1 + int(np.argmax(each.mean(0) <= level + 1e-12)) for each in (ours, plain))
    saved = plain_needs - ours_needs
    comparison = (
        f"{counted(ours_needs, 'trial')} with it can get as near to the best as {plain_needs:,} without it"
    )
    if gain.sign > 0 and saved > 0:
        return saved, f"The history saves {counted(saved, 'trial')}: {comparison}."
    if gain.sign > 0:
        return 0, f"The history did not help in the end, though it gave better first trials: {comparison}."
    if saved > 0:
        return 0, f"The history did not help beyond chance on these tasks, though {comparison}."
    return 0, f"The history did not help: {comparison}."
