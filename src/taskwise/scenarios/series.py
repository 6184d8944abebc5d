"""Series of numbers at regular times, which are forecast from their whole histories."""

import math
from typing import final

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from taskwise.compute.console import note
from taskwise.config import Config, DataConfig, EpisodeConfig
from taskwise.data.collection import Collection
from taskwise.data.formats import name_of
from taskwise.data.pool import Pool
from taskwise.data.preprocessing import Preprocessing
from taskwise.data.splits import Split, cross_validation
from taskwise.errors import counted, listing, warn
from taskwise.likelihoods import Number
from taskwise.scenarios.base import Fold, Splitting
from taskwise.scenarios.baselines import Baseline
from taskwise.scenarios.baselines.series import series_baselines
from taskwise.scenarios.forecast import Forecast, can_test
from taskwise.scenarios.grid import calendar_of, common_end, regular_step, restated, warn_of_missing_zeros
from taskwise.series.history import Seasons

_FEWEST_HELD_OUT = 6  # with fewer series than this, each fold trains on the past of all of them
_FORECASTS, _MOST_ORIGINS = 360, 8  # that a backtest aims for in all, and the origins that a fold may use


@final
class Series(Forecast, frozen=True):
    """A forecast in which each task has one number at each step of a regular grid, though it may have gaps.

    Times that are never observed, such as weekends, are gaps in the grid. Each fold is tested from a few
    origins in a row, as a model is that gets new rows without being fitted again.

    Attributes:
        seasons: The lengths of the short and the long season, in steps.
        end: The time at which most series end. The steps are numbered from it.
        later: The origins after `origin` from which a fold is tested too.
        clock_changes: The times at which a zone's clock is put forward or back. `leads` are its leads over
            those times before, between and after the changes. Seasons follow the local clock.
    """

    kind: str = "series"
    seasons: Seasons
    end: float
    later: list[float] = []
    clock_changes: list[float] = []
    leads: list[float] = [0.0]

    @classmethod
    def claims(cls, data: Collection, config: DataConfig) -> bool:
        return bool(config.forecast) and config.seasons is not None

    @classmethod
    def split(cls, data: Collection, config: Config) -> Splitting:
        assert data.times is not None and config.data.order is not None and config.data.seasons is not None
        step, calendar = regular_step(data, config.data), calendar_of(data, config.data)
        assert step is not None
        warn_of_missing_zeros(data)
        changes, leads = calendar.clock_offsets() if calendar else (np.zeros(0), np.zeros(1))
        times, end = np.unique(data.times), common_end(data)
        past = times[times <= end]
        horizon = config.data.horizon or max(float(end - past[round(0.75 * len(past)) - 1]), step)
        now = cls(
            order=config.data.order,
            origin=times[-1],
            horizon=horizon,
            step=step,
            seasons=Seasons(*config.data.seasons),
            end=end,
            clock_changes=(changes - np.maximum(leads[:-1], leads[1:])).tolist(),
            leads=leads.tolist(),
        )
        count, whole = max(config.data.folds, 3), Split.whole(data)
        splits = [Split(whole.train, whole.train, [])] * count
        if len(data.units) >= _FEWEST_HELD_OUT:
            splits = cross_validation(data, count, config.seed)
        each = min(math.ceil(_FORECASTS / sum(len(split.val) for split in splits)), _MOST_ORIGINS)
        blocks = np.array_split(now._origins(past, each * len(splits)), len(splits))
        folds = [
            Fold(now.model_copy(update={"origin": float(block[0]), "later": block[1:].tolist()}), split)
            for split, block in zip(splits, blocks, strict=True)
            if len(block) and can_test(data, split, block[0])
        ]
        origins = counted(sum(map(len, blocks)), "past date")
        note(
            f"Found {len(data.units):,} series. Forecasts are tested from {origins}, and the final training "
            "uses all rows."
        )
        return Splitting(Fold(now, whole), folds)

    def _origins(self, times: np.ndarray, count: int) -> np.ndarray:
        """Return up to so many origins among the later `times`. The last leaves a horizon to test on."""
        last = int(np.sum(times <= times[-1] - (self.steps - 0.5) * self.step)) - 1
        if last < len(times) // 3:
            warn(
                f"The horizon of {counted(self.steps, 'step')} is long for a history of {len(times)} times, "
                "so the backtest covers only the start of it. Forecasts beyond that have wide intervals."
            )
            last = len(times) * 2 // 3 - 1
        reach = min((count - 1) * max(0.6 * self.steps, 1), max(0.4 * last, 2))
        places = np.unique(np.linspace(last - reach, last, count).round().astype(int))
        return times[places[places > 0]]

    @property
    def steps(self) -> int:
        """The horizon in steps."""
        return max(round(self.horizon / self.step), 1)

    @property
    def origins(self) -> list[float]:
        return [self.origin, *self.later]

    def preprocessing(self, data: Collection, split: Split, config: DataConfig) -> Preprocessing:
        """Targets are not centred unless all lie far from zero, or small series would lose their digits."""
        measured = super().preprocessing(data, split, config)
        if isinstance(targets := measured.targets, Number) and abs(targets.mean) < 3 * targets.scale:
            return measured.model_copy(update={"targets": targets.model_copy(update={"mean": 0.0})})
        return measured

    def usual_shape(self, validated: EpisodeConfig, pool: Pool) -> EpisodeConfig:
        """A planner's backtest has each series' whole history, and asks about every step of the horizon."""
        longest = int(np.clip(pool.sizes.max(), validated.shots, max(self.seasons.memory, validated.shots)))
        queries = max(validated.queries, min(self.steps, 200))
        return validated.model_copy(update={"fewest_shots": 1, "shots": longest, "queries": queries})

    def distinct_episodes(self, pool: Pool) -> float:
        return len(pool.members) * len(self.origins)

    def baselines(self, test: Pool, train: Pool | None, shape: EpisodeConfig) -> dict[str, Baseline]:
        """A planner's methods and, where there are other columns to use, the pooled models too."""
        assert test.rows.times is not None
        simple = series_baselines(self.numbered(test.rows.times[test.used]), self.seasons.short)
        return simple | (super().baselines(test, train, shape) if len(test.format.variables()) > 1 else {})

    def error_scales(self, pool: Pool) -> np.ndarray:
        """The mean absolute change over one short season before each row, or over one row until then."""
        assert pool.rows.times is not None and pool.rows.targets is not None
        rows = np.concatenate(list(pool.members.values()))
        series, steps = (
            np.repeat(np.arange(len(pool.sizes)), pool.sizes),
            self.numbered(pool.rows.times[rows]),
        )
        table = pd.DataFrame({"series": series, "step": steps, "value": pool.rows.targets[rows]}, rows)
        table = table.sort_values(["series", "step"], kind="stable")
        before = table.drop_duplicates(["series", "step"]).assign(
            step=lambda t: t["step"] + self.seasons.short
        )
        seasonal = table["value"] - table[["series", "step"]].merge(before, how="left")["value"].to_numpy()
        changes = pd.DataFrame({"seasonal": seasonal, "plain": table.groupby("series")["value"].diff()}).abs()
        sums, counts = (x.groupby(table["series"]).cumsum() for x in (changes.fillna(0), changes.notna()))
        means = (sums / counts).where(sums > 0)
        scales = means["seasonal"].where(counts["seasonal"] > 2).fillna(means["plain"])
        return scales.groupby(table["series"]).shift().reindex(range(len(pool.rows))).to_numpy()

    def clock(self, times: np.ndarray | Tensor) -> Tensor:
        """A method is given the number of each time's step, on the local clock."""
        times = torch.as_tensor(times)
        if self.clock_changes:
            changes, leads = times.new_tensor(self.clock_changes), times.new_tensor(self.leads)
            times = times + leads[(times[..., None] >= changes).sum(-1)] - leads[(self.end >= changes).sum()]
        return ((times - self.end) / self.step).round().float()

    def numbered(self, times: np.ndarray) -> np.ndarray:
        """As `clock`, in integers."""
        return self.clock(times).long().numpy()

    def steps_ahead(self, times: Tensor, latest: Tensor) -> Tensor:
        return super().steps_ahead(times, latest).round()

    def horizons(self, steps: Tensor) -> Tensor:
        return steps

    def require_support(self, data: Collection) -> None:
        super().require_support(data)
        if len(rows := restated(data)):
            named = listing(name_of(data, row) for row in rows.tolist())
            warn(
                f"Some periods of a series have several values, and their mean is taken: {named}. If they "
                "are parts of a total, sum them."
            )

    @property
    def outlook(self) -> str:
        return f", forecast up to {counted(self.steps, 'step')} ahead in {self.order!r}"
