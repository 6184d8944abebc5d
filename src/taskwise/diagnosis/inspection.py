"""What a report shows of a run, measured on its held-out tasks."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch

from taskwise.api.evaluating import Part, Request, held_out_parts, scored
from taskwise.api.run import Run
from taskwise.config import EpisodeConfig
from taskwise.data.images.format import ImageFormat
from taskwise.data.pool import Pool
from taskwise.data.tables.format import TableFormat
from taskwise.diagnosis.gap import diagnosed
from taskwise.episodes import Episodes
from taskwise.errors import quietly
from taskwise.evaluation import Evaluation
from taskwise.evaluation.episodes import Scorer, stream
from taskwise.inference.adapting import summarised
from taskwise.training.meta_training import thin


@dataclass(frozen=True)
class Curve:
    """One task's fit, along one input. The points are (x, y), and the fit is (x, prediction, half-width)."""

    name: str
    axis: str
    support: np.ndarray
    others: np.ndarray
    fit: np.ndarray
    is_function: bool


class Inspection:
    def __init__(self, run: Run) -> None:
        self.run, self.selected, self.request, self.path = run, run._selected, run._request, run._origin.path
        self.fingerprint = run._origin.fingerprint
        slow = not run.metalearner.learner.shares_encoder
        self._count = min(run.config.validation.episodes, 300) if slow else 300
        self._request = Request.of(run.config, {}, self._count if slow else 1000)

    @cached_property
    def evaluation(self) -> Evaluation:
        if self.selected.domains is not None:
            return self.run.evaluate()
        result = self.run.evaluate(episodes=self._request.episodes)
        return diagnosed(result, self.selected, self.run._training_data(), None, self._request, retrain=False)

    @cached_property
    def _parts(self) -> list[Part]:
        parts = held_out_parts(self.selected, self.run._training_data())
        return [replace(part, test=thin(part.test)) for part in parts]

    def by_shots(self) -> dict[int, Evaluation]:
        pool = self._parts[0].test
        most = np.median([len(rows) for rows in pool.members.values()]) - 1 if isinstance(pool, Pool) else 20
        fewest = 1 if self.run.metalearner.problem.outputs is None else 0
        shapes = {n: self._shape(shots=n) for n in (0, 1, 2, 5, 10, 20) if fewest <= n <= max(most, 1)}
        with quietly():
            return {
                n: scored(self._parts, Request(shape, self._count, baselines=False), "")
                for n, shape in shapes.items()
            }

    def coverage(self) -> pd.DataFrame | None:
        """The share of held-out truths inside intervals of each nominal level."""
        errors, levels = [], np.array([0.5, 0.6, 0.7, 0.8, 0.9, 0.95])
        for part in self._parts:
            if part.trained.calibration is None:
                return None
            scorer, episodes = self._sample(part)
            outputs, asked = scorer.predict(scorer.features(episodes))
            misses = (outputs[..., 0] - asked.targets)[
                asked.mask
            ].abs().cpu().numpy() * part.trained.preprocessing.targets.scale
            scale = part.trained.calibration.nearest(self._request.shape.shots, 1)
            errors.append(misses[:, None] <= [scale.error_at(level) for level in levels])
        return pd.DataFrame({"nominal": levels, "measured": np.concatenate(errors).mean(0)})

    @torch.no_grad()
    def choices(self) -> pd.DataFrame:
        """The policy's hyperparameters for a sample of held-out episodes."""
        scorer, episodes = self._sample(self._parts[0])
        return summarised(scorer.meta.policy(scorer.features(episodes).support), scorer.meta)

    def thumbnails(self, name: str, count: int = 6) -> np.ndarray | None:
        pool = self._parts[0].test
        if not (isinstance(pool, Pool) and isinstance(pool.format, ImageFormat) and name in pool.members):
            return None
        return np.concatenate(list(pool.rows[pool.members[name][:count]]), 1)

    def curves(self, names: list[str]) -> list[Curve]:
        """Those tasks' fits from a few shots; for a family, as many new tasks'."""
        if not isinstance(self._parts[0].test, Pool):
            return [self._curve(self._parts[0], name, number) for number, name in enumerate(names, 1)]
        homes = {
            name: replace(part, test=part.test.only([name]))
            for part in self._parts
            if isinstance(part.test, Pool)
            for name in names
            if name in part.test.members
        }
        return [self._curve(homes[name], name, number) for number, name in enumerate(names)]

    def _curve(self, part: Part, name: str, number: int) -> Curve:
        scorer, trained = Scorer.of(part.trained.meta, part.test), part.trained
        episode = stream(scorer.pool, self._shape(queries=200), 0, "curves")(np.array([number]))
        both, targets = episode.joined(), trained.preprocessing.targets
        outputs = (
            scorer.predict(scorer.features(Episodes(episode.support, both)))[0][0, both.mask[0], 0]
            .cpu()
            .numpy()
        )
        inputs = both.inputs[both.mask].numpy()
        inputs = (part.test.rows[part.test.used[inputs]] if isinstance(part.test, Pool) else inputs).reshape(
            len(outputs), -1
        )
        axis, x = _best_axis(trained.preprocessing.inputs, inputs, outputs)
        y, predicted = (
            values * targets.scale + targets.mean for values in (both.targets[both.mask].numpy(), outputs)
        )
        shots = int(episode.support.mask.sum())
        half = trained.calibration.nearest(shots, 1).error_at(0.9) if trained.calibration else 0.0
        points, fit = np.column_stack([x, y]), np.column_stack([x, predicted, np.full(len(x), half)])
        return Curve(
            name,
            axis,
            points[:shots],
            points[shots:],
            fit[np.argsort(x)],
            int((np.ptp(inputs, axis=0) > 0).sum()) <= 1,
        )

    def _shape(self, **changes: Any) -> EpisodeConfig:
        return self._request.shape.model_copy(update=changes)

    def _sample(self, part: Part) -> tuple[Scorer, Episodes]:
        scorer = Scorer.of(part.trained.meta, part.test)
        return scorer, next(scorer.batches(stream(scorer.pool, self._request.shape, 0, "test"), self._count))


def _best_axis(form: Any, inputs: np.ndarray, outputs: np.ndarray) -> tuple[str, np.ndarray]:
    """The input that the prediction follows most closely, in its own units; else the prediction's rank."""
    if isinstance(form, TableFormat):
        starts = np.cumsum([0, *(column.width for column in form.columns)])
        columns = zip(form.columns, starts, strict=False)
        axes = {c.name: inputs[:, start] * c.scale + c.mean for c, start in columns if c.type != "category"}
    else:
        axes = {"x" if inputs.shape[1] == 1 else f"x[{n}]": values for n, values in enumerate(inputs.T[:100])}
    axes = {name: values for name, values in axes.items() if len(np.unique(values)) > 2}
    if not axes or np.ptp(outputs) == 0:
        return "rows, in order of prediction", np.argsort(np.argsort(outputs)).astype(float)
    return max(axes.items(), key=lambda item: abs(np.corrcoef(item[1], outputs)[0, 1]))
