"""What a scenario is: the one class that knows how a model will be used."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np
import torch
from pydantic import BaseModel
from torch import Tensor

from taskwise.compute.console import note
from taskwise.config import Config, DataConfig, EpisodeConfig, Settings
from taskwise.data.base import Queries
from taskwise.data.collection import Collection
from taskwise.data.pool import Pool
from taskwise.data.preprocessing import Preprocessing
from taskwise.data.rows import Rows
from taskwise.data.splits import Split, cross_validation, hold_out
from taskwise.episodes import Episodes, Sampler, Stream
from taskwise.scenarios.baselines import Baseline

Size = tuple[int, int]
"""A task's shots and ways. Regression has one way."""

CALIBRATED_SHOTS = (0, 1, 2, 3, 5, 10, 20)


class Scenario(BaseModel, ABC, frozen=True):
    """Says what a new task's support and queries will be, so that held-out scores promise what users get.

    Validation, blending, calibration and `evaluate` all score the episodes of `sampler`. A run stores the
    scenario's fields. A new scenario is a subclass, and a line in `SCENARIOS`. The methods that are not
    abstract suit data in which time plays no part.

    A `pool` argument is a `Pool`, except that `Synthetic` gets a `FamilyPool`.

    Attributes:
        kind: Its name in `SCENARIOS`.
        settings: The defaults that it calls for, whatever the method.
        extrapolates: Whether queries lie after every time that training saw.
        on_episodes: Whether `evaluate` scores episodes by default. The alternative is to replay a search.
    """

    settings: ClassVar[Settings] = {}
    extrapolates: ClassVar[bool] = False
    on_episodes: ClassVar[bool] = True

    kind: str

    @classmethod
    @abstractmethod
    def claims(cls, data: Collection, config: DataConfig) -> bool:
        """Whether a model of this training data will be used in this way."""

    @abstractmethod
    def sampler(self, pool: Any, shape: EpisodeConfig) -> Sampler:
        """Return the sampler of the episodes that users will meet."""

    @abstractmethod
    def baselines(self, test: Any, train: Pool | None, shape: EpisodeConfig) -> dict[str, Baseline]:
        """Return what one would do without meta-learning, by name, tuned on `train` if that is at hand."""

    @abstractmethod
    def describe(self, pool: Any, shape: EpisodeConfig, units: str) -> str:
        """Describe scored episodes, as in "5-shot episodes of 30 new tasks". `units` is the "30 new"."""

    @abstractmethod
    def calibrated_sizes(self, pool: Any, ways: tuple[int, ...]) -> list[Size]:
        """List the sizes of task that the pool can calibrate. New classes are tried with these `ways`."""

    @classmethod
    def split(cls, data: Collection, config: Config) -> "Splitting":
        """Hold out whole tasks or classes, in folds or once, as the settings ask."""
        scenario = cls.model_validate({})
        if config.data.folds:
            splits = cross_validation(data, config.data.folds, config.seed)
            note(f"{_found(data)} Each task is held out once for testing, and the final training uses all.")
            return Splitting(Fold(scenario, Split.whole(data)), [Fold(scenario, split) for split in splits])
        split = hold_out(data, config.data.held_out, config.seed)
        if config.data.train_on_validation:
            split = Split(sorted(split.train + split.val), [], split.test)
        train, val, test = len(split.train), len(split.val), len(split.test)
        note(
            f"{_found(data)} Of the {data.noun}, {train:,} are for training, {val:,} for validation and "
            f"{test:,} for testing."
        )
        return Splitting(Fold(scenario, split))

    def preprocessing(self, data: Collection, split: Split, config: DataConfig) -> Preprocessing:
        """Measure the preprocessing on the examples that training may see."""
        return Preprocessing.fit(data, data.only(split.train), config)

    def pool(self, data: Collection, preprocessing: Preprocessing) -> Pool:
        """Encode the examples that can be scored."""
        return Pool.of(data, preprocessing)

    def past(self, pool: Pool) -> Pool:
        """Return the part of the training tasks that a model or a baseline may learn from."""
        return pool

    def future(self, pool: Pool) -> Pool:
        """Return the held-out tasks that have something to predict."""
        return pool

    def for_training(self, pool: Pool, data: Collection) -> Pool:
        """Return the pool of `data` with the targets that meta-training fits."""
        return pool

    def training_sampler(self, pool: Any, shape: EpisodeConfig) -> Sampler:
        """Return the sampler of episodes within the training part."""
        return self.sampler(pool, shape)

    def inner_folds(self, rows: Rows, count: int) -> np.ndarray:
        """Give each training row a fold, so that a fold is as new to the others as queries will be."""
        assert rows.tasks is not None
        return rows.tasks % count

    def clock_feature(self, pool: Pool) -> int | None:
        """Return which feature holds a time that queries will lie beyond, if any does."""
        return None

    def usual_shape(self, validated: EpisodeConfig, pool: Any) -> EpisodeConfig:
        """Return the shape that `evaluate` scores if no shots are asked for."""
        return validated

    def clock(self, times: np.ndarray | Tensor) -> Tensor:
        """Convert values of the order column to the times that a method is given."""
        return torch.as_tensor(times).float()

    def steps_ahead(self, times: Tensor, latest: Tensor) -> Tensor | None:
        """Count the steps from each task's `latest` support (−∞ if none) to its queries, in a forecast."""
        return None

    def horizons(self, steps: Tensor) -> Tensor:
        """Convert `steps_ahead` to the units in which users give this scenario's horizon."""
        return steps

    def distinct_episodes(self, pool: Any) -> float:
        """Return how many episodes the sampler gives before it repeats itself."""
        return np.inf

    def error_scales(self, pool: Pool) -> np.ndarray:
        """Return what each row's error is divided by to free it of scale, or nothing if errors are not."""
        return np.zeros(0)

    def problems(self, queries: Queries) -> dict[int, str]:
        """Say, by position, why any of these queries cannot be answered in this scenario."""
        return {}

    def require_support(self, data: Collection) -> None:
        """Refuse labelled examples that lack something which this scenario depends on."""

    @property
    def outlook(self) -> str:
        """A clause that says how far ahead scores look, which is empty unless they do."""
        return ""

    def episodes(self, pool: Any, shape: EpisodeConfig, seed: int, purpose: str) -> Stream:
        """Return the scoring episodes of this shape, seed and purpose."""
        return Stream(_weighted(self.sampler(pool, shape), pool), seed, purpose, None, shape.label_noise)

    def training_episodes(
        self, pool: Any, shape: EpisodeConfig, seed: int, purpose: str = "train", tasks: int | None = None
    ) -> Stream:
        """Return the training episodes likewise. With `tasks`, that many are frozen and replayed."""
        return Stream(
            _weighted(self.training_sampler(pool, shape), pool), seed, purpose, tasks, shape.label_noise
        )


@dataclass(frozen=True)
class Fold:
    """One split of the data, and the scenario as it stands for that split, such as at a past origin."""

    scenario: Scenario
    split: Split


@dataclass(frozen=True)
class Splitting:
    """All the splits of one `fit`.

    Attributes:
        final: What the run's own model trains on.
        folds: The splits of a cross-validation, whose validation parts choose and calibrate. Without
            them, the validation part of `final` does.
    """

    final: Fold
    folds: list[Fold] = field(default_factory=list)


def _weighted(sampler: Sampler, pool: Any) -> Sampler:
    """Give the sampled rows their weights, if they have any."""
    if not isinstance(pool, Pool) or pool.rows.weights is None:
        return sampler
    weights = torch.from_numpy(pool.rows.weights)

    def draw(keys: np.ndarray, numbers: np.ndarray) -> Episodes:
        drawn = sampler(keys, numbers)
        support, query = (
            replace(side, weights=weights[side.inputs]) for side in (drawn.support, drawn.query)
        )
        return replace(drawn, support=support, query=query)

    return draw


def shots_of(shape: EpisodeConfig) -> tuple[int, int]:
    """Return the fewest and the most shots of an episode of this shape."""
    return shape.shots if shape.fewest_shots is None else shape.fewest_shots, shape.shots


def fillable_shots(pool: Pool) -> list[int]:
    """List the calibrated numbers of shots that leave the pool's median member a query."""
    return [shots for shots in CALIBRATED_SHOTS if shots < max(np.median(pool.sizes), 2)]


def _found(data: Collection) -> str:
    return f"Found {len(data):,} examples in {len(data.units):,} {data.noun}."
