"""Scoring a method and its baselines on the same episodes, keeping a few numbers for each."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from taskwise.compute.console import progress
from taskwise.data.pool import Pool
from taskwise.episodes import Episodes, Examples, Source
from taskwise.evaluation.episodes import Scorer
from taskwise.likelihoods.distribution import LEVEL, ClassDistribution, Distribution, NumberDistribution
from taskwise.likelihoods.losses import scores
from taskwise.models.trained import Trained
from taskwise.scenarios.baselines import Baseline
from taskwise.uncertainty.novelty import strangeness

_Columns = dict[str, Tensor | np.ndarray]
OURS, BINS = "taskwise", 10
_MOST_QUERIES = 100_000  # that one model keeps a row for, so that memory does not grow with the episodes


class Tally:
    """The running scores of one model, or of each fold's, and of the baselines.

    Attributes:
        members: For each task or class, the sum of its queries' scores, and their number.
        bins: (3, BINS): by confidence, the queries' number, summed confidence and number right.
    """

    def __init__(self) -> None:
        self._values: dict[tuple[str, str], list[np.ndarray]] = defaultdict(list)
        self._units: list[np.ndarray] = []
        self._queries: list[pd.DataFrame] = []
        self._forecasts: list[pd.DataFrame] = []
        self._room, self._scales = 0, np.zeros(0)
        self.members: dict[str, np.ndarray] = {}
        self.bins = np.zeros((3, BINS))

    def add(
        self, trained: Trained, scorer: Scorer, baselines: Mapping[str, Baseline], source: Source, count: int
    ) -> None:
        """Score one model and the baselines on the first `count` episodes of `source`."""
        pool, self._room = scorer.pool, _MOST_QUERIES
        self._scales = (
            scorer.scenario.error_scales(pool) if baselines and isinstance(pool, Pool) else np.zeros(0)
        )
        offset = max((int(units.max()) + 1 for units in self._units), default=0)
        totals = np.zeros((2, len(pool.rows) if isinstance(pool, Pool) else 0))
        with progress("Evaluating", count) as advance:
            for episodes in scorer.batches(source, count):
                if episodes.units is not None:
                    self._units.append(
                        episodes.units.where(episodes.units < 0, episodes.units + offset).numpy()
                    )
                values, query = self._score(trained, scorer, baselines, episodes), episodes.query
                if episodes.units is not None:
                    rows = query.inputs[query.mask].numpy()
                    np.add.at(totals[0], rows, values[query.mask].double().numpy())
                    np.add.at(totals[1], rows, 1)
                advance(len(episodes))
        for name, rows in pool.members.items() if isinstance(pool, Pool) else ():
            self.members[name] = totals[:, rows].sum(1)

    def _score(
        self, trained: Trained, scorer: Scorer, baselines: Mapping[str, Baseline], episodes: Episodes
    ) -> Tensor:
        """Record a batch, and return each query's accuracy or squared error."""
        features, query, decode = scorer.features(episodes), episodes.query, trained.likelihood.decode
        prediction = scorer.prediction(features)
        outputs, answer = prediction.mean, scorer.calibrated(trained, episodes, prediction)
        if trained.calibration is not None:
            if isinstance(answer, NumberDistribution):
                columns = self._score_intervals(answer, decode(query.targets), query)
            else:
                centres, contrast = features.support.class_centres(), trained.calibration.contrast
                distances = strangeness(centres, features.query.inputs, contrast).cpu()
                self._keep(OURS, {"abstained": answer.abstains(distances)}, query)
                columns, outputs = self._score_sets(answer, query), answer.logits
            if trained.likelihood.is_shared:
                self._keep_queries(trained, scorer, episodes, columns)
        numbered = scorer.among_used(episodes) if baselines else episodes
        predictions = {name: baseline(numbered) for name, baseline in baselines.items()}
        if len(self._scales):
            self._keep_forecasts(trained, scorer, episodes, answer, predictions)
        for method, predicted in (predictions | {OURS: outputs}).items():
            values = scores(predicted, query)
            values["loss"] = trained.likelihood.losses(decode(predicted), decode(query.targets))
            self._keep(method, values, query)
        return values.get("accuracy", values["loss"])

    def _score_intervals(self, answer: NumberDistribution, truths: Tensor, query: Examples) -> _Columns:
        (lower, upper), mean = answer.interval(), answer.mean
        truths = answer.likelihood.domain.nearest(truths)  # a count has been through single precision
        width, missed_by = upper - lower, torch.maximum(lower - truths, truths - upper).clamp_min(0)
        score = width + 2 / (1 - LEVEL) * missed_by  # Gneiting and Raftery, 2007, equation 43
        self._keep(OURS, {"coverage": missed_by == 0, "width": width, "interval_score": score}, query)
        self._keep(OURS, {"missed_below": truths < lower, "missed_above": truths > upper}, query)
        self._keep(OURS, {"mae": (mean - truths).abs(), "crps": answer.crps(truths)}, query)
        return {
            "covered": missed_by == 0,
            "size": width,
            "predicted level": mean,
            "squared error": (mean - truths) ** 2,
        }

    def _score_sets(self, answer: ClassDistribution, query: Examples) -> _Columns:
        assert query.classes is not None
        members = answer.members() & query.classes[:, None]
        covered, size = members.gather(2, query.targets[..., None])[..., 0], members.sum(2)
        self._keep(OURS, {"coverage": covered, "set_size": size}, query)
        confidence, said = (values[query.mask].numpy() for values in answer.mean.max(2))
        places = np.minimum((np.nan_to_num(confidence) * BINS).astype(int), BINS - 1)
        right = said == query.targets[query.mask].numpy()
        self.bins += [np.bincount(places, weights, BINS) for weights in (None, confidence, right)]
        return {"covered": covered, "size": size}

    def _keep(self, method: str, values: Mapping[str, Tensor], query: Examples) -> None:
        for name, each in values.items():
            self._values[method, name].append(query.mean(each.double()).numpy())

    def _keep_queries(self, trained: Trained, scorer: Scorer, episodes: Episodes, columns: _Columns) -> None:
        """Keep (B, Q) columns for the queries of named tasks, beside what they may be grouped by."""
        pool, mask = scorer.pool, episodes.query.mask.numpy()
        if not isinstance(pool, Pool) or episodes.units is None or self._room <= 0:
            return
        columns = {"task": self._units[-1], "task size": pool.sizes[episodes.units.numpy()]} | columns
        if trained.likelihood.classes:
            columns["class"] = trained.likelihood.labels().astype(str)[episodes.query.targets.numpy()]
        if (steps := scorer.steps_ahead(episodes)) is not None:
            columns["horizon"] = scorer.scenario.horizons(steps)
        self._queries.append(
            pd.DataFrame({name: np.broadcast_to(each, mask.shape)[mask] for name, each in columns.items()})
        )
        self._room -= int(mask.sum())

    def _keep_forecasts(
        self,
        trained: Trained,
        scorer: Scorer,
        episodes: Episodes,
        answer: Distribution,
        theirs: Mapping[str, Tensor],
    ) -> None:
        assert isinstance(answer, NumberDistribution)
        rows, decode = (
            scorer.forecast_rows(episodes, self._scales, answer.likelihood),
            trained.likelihood.decode,
        )
        truths = decode(episodes.query.targets)
        median = answer.mean if trained.calibration is None else answer.quantile(0.5)
        columns = dict(zip(("lower", "upper"), answer.interval(), strict=True))
        columns |= {OURS: median, "mean": answer.mean, "crps": answer.crps(truths)}
        columns |= {name: decode(said[..., 0]) for name, said in theirs.items()}
        rows = rows.assign(**{name: values[episodes.query.mask].numpy() for name, values in columns.items()})
        rows["episode"] += sum(map(len, self._units[:-1]))
        self._forecasts.append(rows)

    @property
    def forecasts(self) -> pd.DataFrame:
        """`Scorer.forecast_rows` with every method's forecast. It is empty unless the tasks are series."""
        return pd.concat(self._forecasts, ignore_index=True) if self._forecasts else pd.DataFrame()

    def values(self, method: str, name: str) -> np.ndarray | None:
        """Return that score in each episode, if it was measured."""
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
