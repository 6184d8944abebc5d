"""Weighing and calibrating forecasters of series, on their quantiles at rolling origins."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from taskwise.candidates import candidate_of
from taskwise.config import Config
from taskwise.data.pool import Pool
from taskwise.episodes import Source
from taskwise.evaluation.episodes import Scorer
from taskwise.fitting.blending import WHOLE, Weights
from taskwise.fitting.preparing import Prepared
from taskwise.likelihoods.domain import Domain
from taskwise.likelihoods.number import Numeric
from taskwise.likelihoods.prediction import KNOTS, Prediction, offsets_of
from taskwise.models.blend import Weight
from taskwise.models.trained import Trained
from taskwise.uncertainty.calibration import Calibration, Scale
from taskwise.uncertainty.correlation import Correlation
from taskwise.uncertainty.stretching import scores_of, stretch_of, stretched
from taskwise.uncertainty.widening import Widening

_VOTES = 10
_FEW_ROWS = 3  # the history of a new series
_EPISODES = (40, 60, 240)  # the most in each fold, for each kind of history
_WILD = 3.0  # scaled losses beyond this count less and less


@dataclass(frozen=True)
class Forecasts:
    """What C candidates forecast for n held-out values, from histories of one size.

    Attributes:
        shots: That size.
        quantiles: (C, n, KNOTS) in the user's units.
        rows: The values, as `Scorer.forecast_rows` gives them.
        domain: The possible values.
    """

    shots: int
    quantiles: Tensor
    rows: pd.DataFrame
    domain: Domain

    @classmethod
    def of(cls, models: Sequence[Trained], fold: Prepared) -> list[Self]:
        """Ask the models about a fold's held-out series, with no history, a few rows, and all of it."""
        first, likelihood, pool = models[0], models[0].likelihood, fold.pools.val
        assert isinstance(pool, Pool) and isinstance(likelihood, Numeric)
        scorers, scenario = [Scorer.of_run(model, pool) for model in models], first.scenario
        pool, whole = pool.compact(), scenario.usual_shape(first.config.validation, pool)
        few = (whole.model_copy(update={"shots": shots, "fewest_shots": None}) for shots in (0, _FEW_ROWS))
        sizes = 0, _FEW_ROWS, max(int(np.median(pool.sizes)), _FEW_ROWS + 1)
        scales, found = scenario.error_scales(pool), []
        for shots, shape, most in zip(sizes, (*few, whole), _EPISODES, strict=True):
            source = scenario.episodes(pool, shape, first.config.seed, "backtest")
            count = int(min(most, scenario.distinct_episodes(pool)))
            said = [_predicted(scorer, source, count) for scorer in scorers]
            offsets = offsets_of(said)
            quantiles = torch.stack(
                [one.mean.double() + each for one, each in zip(said, offsets, strict=True)]
            )
            rows = scorers[0].forecast_rows(source(np.arange(count)), scales, likelihood)
            found.append(cls(shots, quantiles * likelihood.scale + likelihood.mean, rows, likelihood.domain))
        return found

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Concatenate several folds' forecasts, and keep their episodes apart."""
        rows = pd.concat(
            [part.rows.assign(fold=number) for number, part in enumerate(parts)], ignore_index=True
        )
        quantiles = torch.cat([part.quantiles for part in parts], 1)
        return replace(
            parts[-1],
            quantiles=quantiles,
            rows=rows.assign(episode=rows["episode"] * len(parts) + rows["fold"]),
        )

    def blended(self, shares: np.ndarray) -> Tensor:
        """Return the (n, KNOTS) quantiles of the blend with these shares."""
        return torch.tensordot(torch.from_numpy(shares / shares.sum()), self.quantiles, 1)

    def loss(self, shares: np.ndarray) -> float:
        """Return the blend's mean pinball loss, in units of each series' own usual change."""
        truths, scales, episodes = self._columns
        misses = truths[:, None] - self.blended(shares).clamp(self.domain.lower, self.domain.upper)
        knots = misses.new_tensor(KNOTS)
        pinball = (misses * (knots - (misses < 0).double())) @ (knots * (1 - knots)).rsqrt() / len(KNOTS)
        by_episode = episodes.bincount((pinball / scales).nan_to_num(0)) / episodes.bincount()
        return float(_WILD * (by_episode / _WILD).asinh().mean())

    def calibrated(self, shares: np.ndarray) -> Scale:
        """Measure how far the blend's intervals must stretch, and how its errors go together."""
        scores = scores_of(self.blended(shares), self._columns[0], self.domain)
        rows = self.rows.assign(score=scores, fold=self.rows["origin"])
        stretch = stretch_of(rows["score"], rows["origin"], rows["episode"])
        correlation = Correlation.of(rows.assign(task=rows["episode"]), bias=float(scores.mean()) / stretch)
        return Scale(shots=self.shots, ways=1, quantiles=stretched(stretch), correlation=correlation)

    @cached_property
    def _columns(self) -> tuple[Tensor, Tensor, Tensor]:
        truths, scales = (torch.tensor(self.rows[name].to_numpy(float)) for name in ("truth", "scale"))
        return truths, scales, torch.from_numpy(pd.factorize(self.rows["episode"])[0])


@dataclass(frozen=True)
class Backtests:
    """The candidates, and their `Forecasts` for each size of history in each of some folds."""

    candidates: Mapping[str, Config]
    folds: Sequence[list[Forecasts]]

    @cached_property
    def _sizes(self) -> list[Forecasts]:
        return [Forecasts.joined(size) for size in zip(*self.folds, strict=True)]

    @cached_property
    def losses(self) -> dict[str, float]:
        """Each candidate's loss from whole histories."""
        alone = zip(self.candidates, np.eye(len(self.candidates)), strict=True)
        return {name: self._sizes[-1].loss(shares) for name, shares in alone} if self.folds else {}

    @cached_property
    def weights(self) -> Weights:
        """Give votes in turn to whichever candidate then helps most (Caruana, 2004), for each size.

        A candidate that reads the history starts with a vote, since a backtest is short, and with two if it
        is one of several, since their plain mean is hard to beat.
        """
        if self.folds and not next(iter(self.candidates.values())).validation.combine:
            return {min(self.losses, key=self.losses.__getitem__): WHOLE}
        kinds, one_vote = list(map(candidate_of, self.candidates.values())), np.eye(len(self.candidates))
        starts = np.array([float(kind.gives_quantiles) for kind in kinds])
        can_start_cold = [not kind.needs_support for kind in kinds]
        votes = [one_vote[0] * 1e-9, *(starts * starts.sum() for _ in _EPISODES[1:])]
        for size, cast in zip(self._sizes if len(kinds) > 1 else [], votes, strict=False):
            eligible = one_vote if size.shots else one_vote[can_start_cold]
            while cast.sum() < _VOTES - 0.5:
                cast += eligible[np.argmin([size.loss(cast + vote) for vote in eligible])]
        none, few, whole = ((cast / cast.sum()).round(6).tolist() for cast in votes)
        weights = zip(self.candidates, map(Weight, whole, none, few), strict=True)
        return {
            name: weight for name, weight in sorted(weights, key=lambda item: -item[1].adapted) if any(weight)
        }

    @property
    def calibration(self) -> Calibration:
        """Calibrate the blend. Without any backtest, the forecasters' own quantiles stand."""
        if not self.folds:
            unmeasured = Scale(shots=1, ways=1, quantiles=stretched(1.0))
            return Calibration(scales=[unmeasured], widening=Widening(growth=0, reach=0, least_beyond=0))
        whole, none, few = np.array([self.weights.get(name, (0, 0, 0)) for name in self.candidates], float).T
        scales = [
            size.calibrated(shares) for size, shares in zip(self._sizes, (none, few, whole), strict=True)
        ]
        reach = float(self._sizes[-1].rows["ahead"].max())
        return Calibration(scales=scales, widening=Widening(growth=0, reach=reach, least_beyond=0))


def _predicted(scorer: Scorer, source: Source, count: int) -> Prediction:
    """Predict the queries of so many episodes, without the padding. A spread counts only if it is learned."""
    parts = [
        (scorer.prediction(scorer.features(batch)), batch.query.mask)
        for batch in scorer.batches(source, count)
    ]
    mean = torch.cat([said.mean[mask] for said, mask in parts])
    if not scorer.method.has_spread:
        return Prediction(mean)
    joined = Prediction.of_offsets(mean, torch.cat([said.offsets[mask] for said, mask in parts]))
    return joined if scorer.method.has_shape else replace(joined, shape=None)
