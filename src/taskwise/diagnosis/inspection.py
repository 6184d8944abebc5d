"""The measurements behind a run's report and its explanation, all on held-out tasks."""

import copy
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch

from taskwise.config import EpisodeConfig
from taskwise.data.collection import Collection
from taskwise.data.pool import Pool
from taskwise.data.reading import Data
from taskwise.diagnosis.curves import Curve
from taskwise.diagnosis.gap import diagnosed
from taskwise.episodes import Episodes
from taskwise.errors import quietly
from taskwise.evaluation import Evaluation
from taskwise.evaluation.episodes import Scorer
from taskwise.evaluation.scoring import Request, held_out, scored
from taskwise.evaluation.splits import EvaluationSplit, held_out_splits
from taskwise.fitting.record import EpisodicRecord
from taskwise.inference.notes import summarised
from taskwise.learners.copula import Copula
from taskwise.likelihoods import Number
from taskwise.likelihoods.distribution import NumberDistribution
from taskwise.models.trained import Trained
from taskwise.scenarios import Series
from taskwise.training.meta_training import thin


class Inspection:
    """Measures a run on its held-out part of `data`, the data that it was fitted on."""

    def __init__(self, record: EpisodicRecord, data: Data) -> None:
        self.record, self._data, config = record, data, record.trained.config
        is_slow = not record.trained.method.shares_encoder  # it adapts a whole network to each episode
        self._count = min(config.validation.episodes, 300) if is_slow else 300
        self._request = Request.of(config, {}, self._count if is_slow else 1000)

    @cached_property
    def evaluation(self) -> Evaluation:
        """The score beside the baselines, with the diagnosis."""
        result = held_out(self.record.tested, self._data, self._request)
        return diagnosed(result, self.record, self._data, None, self._request, retrain=False)

    @cached_property
    def splits(self) -> list[EvaluationSplit]:
        """Each fold's model, or the run's only one, with its held-out tasks."""
        splits = held_out_splits(self.record.tested, self._data)
        if self.record.trained.scenario.extrapolates:  # thinning would leave gaps in each history
            return splits
        return [self._in_ranks(replace(split, test=thin(split.test))) for split in splits]

    def _in_ranks(self, split: EvaluationSplit) -> EvaluationSplit:
        """Replace the scores of trials by their ranks within each task, as only those can be compared."""
        if split.trained.likelihood.is_comparable:
            return split
        assert isinstance(split.test, Pool) and isinstance(self._data, Collection)
        method = copy.deepcopy(split.trained.method)
        for learner in method.modules():
            if isinstance(learner, Copula):
                learner.profile = ()  # it is one of scores, and ranks have straight tails
        trained = replace(split.trained.with_likelihood(Number()), method=method, calibration=None)
        ranked = trained.scenario.for_training(split.test, self._data)
        return EvaluationSplit(trained, ranked.only(list(split.test.members)))

    def by_shots(self) -> dict[int, Evaluation]:
        """Evaluate at each number of shots that leaves the median held-out task a query."""
        pool = self.splits[0].test
        most = np.median([len(rows) for rows in pool.members.values()]) - 1 if isinstance(pool, Pool) else 20
        fewest = 0 if self.record.trained.likelihood.is_shared else 1
        shots = [n for n in (0, 1, 2, 5, 10, 20) if fewest <= n <= max(most, 1)]
        requests = {n: Request(self.shape(shots=n), self._count, baselines=False) for n in shots}
        with quietly():
            return {n: scored(self.splits, request, "") for n, request in requests.items()}

    def shares_below(self) -> dict[float, float]:
        """Return the share of held-out truths below each of some quantiles, or nothing without calibration.

        A truth that ties with a quantile, as counts do, counts with the part of its probability below it.
        """
        probabilities, below = np.array([0.01, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.99]), []
        for split in self.splits:
            if split.trained.calibration is None:
                return {}
            scorer, episodes = self._sample(split)
            answer, mask = _distribution(split.trained, scorer, episodes), episodes.query.mask
            truths = answer.likelihood.domain.nearest(answer.likelihood.decode(episodes.query.targets))
            ends = truths.nextafter(truths - 1), truths
            low, high = (answer.cdf(end)[mask].numpy()[:, None] for end in ends)
            below.append(((probabilities - low) / (high - low).clip(1e-12)).clip(0, 1))
        return dict(zip(probabilities.tolist(), np.concatenate(below).mean(0).tolist(), strict=True))

    @torch.no_grad()
    def hyperparameters(self) -> pd.DataFrame:
        """Tabulate the hyperparameters that the policy chooses for a sample of held-out episodes."""
        scorer, episodes = self._sample(self.splits[0])
        return summarised(scorer.method.hyperparameters(scorer.features(episodes).support), len(episodes))

    def thumbnails(self, name: str, count: int = 6) -> np.ndarray | None:
        """Return a few examples of this class side by side as pixels, or None if they are not images."""
        pool = self.splits[0].test
        if not (isinstance(pool, Pool) and name in pool.members):
            return None
        return pool.format.picture(pool.rows.features[pool.members[name][:count]])

    def curves(self, names: list[str]) -> list[Curve]:
        """Fit one episode of each named task. A synthetic family draws a new task for each name."""
        if not isinstance(self.splits[0].test, Pool):
            return [self._curve(self.splits[0], name, number) for number, name in enumerate(names, 1)]
        own_splits = {
            name: replace(split, test=split.test.only([name]))
            for split in self.splits
            if isinstance(split.test, Pool)
            for name in names
            if name in split.test.members
        }
        return [self._curve(own_splits[name], name, number) for number, name in enumerate(names)]

    def _curve(self, split: EvaluationSplit, name: str, number: int) -> Curve:
        scorer, trained = Scorer.of_run(split.trained, split.test), split.trained
        episode = scorer.episodes(self.shape(queries=200), 0, "curves")(np.array([number]))
        rows = episode.joined()  # the support is predicted too
        answer = _distribution(trained, scorer, replace(episode, query=rows))
        fit = torch.stack([answer.mean, *answer.interval()], 2)[rows.mask].numpy()
        inputs = scorer.among_used(episode).joined().inputs[rows.mask].numpy()
        inputs = split.test.rows.features[split.test.used[inputs]] if isinstance(split.test, Pool) else inputs
        truths = trained.likelihood.decode(rows.targets[rows.mask]).numpy()
        return Curve.of(name, trained, inputs, truths, fit, shots=int(episode.support.mask.sum()))

    def forecast(self, name: str, origin: float = np.inf) -> Curve:
        """Forecast a held-out series from its whole history, at the latest tested origin up to this one."""
        tried = []
        for split in self.splits:
            scenario = split.trained.scenario
            assert isinstance(split.test, Pool) and isinstance(scenario, Series)
            if name in split.test.members:
                last = np.asarray(split.test.rows.times)[split.test.members[name]].max()
                tried += [
                    (at, split, split.test.only([name]))
                    for at in scenario.origins
                    if at <= origin and at < last
                ]
        at, split, pool = max(tried, key=lambda each: each[0])
        scenario = split.trained.scenario.model_copy(update={"origin": at, "later": []})
        scorer = Scorer.of(split.trained.method, pool, scenario)
        episode = scorer.episodes(self._request.shape_for(split), 0, "curves")(np.arange(1))
        answer, rows = _distribution(split.trained, scorer, episode), pool.compact().rows
        times = torch.as_tensor(rows.times)
        fit = torch.stack([times[episode.query.inputs], answer.mean, *answer.interval()], 2)[
            episode.query.mask
        ]
        history = np.column_stack([times, answer.likelihood.decode(torch.as_tensor(rows.targets))])
        return Curve.of_forecast(name, split.trained, history, fit.numpy())

    def shape(self, **changes: Any) -> EpisodeConfig:
        """Return the shape of episode that the run was validated on, with these changes."""
        return self._request.shape.model_copy(update=changes)

    def _sample(self, split: EvaluationSplit) -> tuple[Scorer, Episodes]:
        """Return the split's scorer, and the first batch of the episodes that `evaluate` scores."""
        scorer = Scorer.of_run(split.trained, split.test)
        episodes = scorer.episodes(self._request.shape_for(split), 0, "test")
        return scorer, next(scorer.batches(episodes, self._count))


def _distribution(trained: Trained, scorer: Scorer, episodes: Episodes) -> NumberDistribution:
    """Return the calibrated predictions for the episodes' queries, whose targets must be numbers."""
    answer = scorer.calibrated(trained, episodes, scorer.prediction(scorer.features(episodes)))
    assert isinstance(answer, NumberDistribution)
    return answer
