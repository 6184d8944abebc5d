"""Named tasks on one calendar, which are predicted after its end."""

from dataclasses import replace
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from taskwise.compute.console import note
from taskwise.config import Config, DataConfig, EpisodeConfig
from taskwise.data.base import Queries
from taskwise.data.collection import Collection
from taskwise.data.pool import Pool
from taskwise.data.preprocessing import Preprocessing
from taskwise.data.rows import Rows
from taskwise.data.splits import Split, cross_validation
from taskwise.data.tables.cells import header_key
from taskwise.episodes import Sampler
from taskwise.episodes.origins import OriginSampler
from taskwise.errors import TaskwiseError
from taskwise.scenarios.base import Fold, Splitting, shots_of
from taskwise.scenarios.own_clock import timed_pool
from taskwise.scenarios.random_rows import NamedTasks, task_sampler

FEWEST_TIMES = 3
_FEWEST_ORIGINS = 3
_LONGEST_HISTORY = 500  # the most rows of history in a scored episode, which bounds the time of `evaluate`


class Forecast(NamedTasks, frozen=True):
    """Every task's queries lie after all that training saw, so scores come from rolling origins.

    An origin is a time in the table's past that stands for the present. Each fold has its own: its model
    trains on no row after it, and the fold's held-out tasks are asked about the rows that follow it.

    Attributes:
        order: The column that holds the calendar. The other fields are in its units, and dates count days.
        origin: The last time that training saw.
        horizon: How far past the origin forecasts are tested.
        step: The usual gap between one time and the next.
    """

    extrapolates: ClassVar[bool] = True

    kind: str = "forecast"
    order: str
    origin: float
    horizon: float
    step: float

    @classmethod
    def claims(cls, data: Collection, config: DataConfig) -> bool:
        return bool(config.forecast)

    @classmethod
    def split(cls, data: Collection, config: Config) -> Splitting:
        if data.times is None or (order := config.data.order) is None:
            raise TaskwiseError("A forecast needs the table's calendar. Name that column with --order.")
        splits = cross_validation(data, max(config.data.folds, _FEWEST_ORIGINS), config.seed)
        times = np.unique(data.times)
        origins, horizon = rolling_origins(times, len(splits), config.data.horizon)
        now = cls(order=order, origin=times[-1], horizon=horizon, step=float(np.median(np.diff(times))))
        note(
            f"Found {len(data.units):,} tasks. Forecasts up to {horizon:g} ahead in {order!r} are tested "
            f"from {len(origins)} past times, and the final training uses all rows."
        )
        folds = [
            Fold(now.model_copy(update={"origin": origin}), split)
            for split, origin in zip(splits, origins, strict=True)
            if can_test(data, split, origin)
        ]
        if not folds:
            raise TaskwiseError(
                "At no origin are there both tasks with a past to train on and others with a future to test "
                "on. Add history, or pass --no-forecast."
            )
        return Splitting(Fold(now, Split.whole(data)), folds)

    @property
    def origins(self) -> list[float]:
        """The origins from which held-out tasks are forecast, in order."""
        return [self.origin]

    def preprocessing(self, data: Collection, split: Split, config: DataConfig) -> Preprocessing:
        train = data.only(split.train)
        assert train.times is not None
        measured = Preprocessing.fit(data, train[np.flatnonzero(train.times <= self.origin)], config)
        return measured.model_copy(update={"inputs": measured.inputs.extrapolating(self.order)})

    def pool(self, data: Collection, preprocessing: Preprocessing) -> Pool:
        return timed_pool(data, preprocessing)

    def past(self, pool: Pool) -> Pool:
        times = _times(pool.rows)
        early = {name: rows[times[rows] <= self.origin] for name, rows in pool.members.items()}
        return replace(pool, members={n: rows for n, rows in early.items() if _varies(times[rows])})

    def future(self, pool: Pool) -> Pool:
        times = _times(pool.rows)
        return pool.only([name for name, rows in pool.members.items() if times[rows].max() > self.origin])

    def sampler(self, pool: Pool, shape: EpisodeConfig) -> Sampler:
        assert pool.rows.targets is not None
        members, window = list(pool.members.values()), (self.origins, self.horizon * (1 + 1e-9))
        return OriginSampler(
            members,
            pool.rows.targets,
            _times(pool.rows),
            window,
            shots_of(shape),
            shape.queries,
            pool.classes,
        )

    def training_sampler(self, pool: Pool, shape: EpisodeConfig) -> Sampler:
        return task_sampler(pool, shape)

    def inner_folds(self, rows: Rows, count: int) -> np.ndarray:
        """Each fold is a stretch of time."""
        times, ranks = np.unique_inverse(_times(rows))
        return ranks * min(count, len(times)) // len(times)

    def clock_feature(self, pool: Pool) -> int | None:
        quantities = {header_key(v.name): v.span.start for v in pool.format.variables() if v.unit is not None}
        return quantities.get(header_key(self.order))

    def usual_shape(self, validated: EpisodeConfig, pool: Pool) -> EpisodeConfig:
        """A forecaster is adapted to each task's whole history, and so is scored with all of it."""
        longest = int(np.clip(pool.sizes.max(), validated.shots, max(_LONGEST_HISTORY, validated.shots)))
        return validated.model_copy(update={"fewest_shots": validated.shots, "shots": longest})

    def clock(self, times: np.ndarray | Tensor) -> Tensor:
        """A method is given the steps since the origin."""
        return ((torch.as_tensor(times) - self.origin) / self.step).float()

    def steps_ahead(self, times: Tensor, latest: Tensor) -> Tensor:
        return (times - latest.where(latest.isfinite(), self.origin)) / self.step

    def horizons(self, steps: Tensor) -> Tensor:
        return (steps * self.step).round(decimals=9)

    def problems(self, queries: Queries) -> dict[int, str]:
        self._require_order(queries.times)
        assert queries.times is not None
        undated = np.flatnonzero(np.isnan(queries.times)).tolist()
        return (
            dict.fromkeys(undated, f"a forecast needs a time, and {self.order!r} is empty") | queries.problems
        )

    def require_support(self, data: Collection) -> None:
        self._require_order(data.times)

    @property
    def outlook(self) -> str:
        return f", forecast up to {self.horizon:g} ahead in {self.order!r}"

    def _require_order(self, times: np.ndarray | None) -> None:
        if times is None:
            raise TaskwiseError(
                f"A forecast needs each row's time, to count its horizon. Add the column {self.order!r}."
            )


def rolling_origins(times: np.ndarray, count: int, horizon: float | None) -> tuple[list[float], float]:
    """Return evenly spaced origins, the last of which leaves one horizon to test on, and that horizon.

    Args:
        times: The table's distinct times, in order.
        count: How many origins. The first has two thirds of the last one's history.
        horizon: How far ahead to test. By default, the last quarter of the times.
    """
    if len(times) < FEWEST_TIMES:
        raise TaskwiseError(
            f"A forecast is tested on the table's own past, which takes {FEWEST_TIMES} distinct times, and "
            f"the order column has {len(times)}. Add history, or pass --no-forecast."
        )
    horizon = horizon or float(times[-1] - times[round(0.75 * len(times)) - 1])
    last = int(np.sum(times <= times[-1] - horizon * (1 - 1e-9))) - 1
    if last < 1:
        raise TaskwiseError(
            f"The table spans {np.ptp(times):g} in its order column, which is too little history to test "
            f"a horizon of {horizon:g}. Add history, or lower data.horizon."
        )
    places = np.linspace(max(min(2, last), (2 * last - 1) / 3), last, count).round().astype(int)
    return times[places].tolist(), horizon


def can_test(data: Collection, split: Split, origin: float) -> bool:
    """Whether a training task has two times up to the origin, and a held-out one goes on after it."""
    assert data.times is not None
    train, held_out = ([data.times[data.units[name]] for name in part] for part in (split.train, split.val))
    has_past = any(_varies(times[times <= origin]) for times in train)
    return has_past and any(_varies(times) and times.max() > origin for times in held_out)


def _varies(times: np.ndarray) -> bool:
    return bool(len(times) and np.ptp(times))


def _times(rows: Rows) -> np.ndarray:
    assert rows.times is not None
    return rows.times
