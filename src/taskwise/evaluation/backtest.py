"""A planner's view of a forecast's errors: free of each series' scale, and by how far ahead they lie."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from taskwise.evaluation.intervals import estimate
from taskwise.evaluation.tally import OURS
from taskwise.evaluation.verdict import Claims

_MOST_BINS, _WORST = 6, 8
_FEWEST_SERIES = 6  # with fewer, intervals are over origins


@dataclass(frozen=True)
class ForecastScore:
    """One method's errors.

    Attributes:
        mase: The mean over forecasts of the absolute error, divided by the series' mean change over a season
            up to the origin. Below 1 is better than repeating last season was then. `ci95` is its half-width.
        wape: All absolute errors, as a share of all absolute values. Large series count for more in it.
        bias: All forecasts less all values, as a share of all absolute values.
        gain: Its MASE less taskwise's, whose paired half-width is `gain_ci95`.
    """

    mase: float
    ci95: float
    wape: float
    bias: float
    gain: float
    gain_ci95: float


@dataclass(frozen=True)
class Backtest:
    """The errors of forecasts from past origins.

    taskwise's MASE and WAPE are those of its median, and its bias is that of its mean.

    Attributes:
        scores: Each method's, with taskwise's first.
        quantile_loss: Twice the mean pinball loss over all quantiles, as a share of the absolute values.
        by_horizon: taskwise's figures and each baseline's MASE, for ranges of steps ahead.
        by_series: taskwise's MASE on each series.
        worst: The largest misses relative to their series' scale, at most one for each series.
    """

    scores: dict[str, ForecastScore]
    quantile_loss: float
    by_horizon: list[dict[str, Any]] = field(repr=False)
    by_series: dict[str, float] = field(repr=False)
    worst: list[dict[str, Any]] = field(repr=False)

    @classmethod
    def of(cls, rows: pd.DataFrame, baselines: list[str]) -> Self | None:
        """Summarise `Tally.forecasts`. The result is None if no series has a scale, as none ever changed."""
        if rows.empty or rows["scale"].isna().all():
            return None
        size, ahead = rows["truth"].abs(), rows["ahead"].clip(lower=1).astype(int)
        errors = rows[[OURS, *baselines]].sub(rows["truth"], axis=0)
        scaled = errors.abs().div(rows["scale"], axis=0)
        errors["mean"] = rows["mean"] - rows["truth"]
        by_episode = scaled.groupby(rows["episode"]).mean().dropna()
        series = pd.factorize(rows.groupby("episode")["series"].first()[by_episode.index])[0][:, None]
        units = series if series.max() >= _FEWEST_SERIES - 1 else None

        def score(name: str) -> ForecastScore:
            own, gain = (
                estimate(x.to_numpy(), units) for x in (by_episode[name], by_episode[name] - by_episode[OURS])
            )
            bias = errors["mean" if name == OURS else name].sum() / size.sum()
            return ForecastScore(
                own.mean, own.ci95, errors[name].abs().sum() / size.sum(), bias, gain.mean, gain.ci95
            )

        def within(kept: pd.Series) -> dict[str, Any]:
            total, mases = size[kept].sum(), scaled[kept].mean()
            return {
                "steps": " to ".join(dict.fromkeys(map(str, ahead[kept].agg(["min", "max"])))),
                "MASE": mases[OURS],
                "WAPE": errors[OURS][kept].abs().sum() / total,
                "bias": errors["mean"][kept].sum() / total,
                "quantile loss": rows["crps"][kept].sum() / total,
                **mases[baselines],
            }

        bins = (ahead - 1) // -(-ahead.max() // _MOST_BINS)
        misses = rows.assign(MASE=scaled[OURS]).nlargest(len(rows), "MASE").drop_duplicates("series")
        worst = misses.head(_WORST)[
            ["series", "origin", "time", "ahead", "truth", OURS, "lower", "upper", "MASE"]
        ]
        with np.errstate(invalid="ignore", divide="ignore"):
            return cls(
                {name: score(name) for name in scaled},
                rows["crps"].sum() / size.sum(),
                [within(bins == number) for number in np.unique(bins)],
                scaled[OURS].groupby(rows["series"]).mean().dropna().to_dict(),
                worst.rename(columns={OURS: "median"}).to_dict("records"),
            )

    @property
    def best_baseline(self) -> str:
        """The name of the baseline with the least MASE."""
        return min((name for name in self.scores if name != OURS), key=lambda name: self.scores[name].mase)

    def verdict(self, claims: Claims) -> str:
        """Compare taskwise with the best baseline, in one sentence."""
        ours, best = self.scores[OURS], self.scores[name := self.best_baseline]
        figures = f"MASE {ours.mase:.3g} against {best.mase:.3g} for the best baseline, {name}"
        return f"{claims.of(best.gain, best.gain_ci95)} on this data: {figures}."

    def table(self) -> pd.DataFrame:
        """Return each method's scores as text."""
        rows = [
            (
                name,
                f"{s.mase:.3f} ± {s.ci95:.3f}",
                f"{s.wape:.1%}",
                f"{s.bias:+.1%}",
                f"{-s.gain:+.3f} ± {s.gain_ci95:.3f}" * (name != OURS),
            )
            for name, s in self.scores.items()
        ]
        return pd.DataFrame(rows, columns=["method", "MASE", "WAPE", "bias", "taskwise's MASE minus it"])

    def horizon_table(self) -> pd.DataFrame:
        """Return taskwise's figures by horizon as text, beside the best baseline's MASE."""
        formats = {
            "steps": "{}",
            "MASE": "{:.3f}",
            "WAPE": "{:.1%}",
            "bias": "{:+.1%}",
            "quantile loss": "{:.1%}",
        }
        table, best = pd.DataFrame(self.by_horizon), self.best_baseline
        columns = {name: table[name].map(form.format) for name, form in formats.items()}
        return pd.DataFrame(columns | {f"MASE of {best}": table[best].map("{:.3f}".format)})

    def __str__(self) -> str:
        return "\n\n".join(table.to_string(index=False) for table in (self.table(), self.horizon_table()))
