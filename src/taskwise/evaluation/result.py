"""The result of an evaluation, and how it is printed."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Self

import numpy as np

from taskwise.errors import TaskwiseError
from taskwise.evaluation.backtest import Backtest
from taskwise.evaluation.coverage import LEVEL, Coverage, coverage_by_group, coverage_lines
from taskwise.evaluation.intervals import Estimate, estimate, half_width, rooted
from taskwise.evaluation.tally import OURS, Tally
from taskwise.evaluation.verdict import META_LEARNING, TRAINING, Claims

_OF_NO_LEVEL = ("mae", "crps")


@dataclass(frozen=True)
class BaselineScore:
    """A baseline's score, and the paired `difference`: taskwise's score minus the baseline's.

    Both `ci95` fields are half-widths of 95% confidence intervals.
    """

    mean: float
    ci95: float
    difference: float
    difference_ci95: float

    @classmethod
    def of(cls, theirs: np.ndarray, ours: np.ndarray, units: np.ndarray | None = None) -> Self:
        """Compare the baseline's score in each episode with ours. `units` are as for `estimate`."""
        alone, paired = estimate(theirs, units), estimate(ours - theirs, units)
        return cls(alone.mean, alone.ci95, paired.mean, paired.ci95)


@dataclass(frozen=True)
class Evaluation:
    """A score with its 95% interval, beside the baselines' on the same episodes.

    Attributes:
        metric: `accuracy`, `rmse`, `mse` or `log_loss`.
        mean: The score.
        ci95: The 95% half-width for new tasks or classes. `ci95_episodes` is the narrower one for more
            episodes of the same tasks or classes.
        episodes: How many episodes were scored.
        setting: What was scored, in words.
        baselines: Each baseline's score, by name.
        verdict: Whether meta-learning helped, in one sentence.
        log_loss: For classes that all tasks share, the same comparison in log-loss, which the verdict uses.
        uncertainty: The measured `coverage` at 90%. Numbers also have `width`, `interval_score`, the shares
            `missed_below` and `missed_above`, the prediction's `mae` and the distribution's `crps`. Classes
            have `set_size`, `abstained` and `calibration_error`, and new classes `strangers_caught`.
        by_unit: The score of each task or class.
        reliability: (mean confidence, accuracy, number of queries) in each bin of confidence.
        confusions: (true, predicted, count), from leave-one-out on a small folder.
        diagnosis: With `diagnose`, the generalisation gap, the bounds and their ingredients.
        uncertainty_ci95: The half-width of each figure in `uncertainty` that is a mean over episodes.
        coverage: The coverage by task size, predicted level, horizon or class.
        backtest: For series, MASE, WAPE and bias by method and by horizon. The verdict uses its MASE.
    """

    metric: str
    mean: float
    ci95: float
    ci95_episodes: float
    episodes: int
    setting: str
    baselines: dict[str, BaselineScore] = field(default_factory=dict)
    verdict: str = ""
    log_loss: "Evaluation | None" = None
    uncertainty: dict[str, float] = field(default_factory=dict)
    by_unit: dict[str, float] = field(default_factory=dict, repr=False)
    reliability: list[tuple[float, float, int]] = field(default_factory=list, repr=False)
    confusions: list[tuple[str, str, int]] = field(default_factory=list, repr=False)
    diagnosis: dict[str, Any] = field(default_factory=dict, repr=False)
    _scores: tuple[np.ndarray, np.ndarray | None] | None = field(default=None, repr=False, compare=False)
    uncertainty_ci95: dict[str, float] = field(default_factory=dict, repr=False, kw_only=True)
    coverage: list[Coverage] = field(default_factory=list, repr=False, kw_only=True)
    backtest: Backtest | None = field(default=None, repr=False, kw_only=True)

    @classmethod
    def of(
        cls,
        tally: Tally,
        metric: str,
        setting: str,
        shared_classes: bool = False,
        claims: Claims = META_LEARNING,
    ) -> Self:
        """Summarise a tally's per-episode scores in `metric`, and in log-loss too if classes are shared.

        `claims` gives the wording of the verdict.
        """

        def values(method: str) -> np.ndarray:
            by_episode = tally.values(method, "accuracy" if metric == "accuracy" else "loss")
            assert by_episode is not None
            return rooted(by_episode) if metric == "rmse" else by_episode

        ours, units = values(OURS), tally.units
        baselines = {name: BaselineScore.of(values(name), ours, units) for name in tally.baselines}
        power = 0.5 if metric == "rmse" else 1
        by_unit = {name: float(total / n) ** power for name, (total, n) in tally.members.items() if n}
        score = estimate(ours, units)
        ci95 = score.ci95
        if (
            units is not None
            and metric == "accuracy"
            and len(by_unit) > 1
            and _every_unit_in_every_episode(units)
        ):
            # Every episode has every class or group, so the jackknife cannot leave one out. The variance
            # between the classes' scores is used instead.
            spread = np.var(list(by_unit.values()), ddof=1) / len(by_unit)
            ci95 = max(ci95, half_width(float(spread), len(by_unit)))
        log_loss = cls.of(tally, "log_loss", setting, claims=claims) if shared_classes else None
        measured = {} if metric == "log_loss" else _uncertainty_estimates(tally)
        uncertainty = {name: figure.mean for name, figure in measured.items()}
        if metric != "log_loss" and tally.bins.any():
            count, confidence, right = tally.bins
            uncertainty["calibration_error"] = float(np.abs(confidence - right).sum() / count.sum())
        backtest = Backtest.of(tally.forecasts, tally.baselines)
        verdict = backtest.verdict(claims) if backtest else _verdict(metric, score.mean, baselines, claims)
        return cls(
            metric=metric,
            mean=score.mean,
            ci95=ci95,
            ci95_episodes=score.ci95_episodes,
            episodes=len(ours),
            setting=setting,
            baselines=baselines,
            verdict=log_loss.verdict if log_loss else verdict,
            log_loss=log_loss,
            uncertainty=uncertainty,
            by_unit={} if metric == "log_loss" else by_unit,
            reliability=[(c / n, right / n, int(n)) for n, c, right in tally.bins.T.tolist() if n],
            _scores=(ours, units),
            uncertainty_ci95={name: figure.ci95 for name, figure in measured.items()},
            coverage=[] if metric == "log_loss" else coverage_by_group(tally.queries),
            backtest=backtest,
        )

    @classmethod
    def of_examples(cls, right: Mapping[str, np.ndarray], labels: np.ndarray, setting: str) -> Self:
        """Summarise accuracy on independent examples, given which of them each method got `right`."""
        ours = right[OURS].astype(float)
        baselines = {
            name: BaselineScore.of(right[name].astype(float), ours) for name in right if name != OURS
        }
        score = estimate(ours)
        return cls(
            metric="accuracy",
            mean=score.mean,
            ci95=score.ci95,
            ci95_episodes=score.ci95,
            episodes=len(ours),
            setting=setting,
            baselines=baselines,
            verdict=_verdict("accuracy", score.mean, baselines, TRAINING),
            by_unit={str(label): float(ours[labels == label].mean()) for label in np.unique(labels)},
            _scores=(ours, None),
        )

    def by_episode(self) -> tuple[np.ndarray, np.ndarray | None]:
        """Return each episode's score, and the tasks or classes that it was drawn from."""
        if self._scores is None:
            raise TaskwiseError(
                "This score does not come from episodes. Evaluate on more examples of each class."
            )
        return self._scores

    def minus(self, other: "Evaluation") -> Estimate:
        """Return this score minus another run's on the same episodes, with the paired interval."""
        ours, theirs = ((e.metric, e.episodes, e.setting, list(e.by_unit)) for e in (self, other))
        if ours != theirs:
            raise TaskwiseError(
                "These scores are not of the same episodes. Evaluate both runs on the same data."
            )
        values, units = self.by_episode()
        return estimate(values - other.by_episode()[0], units)

    def to_dict(self) -> dict[str, Any]:
        """Return the evaluation as plain JSON values. An interval that cannot be estimated is None."""
        return _as_json(asdict(self))

    def uncertainty_lines(self) -> list[str]:
        """Describe `uncertainty`: a line for the figures at the 90% level, and one for any others."""
        halves = {name: f" ± {half:.2g}" for name, half in self.uncertainty_ci95.items() if half > 1e-12}
        figures = {
            n: f"{n.replace('_', ' ')} {v:.3g}{halves.get(n, '')}" for n, v in self.uncertainty.items()
        }
        others = ", ".join(figures.pop(name) for name in _OF_NO_LEVEL if name in figures)
        at_level = [f"At a nominal {LEVEL:.0%}: {', '.join(figures.values())}"] if figures else []
        return [others, *at_level] if others else at_level

    def __str__(self) -> str:
        lines = [f"{self.metric} {shown(self.metric, self.mean, self.ci95)} on {self.setting}"]
        if self.ci95 > 1.1 * self.ci95_episodes:
            narrow = shown(self.metric, self.ci95_episodes)
            lines.append(f"  That ± allows for other tasks or classes. For these very ones it is ± {narrow}.")
        lines += [f"\n{self.backtest}\n"] if self.backtest else self._baseline_lines()
        if self.log_loss:
            lines.append(f"log-loss {shown('', self.log_loss.mean, self.log_loss.ci95)}")
            lines += self.log_loss._baseline_lines()
        lines += self.uncertainty_lines()
        lines += coverage_lines(self.coverage)
        lines += [
            f"  {true} taken for {predicted}: {count}" for true, predicted, count in self.confusions[:20]
        ]
        return "\n".join([*lines, *self.diagnosis.get("lines", []), self.verdict]).strip()

    def _baseline_lines(self) -> list[str]:
        width = max(map(len, self.baselines), default=0)
        return [
            f"  {name:<{width}}  {shown(self.metric, score.mean, score.ci95):<17} taskwise minus it: "
            + shown(self.metric, score.difference, score.difference_ci95)
            for name, score in self.baselines.items()
        ]


def shown(metric: str, mean: float, ci95: float | None = None) -> str:
    """Format a score, and its half-width if one is known. Accuracy is shown as a percentage."""
    ci95 = None if ci95 is None or np.isnan(ci95) else ci95
    if metric == "accuracy":
        return f"{mean:.1%}" + ("" if ci95 is None else f" ± {100 * ci95:.1f}")
    if ci95 is None:
        return f"{mean:.4g}"
    return f"{mean:.4g} ± {float(f'{ci95:.2g}') * (ci95 > 1e-12 * abs(mean)):g}"  # rounding error shows as 0


def _every_unit_in_every_episode(units: np.ndarray) -> bool:
    return bool((units >= 0).sum(1).min() == len(np.unique(units[units >= 0])))


def _verdict(metric: str, mean: float, baselines: dict[str, BaselineScore], claims: Claims) -> str:
    """Return the sentence that compares the score with the best baseline's."""
    if not baselines:
        return ""
    sign = 1 if metric == "accuracy" else -1
    name, best = max(baselines.items(), key=lambda item: sign * item[1].mean)
    figures = f"{metric.replace('_', '-')} {shown(metric, mean)} against {shown(metric, best.mean)}"
    claim = claims.of(sign * best.difference, best.difference_ci95)
    return f"{claim} on this data: {figures} for the best baseline, {name}."


def _uncertainty_estimates(tally: Tally) -> dict[str, Estimate]:
    """Estimate the mean of each measure of intervals or sets that the tally recorded."""
    names = ("coverage", "width", "interval_score", "missed_below", "missed_above", "set_size", "abstained")
    measured = {name: tally.values(OURS, name) for name in names + _OF_NO_LEVEL}
    return {name: estimate(values, tally.units) for name, values in measured.items() if values is not None}


def _as_json(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _as_json(inner) for name, inner in value.items() if name != "_scores"}
    if isinstance(value, list | tuple):
        return [_as_json(inner) for inner in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
