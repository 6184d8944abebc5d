"""Scoring a metalearner and its baselines on the same episodes, keeping a few numbers for each."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from taskwise.config import EpisodeConfig
from taskwise.console import progress
from taskwise.data.pool import Pool
from taskwise.data.targets import Targets
from taskwise.episodes import Episodes, Examples
from taskwise.evaluation.episodes import Scorer, scores, stream
from taskwise.learners import Prediction
from taskwise.uncertainty.calibration import Calibration
from taskwise.uncertainty.novelty import class_centres, strangeness
from taskwise.uncertainty.regions import Intervals, region

Baseline = Callable[[Episodes], Tensor]
"""Maps episodes of row numbers, among a pool's `used` rows, to (B, Q, outputs) numbers or logits."""

OURS, LEVEL, BINS = "taskwise", 0.9, 10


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
        self.members: dict[str, np.ndarray] = {}
        self.bins = np.zeros((3, BINS))

    def add(self, trial: Trial, shape: EpisodeConfig, count: int, seed: int) -> None:
        """Score `count` episodes of this shape and seed."""
        pool = trial.scorer.pool
        offset = max((int(units.max()) + 1 for units in self._units), default=0)
        totals = np.zeros((2, len(pool.rows) if isinstance(pool, Pool) else 0))
        with progress("Evaluating", count) as advance:
            for episodes in trial.scorer.batches(stream(pool, shape, seed, "test"), count):
                values, query = self._score(trial, episodes), episodes.query
                if episodes.units is not None:
                    self._units.append(
                        episodes.units.where(episodes.units < 0, episodes.units + offset).numpy()
                    )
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
            outputs = self._score_regions(trial, trial.calibration, prediction, features, query)
        predictions = {name: baseline(episodes) for name, baseline in trial.baselines.items()}
        for method, predicted in (predictions | {OURS: outputs}).items():
            values = scores(predicted, query)
            values["loss"] = values["loss"] * trial.targets.scale**2
            self._keep(method, values, query)
        return values.get("accuracy", values["loss"])

    def _score_regions(
        self,
        trial: Trial,
        calibration: Calibration,
        prediction: Prediction,
        features: Episodes,
        query: Examples,
    ) -> Tensor:
        """Record how the intervals or sets do, and return the calibrated outputs."""
        shots = features.support.mask.sum(1).cpu()
        ways = torch.ones_like(shots) if query.classes is None else query.classes.sum(1)
        per_class = trial.scorer.meta.problem.outputs is None
        limits = calibration.limits(shots // ways if per_class else shots, ways, LEVEL)[:, None]
        result = region(prediction, limits, trial.targets)
        if isinstance(result, Intervals):
            truths = trial.targets.decode(query.targets)
            covered = (result.lower <= truths) & (truths <= result.upper)
            self._keep(OURS, {"coverage": covered, "width": result.upper - result.lower}, query)
            return prediction.mean
        assert query.classes is not None
        sets = result.members & query.classes[:, None]
        distances = strangeness(class_centres(features.support), features.query.inputs).cpu()
        covered, strange = sets.gather(2, query.targets[..., None])[..., 0], distances > limits.distance
        self._keep(OURS, {"coverage": covered, "set_size": sets.sum(2), "abstained": strange}, query)
        confidence, answer = (values[query.mask].numpy() for values in result.probabilities.max(2))
        places = np.minimum((np.nan_to_num(confidence) * BINS).astype(int), BINS - 1)
        right = answer == query.targets[query.mask].numpy()
        self.bins += [np.bincount(places, weights, BINS) for weights in (None, confidence, right)]
        return result.logits

    def _keep(self, method: str, values: Mapping[str, Tensor], query: Examples) -> None:
        for name, each in values.items():
            self._values[method, name].append(query.mean(each.double()).numpy())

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
