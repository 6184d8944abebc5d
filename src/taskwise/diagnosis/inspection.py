"""What a report shows of a run, measured on its held-out tasks."""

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
from taskwise.data.targets import Targets
from taskwise.diagnosis.curves import Curve
from taskwise.diagnosis.gap import diagnosed
from taskwise.episodes import Episodes
from taskwise.errors import quietly
from taskwise.evaluation import Evaluation
from taskwise.evaluation.episodes import Scorer, stream
from taskwise.evaluation.exams import Exam, Request, held_out, held_out_exams, scored
from taskwise.fitting.record import EpisodicRecord
from taskwise.fitting.trials import ranked
from taskwise.inference.notes import summarised
from taskwise.models.trained import Trained
from taskwise.training.meta_training import thin
from taskwise.uncertainty.regions import Intervals, region


class Inspection:
    """Measures a run on its held-out part of `data`, the data that it was fitted on."""

    def __init__(self, record: EpisodicRecord, data: Data) -> None:
        self.record, self._data, config = record, data, record.trained.config
        slow = not record.trained.meta.learner.shares_encoder
        self._count = min(config.validation.episodes, 300) if slow else 300
        self._request = Request.of(config, {}, self._count if slow else 1000)

    @cached_property
    def evaluation(self) -> Evaluation:
        """The score beside the baselines, with the diagnosis."""
        result = held_out(self.record.tested, self._data, self._request)
        return diagnosed(result, self.record, self._data, None, self._request, retrain=False)

    @cached_property
    def exams(self) -> list[Exam]:
        """Each tested model with its held-out tasks."""
        exams = held_out_exams(self.record.tested, self._data)
        return [self._in_ranks(replace(exam, test=thin(exam.test))) for exam in exams]

    def _in_ranks(self, exam: Exam) -> Exam:
        """The scores of trials cannot be compared across tasks, but their ranks can."""
        if exam.trained.targets.goal is None:
            return exam
        assert isinstance(exam.test, Pool) and isinstance(self._data, Collection)
        trained = replace(exam.trained.with_targets(Targets()), calibration=None)
        return Exam(trained, ranked(exam.test, self._data))

    def by_shots(self) -> dict[int, Evaluation]:
        """The score at each number of shots that the held-out tasks can fill."""
        pool = self.exams[0].test
        most = np.median([len(rows) for rows in pool.members.values()]) - 1 if isinstance(pool, Pool) else 20
        fewest = 1 if self.record.trained.meta.problem.outputs is None else 0
        shapes = {n: self.shape(shots=n) for n in (0, 1, 2, 5, 10, 20) if fewest <= n <= max(most, 1)}
        with quietly():
            return {
                n: scored(self.exams, Request(shape, self._count, baselines=False), "")
                for n, shape in shapes.items()
            }

    def coverage(self) -> pd.DataFrame | None:
        """The share of held-out truths inside intervals of each nominal level."""
        covered, levels = [], [0.5, 0.6, 0.7, 0.8, 0.9, 0.95]
        for exam in self.exams:
            if exam.trained.calibration is None:
                return None
            scorer, episodes = self._sample(exam)
            truths = exam.trained.targets.decode(episodes.query.targets)
            each = _intervals(exam.trained, scorer, episodes, levels)
            inside = torch.stack([(bounds.lower <= truths) & (truths <= bounds.upper) for bounds in each], 2)
            covered.append(inside[episodes.query.mask].numpy())
        return pd.DataFrame({"nominal": levels, "measured": np.concatenate(covered).mean(0)})

    @torch.no_grad()
    def choices(self) -> pd.DataFrame:
        """The policy's hyperparameters for a sample of held-out episodes."""
        scorer, episodes = self._sample(self.exams[0])
        return summarised(scorer.meta.policy(scorer.features(episodes).support), scorer.meta)

    def thumbnails(self, name: str, count: int = 6) -> np.ndarray | None:
        """A few examples of this class side by side, if they are something to look at."""
        pool = self.exams[0].test
        if not (isinstance(pool, Pool) and name in pool.members):
            return None
        return pool.format.picture(pool.rows[pool.members[name][:count]])

    def curves(self, names: list[str]) -> list[Curve]:
        """Those tasks' fits from a few shots; for a family, as many new tasks'."""
        if not isinstance(self.exams[0].test, Pool):
            return [self._curve(self.exams[0], name, number) for number, name in enumerate(names, 1)]
        homes = {
            name: replace(exam, test=exam.test.only([name]))
            for exam in self.exams
            if isinstance(exam.test, Pool)
            for name in names
            if name in exam.test.members
        }
        return [self._curve(homes[name], name, number) for number, name in enumerate(names)]

    def _curve(self, exam: Exam, name: str, number: int) -> Curve:
        scorer, trained = Scorer.of_run(exam.trained, exam.test), exam.trained
        episode = stream(scorer.pool, self.shape(queries=200), 0, "curves")(np.array([number]))
        both = episode.joined()
        (bounds,) = _intervals(trained, scorer, replace(episode, query=both), [0.9])
        fit = torch.stack([bounds.expected, bounds.lower, bounds.upper], 2)[both.mask].numpy()
        inputs = scorer.among_used(episode).joined().inputs[both.mask].numpy()
        inputs = exam.test.rows[exam.test.used[inputs]] if isinstance(exam.test, Pool) else inputs
        truths = trained.targets.decode(both.targets[both.mask]).numpy()
        return Curve.of(name, trained, inputs, truths, fit, shots=int(episode.support.mask.sum()))

    def shape(self, **changes: Any) -> EpisodeConfig:
        """The shape of episode that the run was validated on, with these changes."""
        return self._request.shape.model_copy(update=changes)

    def _sample(self, exam: Exam) -> tuple[Scorer, Episodes]:
        scorer = Scorer.of_run(exam.trained, exam.test)
        return scorer, next(scorer.batches(stream(scorer.pool, self._request.shape, 0, "test"), self._count))


def _intervals(trained: Trained, scorer: Scorer, episodes: Episodes, levels: list[float]) -> list[Intervals]:
    """The queries' intervals at each level."""
    prediction, shots = scorer.distribution(scorer.features(episodes)).cpu(), episodes.support.mask.sum(1)
    limits, ahead = (trained.limits(shots, level)[:, None] for level in levels), scorer.steps_ahead(episodes)
    regions = [region(prediction, each, trained.targets, ahead) for each in limits]
    return [bounds for bounds in regions if isinstance(bounds, Intervals)]
