"""The obvious ways to predict a table of tasks. Every setting is chosen on the training tasks."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Ridge
from torch import Tensor

from taskwise.data.pool import Pool
from taskwise.episodes import Episodes, Source
from taskwise.likelihoods.losses import scores
from taskwise.scenarios.baselines import Baseline
from taskwise.scenarios.baselines.simple import flat_inputs, support_mean
from taskwise.solvers.logistic import solve_logistic
from taskwise.solvers.plain_logistic import PlainLogistic
from taskwise.solvers.ridge import solve_ridge

_FOLDS, _EPISODES, _MOST_ROWS = 3, 600, 100_000
_SHRINKAGE = (0.01, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 300.0)


def table_baselines(test: Pool, train: Pool | None, tuning: Callable[[Pool], Source]) -> dict[str, Baseline]:
    """Return the baselines for the `test` tasks. Without `train`, there are only the per-task ones.

    Args:
        test: The tasks to be scored.
        train: The tasks to fit the pooled models to.
        tuning: From the training pool, the episodes on which to choose each baseline's settings.
    """
    test = _flat(test)
    if train is None or len(train.members) < 2:
        return {"support mean": support_mean, "per-task model": _per_task(test, 3.0)}
    train = _flat(train.thinned(max(50, _MOST_ROWS // len(train.members))))
    episodes = tuning(train)(np.arange(_EPISODES))

    def best(options: Sequence[Any], baseline: Callable[[Any], Baseline]) -> Any:
        query = episodes.query
        return min(options, key=lambda o: query.mean(scores(baseline(o)(episodes), query)["loss"]).mean())

    penalty = best((0.1, 1.0, 3.0, 10.0, 100.0), partial(_per_task, train))
    baselines = {"support mean": support_mean, "per-task model": _per_task(test, penalty)}
    on_test = cache(lambda model: _outputs(_fit(model, train, train.used), test, test.used))
    for name, models in _candidates(train.classes is not None).items():
        tried = [(model, _out_of_fold(model, train)) for model in models]
        for label, shrinkages in ((name, (None,)), (f"{name} + offset", _SHRINKAGE)):
            options = [(model, held, shrinkage) for model, held in tried for shrinkage in shrinkages]
            model, _, shrinkage = best(options, lambda option: _shifted(*option[1:]))
            baselines[label] = _shifted(on_test(model), shrinkage)
    return baselines


def _flat(pool: Pool) -> Pool:
    """Return the pool's used rows, each input as one row of numbers. Large images shrink to 8 x 8."""
    return pool.with_features(flat_inputs(pool, 8 if min(pool.format.shape[1:], default=0) > 8 else None))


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
    """Fit a copy of the model. The result is None if the rows hold one class, which scikit-learn refuses."""
    assert pool.rows.targets is not None
    if pool.classes and np.ptp(pool.rows.targets[rows]) == 0:
        return None
    weights = None if pool.rows.weights is None else pool.rows.weights[rows]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        return clone(model).fit(pool.rows.features[rows].astype(np.float64), pool.rows.targets[rows], weights)


def _outputs(model: Any, pool: Pool, rows: np.ndarray) -> Tensor:
    if pool.classes is None:
        return torch.from_numpy(model.predict(pool.rows.features[rows])).float()[:, None]
    probabilities = np.full((len(rows), pool.classes), 1e-6)
    if model is not None:
        probabilities[:, model.classes_] += model.predict_proba(pool.rows.features[rows])
    return torch.from_numpy(np.log(probabilities)).float()


def _out_of_fold(model: Any, pool: Pool) -> Tensor:
    """Predict each training task with a model that never saw it, so that it stands for a new task."""
    members, outputs = list(pool.members.values()), torch.zeros(len(pool.rows), pool.classes or 1)
    for fold in range(min(_FOLDS, len(members))):
        held = np.concatenate(members[fold::_FOLDS])
        outputs[held] = _outputs(_fit(model, pool, np.setdiff1d(pool.used, held)), pool, held)
    return outputs


def _correction(episodes: Episodes, features: Tensor, expected: Tensor, penalty: float) -> Tensor:
    """Fit (B, d, outputs) penalised slopes to what `expected` leaves unexplained of the support's targets."""
    support = episodes.support
    targets, weights = replace(support, inputs=features).dense_targets(), support.counts.float()
    penalties = torch.full((len(support),), penalty)
    if support.classes is None:
        return solve_ridge(features, targets - expected, weights, penalties)
    with torch.no_grad():
        return solve_logistic(features, targets, expected, weights, penalties, 1e-4)[0]


def _shifted(outputs: Tensor, shrinkage: float | None) -> Baseline:
    """A pooled model's `outputs` for each row, plus an offset for the task under this penalty, if any."""

    def predict(episodes: Episodes) -> Tensor:
        rows, asked = episodes.support.inputs, outputs[episodes.query.inputs]
        if shrinkage is None:
            return asked
        return asked + _correction(episodes, torch.ones(*rows.shape, 1), outputs[rows], shrinkage)

    return predict


def _per_task(pool: Pool, penalty: float) -> Baseline:
    """Ridge or logistic regression on the support alone, around its mean."""
    inputs = torch.from_numpy(pool.rows.features)

    def predict(episodes: Episodes) -> Tensor:
        support, mean = episodes.support, support_mean(episodes)[:, :1]
        x, shares = (
            inputs[support.inputs],
            support.counts / support.counts.sum(1, keepdim=True).clamp_min(1e-12),
        )
        centre = shares[:, None] @ x
        slopes = _correction(episodes, x - centre, mean.expand(-1, x.shape[1], -1), penalty)
        return mean + (inputs[episodes.query.inputs] - centre) @ slopes

    return predict
