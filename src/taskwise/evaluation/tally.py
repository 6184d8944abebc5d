"""Scoring a metalearner and its baselines on the same episodes, keeping a few numbers for each."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from taskwise.compute.console import progress
from taskwise.config import EpisodeConfig
from taskwise.data.pool import Pool
from taskwise.data.targets import Targets
from taskwise.episodes import Episodes, Examples
from taskwise.evaluation.coverage import LEVEL
from taskwise.evaluation.episodes import Scorer, scores, stream
from taskwise.uncertainty.calibration import Calibration
from taskwise.uncertainty.novelty import class_centres, strangeness
from taskwise.uncertainty.regions import Intervals, Limits, Sets, region

Baseline = Callable[[Episodes], Tensor]
"""Maps episodes of row numbers, among a pool's `used` rows, to (B, Q, outputs) numbers or logits."""

OURS, BINS = "taskwise", 10
_MOST_QUERIES = 100_000  # that one trial keeps a row for, so that memory does not grow with the episodes


@dataclass(frozen=True)
class Trial:
    """A metalearner on tasks that it never saw.

    Attributes:
        scorer: The metalearner and the encoded tasks.
        targets: How the targets were encoded.
        calibration: What makes its intervals or sets, which are then scored too.
        baselines: The methods to score on the same episodes, by name.
    """

    scorer: Scorer
    targets: Targets
    calibration: Calibration | None = None
    baselines: Mapping[str, Baseline] = field(default_factory=dict)


class Tally:
    """What is kept of the episodes of one trial, or of each fold's.

    Attributes:
        members: For each task or class, the sum of its queries' scores, and their number.
        bins: (3, BINS): by confidence, the queries' number, summed confidence and number right.
    """

    def __init__(self) -> None:
        self._values: dict[tuple[str, str], list[np.ndarray]] = defaultdict(list)
        self._units: list[np.ndarray] = []
        self._queries: list[pd.DataFrame] = []
        self._room = 0
        self.members: dict[str, np.ndarray] = {}
        self.bins = np.zeros((3, BINS))

    def add(self, trial: Trial, shape: EpisodeConfig, count: int, seed: int) -> None:
        """Score `count` episodes of this shape and seed."""
        pool, self._room = trial.scorer.pool, _MOST_QUERIES
        offset = max((int(units.max()) + 1 for units in self._units), default=0)
        totals = np.zeros((2, len(pool.rows) if isinstance(pool, Pool) else 0))
        with progress("Evaluating", count) as advance:
            for episodes in trial.scorer.batches(stream(pool, shape, seed, "test"), count):
                if episodes.units is not None:
                    self._units.append(
                        episodes.units.where(episodes.units < 0, episodes.units + offset).numpy()
                    )
                values, query = self._score(trial, episodes), episodes.query
                if episodes.units is not None:
                    rows = query.inputs[query.mask].numpy()
                    np.add.at(totals[0], rows, values[query.mask].double().numpy())
                    np.add.at(totals[1], rows, 1)
                advance(len(episodes))
        for name, rows in pool.members.items() if isinstance(pool, Pool) else ():
            self.members[name] = totals[:, rows].sum(1)

    def _score(self, trial: Trial, episodes: Episodes) -> Tensor:
        """Record a batch, and return each query's accuracy or squared error."""
        features, query = trial.scorer.features(episodes), episodes.query
        prediction = trial.scorer.distribution(features).cpu()
        outputs = prediction.mean
        if trial.calibration is not None:
            limits = _limits(trial, trial.calibration, episodes)
            result = region(prediction, limits, trial.targets, trial.scorer.steps_ahead(episodes))
            if isinstance(result, Intervals):
                self._score_intervals(trial, result, episodes)
            else:
                distances = strangeness(
                    class_centres(features.support), features.query.inputs, trial.calibration.contrast
                ).cpu()
                self._keep(OURS, {"abstained": distances > limits.distance}, query)
                self._score_sets(trial, result, episodes)
                outputs = result.logits
        numbered = trial.scorer.among_used(episodes) if trial.baselines else episodes
        predictions = {name: baseline(numbered) for name, baseline in trial.baselines.items()}
        for method, predicted in (predictions | {OURS: outputs}).items():
            values = scores(predicted, query)
            if query.classes is None:
                decode = trial.targets.decode
                values["loss"] = (decode(predicted[..., 0]) - decode(query.targets)).square()
            self._keep(method, values, query)
        return values.get("accuracy", values["loss"])

    def _score_intervals(self, trial: Trial, intervals: Intervals, episodes: Episodes) -> None:
        truths, width = trial.targets.decode(episodes.query.targets), intervals.upper - intervals.lower
        missed_by = torch.maximum(intervals.lower - truths, truths - intervals.upper).clamp_min(0)
        score = width + 2 / (1 - LEVEL) * missed_by  # Gneiting and Raftery, 2007, equation 43
        self._keep(
            OURS, {"coverage": missed_by == 0, "width": width, "interval_score": score}, episodes.query
        )
        columns: dict[str, Tensor | np.ndarray] = {
            "predicted level": intervals.expected,
            "squared error": (intervals.expected - truths) ** 2,
        }
        self._keep_queries(trial, episodes, {"covered": missed_by == 0, "size": width} | columns)

    def _score_sets(self, trial: Trial, sets: Sets, episodes: Episodes) -> None:
        query = episodes.query
        assert query.classes is not None
        members = sets.members & query.classes[:, None]
        covered, size = members.gather(2, query.targets[..., None])[..., 0], members.sum(2)
        self._keep(OURS, {"coverage": covered, "set_size": size}, query)
        if trial.targets.classes:
            labels = trial.targets.labels().astype(str)[query.targets.numpy()]
            self._keep_queries(trial, episodes, {"covered": covered, "size": size, "class": labels})
        confidence, answer = (values[query.mask].numpy() for values in sets.probabilities.max(2))
        places = np.minimum((np.nan_to_num(confidence) * BINS).astype(int), BINS - 1)
        right = answer == query.targets[query.mask].numpy()
        self.bins += [np.bincount(places, weights, BINS) for weights in (None, confidence, right)]

    def _keep(self, method: str, values: Mapping[str, Tensor], query: Examples) -> None:
        for name, each in values.items():
            self._values[method, name].append(query.mean(each.double()).numpy())

    def _keep_queries(
        self, trial: Trial, episodes: Episodes, columns: dict[str, Tensor | np.ndarray]
    ) -> None:
        """Keep (B, Q) columns for the queries of named tasks, beside what they may be grouped by."""
        pool, mask = trial.scorer.pool, episodes.query.mask.numpy()
        if not isinstance(pool, Pool) or episodes.units is None or self._room <= 0:
            return
        sizes = np.array([len(rows) for rows in pool.members.values()])
        columns = {"task": self._units[-1], "task size": sizes[episodes.units.numpy()]} | columns
        if pool.window is not None:
            columns["horizon"] = pool.horizons(episodes)
        self._queries.append(
            pd.DataFrame({name: np.broadcast_to(each, mask.shape)[mask] for name, each in columns.items()})
        )
        self._room -= int(mask.sum())

    def values(self, method: str, name: str) -> np.ndarray | None:
        """That score in each episode, if it was measured."""
        return np.concatenate(self._values[method, name]) if (method, name) in self._values else None

    @property
    def baselines(self) -> list[str]:
        """The names of the baselines that were scored."""
        return list(dict.fromkeys(method for method, _ in self._values if method != OURS))

    @property
    def units(self) -> np.ndarray | None:
        """The tasks or classes that each episode was drawn from, unless each is a task of its own."""
        return np.concatenate(self._units) if self._units else None

    @property
    def queries(self) -> pd.DataFrame:
        """What `coverage_by_group` takes. It is empty unless the tasks are named and share their outputs."""
        return pd.concat(self._queries, ignore_index=True) if self._queries else pd.DataFrame()


def _limits(trial: Trial, calibration: Calibration, episodes: Episodes) -> Limits:
    shots, classes = episodes.support.mask.sum(1), episodes.query.classes
    ways = torch.ones_like(shots) if classes is None else classes.sum(1)
    per_class = trial.scorer.meta.problem.outputs is None
    return calibration.limits(shots // ways if per_class else shots, ways, LEVEL)[:, None]
