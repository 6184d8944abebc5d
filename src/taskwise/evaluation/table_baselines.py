"""The obvious ways to predict a table of tasks. Every setting is chosen on the training tasks."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Ridge
from torch import Tensor

from taskwise.config import EpisodeConfig
from taskwise.data.pool import Pool
from taskwise.episodes import Episodes
from taskwise.evaluation.baselines import support_mean
from taskwise.evaluation.episodes import scores, stream
from taskwise.evaluation.plain_logistic import PlainLogistic
from taskwise.evaluation.tally import Baseline
from taskwise.solvers.logistic import solve_logistic
from taskwise.solvers.ridge import solve_ridge

_FOLDS, _EPISODES, _MOST_ROWS = 3, 600, 100_000
_SHRINKAGE = (0.01, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 300.0)


class TableBaselines:
    """Pooled models, fitted to the training tasks. Without those, only the per-task baselines exist."""

    def __init__(self, train: Pool | None) -> None:
        self._pooled: dict[str, list[tuple[Any, Tensor]]] = {}
        self._trained: dict[int, Any] = {}
        self._train = None
        if train is not None and len(train.members) > 1:
            self._train = train = compact(train.thinned(max(50, _MOST_ROWS // len(train.members))))
            for name, models in _candidates(train.classes is not None).items():
                self._pooled[name] = [(model, _out_of_fold(model, train)) for model in models]

    def on(self, test: Pool, shape: EpisodeConfig) -> dict[str, Baseline]:
        """The baselines for this pool, tuned for episodes of this shape."""
        test, train = compact(test), self._train
        if train is None:
            return {"support mean": support_mean, "per-task model": _per_task(test, 3.0)}
        episodes = stream(train, shape, 0, "baselines")(np.arange(_EPISODES))

        def best(options: Sequence[Any], baseline: Callable[[Any], Baseline]) -> Any:
            query = episodes.query
            return min(options, key=lambda o: query.mean(scores(baseline(o)(episodes), query)["loss"]).mean())

        penalty = best((0.1, 1.0, 3.0, 10.0, 100.0), lambda penalty: _per_task(train, penalty))
        baselines = {"support mean": support_mean, "per-task model": _per_task(test, penalty)}
        for name, models in self._pooled.items():
            for label, shrinkages in ((name, (None,)), (f"{name} + offset", _SHRINKAGE)):
                options = [(model, held, shrinkage) for model, held in models for shrinkage in shrinkages]
                model, _, shrinkage = best(options, lambda option: _shifted(*option[1:]))
                if id(model) not in self._trained:
                    self._trained[id(model)] = _fit(model, train, train.used)
                baselines[label] = _shifted(_outputs(self._trained[id(model)], test, test.used), shrinkage)
        return baselines


def compact(pool: Pool) -> Pool:
    """The pool with only its used rows, each flattened."""
    return pool.with_rows(pool.rows[pool.used].reshape(len(pool.used), -1))


def _candidates(classes: bool) -> dict[str, list[Any]]:
    boosting = HistGradientBoostingClassifier if classes else HistGradientBoostingRegressor
    penalties = (1.0, 100.0, 3000.0)
    return {
        "pooled linear": [PlainLogistic(p) if classes else Ridge(p) for p in penalties],
        "pooled boosting": [
            boosting(max_iter=rounds, max_depth=depth, early_stopping=False, random_state=0)
            for rounds, depth in ((30, 3), (100, 3), (100, None))
        ],
    }


def _fit(model: Any, pool: Pool, rows: np.ndarray) -> Any:
    """None where the rows hold a single class, which scikit-learn refuses."""
    assert pool.targets is not None
    if pool.classes and np.ptp(pool.targets[rows]) == 0:
        return None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        return clone(model).fit(pool.rows[rows].astype(np.float64), pool.targets[rows])


def _outputs(model: Any, pool: Pool, rows: np.ndarray) -> Tensor:
    if pool.classes is None:
        return torch.from_numpy(model.predict(pool.rows[rows])).float()[:, None]
    probabilities = np.full((len(rows), pool.classes), 1e-6)
    if model is not None:
        probabilities[:, model.classes_] += model.predict_proba(pool.rows[rows])
    return torch.from_numpy(np.log(probabilities)).float()


def _out_of_fold(model: Any, pool: Pool) -> Tensor:
    """Each training task's predictions by a model that never saw it: these stand for new tasks."""
    members, outputs = list(pool.members.values()), torch.zeros(len(pool.rows), pool.classes or 1)
    for fold in range(min(_FOLDS, len(members))):
        held = np.concatenate(members[fold::_FOLDS])
        outputs[held] = _outputs(_fit(model, pool, np.setdiff1d(pool.used, held)), pool, held)
    return outputs


def correction(episodes: Episodes, features: Tensor, expected: Tensor, penalty: float) -> Tensor:
    """(B, d, outputs): the penalised linear model of what `expected` leaves of the support's targets."""
    support = episodes.support
    targets, weights = replace(support, inputs=features).dense_targets(), support.mask.float()
    penalties = torch.full((len(support),), penalty)
    if support.classes is None:
        return solve_ridge(features, targets - expected, weights, penalties)
    with torch.no_grad():
        return solve_logistic(features, targets, expected, weights, penalties, 1e-4)[0]


def _shifted(outputs: Tensor, shrinkage: float | None) -> Baseline:
    def predict(episodes: Episodes) -> Tensor:
        rows, asked = episodes.support.inputs, outputs[episodes.query.inputs]
        if shrinkage is None:
            return asked
        return asked + correction(episodes, torch.ones(*rows.shape, 1), outputs[rows], shrinkage)

    return predict


def _per_task(pool: Pool, penalty: float) -> Baseline:
    """Ridge or logistic regression on the support alone, around its mean."""
    inputs = torch.from_numpy(pool.rows)

    def predict(episodes: Episodes) -> Tensor:
        support, mean = episodes.support, support_mean(episodes)[:, :1]
        x, shares = inputs[support.inputs], support.mask / support.mask.sum(1, keepdim=True).clamp_min(1)
        centre = shares[:, None] @ x
        slopes = correction(episodes, x - centre, mean.expand(-1, x.shape[1], -1), penalty)
        return mean + (inputs[episodes.query.inputs] - centre) @ slopes

    return predict
