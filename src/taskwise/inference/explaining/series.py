"""Explaining a forecaster: what its policy chose for each series, and what each forecast is made of."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from taskwise.data.rows import Rows
from taskwise.inference.explaining.base import Explanation, printed
from taskwise.inference.explaining.what_if import WhatIfModel
from taskwise.models.experts import Experts
from taskwise.scenarios import Series
from taskwise.series.lessons import indices_ahead
from taskwise.series.policy import Choice, Mixture, nearness_to_horizons
from taskwise.series.seasons import names_of
from taskwise.series.smoothing import LEVELS, RATES, TRENDS
from taskwise.storage.folders import under

_SPEEDS = {0.55: "follows the latest values closely", 0.2: "adapts at a moderate pace", 0.0: "moves slowly"}
_SLIGHT = 0.25  # of a usual error; a smaller season or trend is not worth a word
_MEDIAN_RATE, _PRINTED, _CHUNK = 1 / 3, 12, 2000


@dataclass(frozen=True)
class SeriesExplanation(Explanation):
    """The result of `Model.explain` for series. Amounts are in the target's units.

    Attributes:
        tasks: A row for each series, the largest first. `level` is where it stands without its season, and
            `rate` is the share of that which its latest value has. `trend` is the change over the horizon,
            and `swing` is how far the season moves it from top to bottom. `words` says all of that.
        rows: For each input, if any were given: `level` + `trend` + `season` + `other` = `prediction`.
            `other` is what the blend's other candidates add, and what skew adds to a mean.
        share: The experts' share of the blend, for a series with a long history.
    """

    tasks: pd.DataFrame
    rows: pd.DataFrame
    share: float
    caution: ClassVar[str] = ""

    def paragraphs(self) -> list[str]:
        shown, hidden = self.tasks.head(_PRINTED), len(self.tasks) - _PRINTED
        lines = [
            f"{task or 'The series'}: {words}"
            for task, words in zip(shown["task"], shown["words"], strict=True)
        ]
        lines += [f"... and {hidden:,} more, which --json gives."] * (hidden > 0)
        blend = f"These choices make {self.share:.0%} of each forecast, and other candidates make the rest."
        parts = printed("What each forecast is made of:", self.rows.drop(columns="row", errors="ignore"))
        return ["\n".join(lines), parts, blend * (self.share < 1)]


@torch.no_grad()
def explain_series(
    model: WhatIfModel, queries: Rows | None = None, names: list[str] | None = None
) -> SeriesExplanation:
    """Explain every series or, given encoded queries and their `names`, those and their series."""
    chosen = _Chosen(model)
    if queries is None:
        return SeriesExplanation(chosen.tasks(np.arange(model.prior)), pd.DataFrame(), chosen.share)
    assert queries.tasks is not None and queries.times is not None and names is not None
    ahead = chosen.scenario.clock(queries.times).long() - chosen.tensors["end"].cpu()[queries.tasks]
    parts = chosen.parts(queries.tasks, ahead.clamp_min(1)[:, None])
    rows = pd.DataFrame({"row": range(len(names)), "input": model.dated(names, queries.times)})
    rows["task"] = np.take([*model.support.names, ""], queries.tasks)
    rows[["level", "trend", "season"]] = np.hstack(parts) * (ahead > 0).numpy()[:, None]
    predictions = model.answerer.answer(queries).distribution.mean.numpy()
    rows["other"], rows["prediction"] = (
        predictions - rows[["level", "trend", "season"]].sum(axis=1),
        predictions,
    )
    return SeriesExplanation(chosen.tasks(np.setdiff1d(queries.tasks, model.prior)), rows, chosen.share)


class _Chosen:
    """The policy's choices for a model's series, whether or not the experts are part of a blend."""

    def __init__(self, model: WhatIfModel) -> None:
        trained, self._names = model.trained, np.array(model.support.names, object)
        assert isinstance(trained.scenario, Series)
        self.scenario, member = trained.scenario, trained.config.blend.get("experts")
        method = trained.method.get_submodule("members.experts" if member else "")
        assert isinstance(method, Experts)
        self._zero = method.zero
        self.share = member.weight if member else 1.0
        self.tensors = under("fit.experts" if member else "fit", model.answerer.adapted.tensors)

    def parts(self, tasks: np.ndarray, ahead: Tensor) -> list[np.ndarray]:
        """Return the (n, Q) level, trend and season of these series, at (n, Q) steps ahead."""
        parts = []
        for own, steps in zip(torch.from_numpy(tasks).split(_CHUNK), ahead.split(_CHUNK), strict=True):
            tensors = {name: values[own].cpu() for name, values in self.tensors.items()}
            indices = indices_ahead(tensors["short"], tensors["long"], steps)
            mixture = Mixture.of(*Experts.unpacked(tensors), steps.float(), indices)
            sums = torch.stack([mixture.level, mixture.trended, mixture.centre]) * tensors["size"][:, None]
            parts.append(sums.diff(dim=0, prepend=torch.zeros_like(sums[:1])))
        level, trend, season = torch.cat(parts, 1).double().numpy()
        return [level + self._zero, trend, season]

    def tasks(self, tasks: np.ndarray) -> pd.DataFrame:
        """Tabulate these series' choices, averaged over the horizon."""
        steps, seasons = self.scenario.steps, self.scenario.seasons
        ahead = torch.linspace(1, max(steps, seasons.short), 60).round().long().unique()
        level, trend, season = self.parts(tasks, ahead.expand(len(tasks), -1))
        choice = Choice(*(values[tasks].cpu() for values in Experts.unpacked(self.tensors)[1]))
        nearness = nearness_to_horizons(torch.arange(1.0, steps + 1)).mean(0)
        pairs = (nearness @ choice.levels).unflatten(1, (LEVELS, len(TRENDS)))
        by_season = pd.DataFrame((nearness @ choice.seasons).numpy().T).groupby(names_of(seasons)).sum()
        table = pd.DataFrame(
            {
                "task": self._names[tasks],
                "level": level[:, 0],
                "rate": (pairs.sum(2) @ torch.tensor([*RATES, _MEDIAN_RATE])).double().numpy(),
                "trend": trend[:, int((ahead <= steps).sum()) - 1],
                "trend from": np.take(TRENDS[1:], pairs.sum(1)[:, 1:].argmax(1)),
                "swing": np.ptp(season, axis=1),
                "season from": by_season.drop("no season").idxmax().to_numpy()
                if len(by_season) > 1
                else "no season",
            }
        )
        slight = _SLIGHT * (self.tensors["states.unit"] * self.tensors["size"]).cpu().numpy()[tasks]
        table["words"] = [
            _words(row, least, steps) for row, least in zip(table.to_dict("records"), slight, strict=True)
        ]
        return table.sort_values("level", key=abs, ascending=False, kind="stable", ignore_index=True)


def _words(row: dict, slight: float, steps: int) -> str:
    speed = next(words for least, words in _SPEEDS.items() if row["rate"] >= least)
    change = f"{'rises' if row['trend'] > 0 else 'falls'} by {abs(row['trend']):.3g} over {steps} periods"
    trend = f"It {change}, mostly by {row['trend from']}" if abs(row["trend"]) > slight else "It has no trend"
    swing = f"swings by {row['swing']:.3g}, mostly by {row['season from']}"
    season = swing if row["swing"] > 2 * slight else "has no season"
    return f"Its level is {row['level']:.4g}, and {speed}. {trend}, and it {season}."
