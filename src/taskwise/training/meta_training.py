"""One metalearner, from its initial weights to its selected ones."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from taskwise.config import Config
from taskwise.data.base import Format
from taskwise.data.pool import AnyPool, Pool
from taskwise.encoders.catalogue import GROWN
from taskwise.encoders.embedding import Embedding, is_frozen
from taskwise.encoders.grown import FOLDS, Grown, TrainingRows
from taskwise.errors import TaskwiseError
from taskwise.evaluation.episodes import Scorer, stream
from taskwise.evaluation.features import through_frozen
from taskwise.models.metalearner import MetaLearner
from taskwise.training.episodic import Episodic
from taskwise.training.loop import Outcome, Plan, train
from taskwise.training.ranks import ALONE, Ranks
from taskwise.training.timing import Allowance
from taskwise.training.workspace import Workspace

_VALIDATED = 100  # examples of each class that a check encodes


@dataclass(frozen=True)
class Pools:
    """The encoded examples to train on, and those to validate on if there are any."""

    train: AnyPool
    val: AnyPool | None = None


def episodic_job(
    meta: MetaLearner, config: Config, pools: Pools, ranks: Ranks = ALONE, without: int | None = None
) -> Episodic:
    """A job that trains `meta` in place. What is frozen is computed once, unless inputs are augmented."""
    learning, pool = _past_the_frozen(meta, config, pools.train)
    source = stream(pool, config.episodes, config.seed, "train", config.training.tasks)
    left_out = None if without is None else np.array([without])
    return Episodic(learning, config, pool, source, _validation(meta, config, pools.val), ranks, left_out)


def meta_train(
    meta: MetaLearner,
    config: Config,
    pools: Pools,
    space: Workspace,
    name: str = "run",
    allowance: Allowance | None = None,
) -> Outcome:
    """The run called `run` streams its metrics; others are folds and candidates."""
    job, training = episodic_job(meta, config, pools, space.ranks), config.training
    plan = Plan(
        0 if is_frozen(job.model) else training.steps,
        config.validation.checks,
        config.validation.select,
        space.checkpoint(name),
        training.checkpoint_seconds,
        watch=space.watcher(training.tensorboard) if name == "run" else None,
        allowance=allowance,
    )
    outcome = train(job, plan)
    meta.eval()
    return outcome


def _past_the_frozen(meta: MetaLearner, config: Config, pool: AnyPool) -> tuple[MetaLearner, AnyPool]:
    """The part of the metalearner that training moves, and the pool as that part sees it."""
    if config.encoder.name in GROWN:
        return _past_the_grown(meta, config, pool)
    parts = meta.encoder.split() if isinstance(meta.encoder, Embedding) else None
    if parts is None or config.training.augment or not isinstance(pool, Pool) or not parts[0].state_dict():
        return meta, pool
    return meta.with_encoder(parts[1]), through_frozen(
        pool, parts[0], meta.device, config.training.mixed_precision
    )


def _past_the_grown(meta: MetaLearner, config: Config, pool: AnyPool) -> tuple[MetaLearner, AnyPool]:
    encoder, has_tasks = meta.encoder, isinstance(pool, Pool) and pool.targets is not None
    if not (has_tasks and isinstance(encoder, Embedding) and isinstance(encoder.network, Grown)):
        raise TaskwiseError(
            f"The {config.encoder.name} encoder needs a table of tasks, and a learner other than maml."
        )
    assert isinstance(pool, Pool)
    forecast, order = bool(config.data.forecast), config.data.order
    clock = _clock(pool.format, order) if forecast and order else None
    pool = pool.with_rows(pool.rows[pool.used])
    rest = Embedding(encoder.network.rest, unit_length=encoder.unit_length, neck=encoder.neck)
    grown = encoder.network.grow(_training_rows(pool, forecast, clock))
    return meta.with_encoder(rest), pool.with_rows(grown)


def _clock(format: Format, order: str) -> int | None:
    """Which feature holds the order column, if any does. It is the one that moves that column's values."""
    values = format.values_of(order, torch.eye(format.shape[0]))
    return None if values is None else int(values.argmax())


def _training_rows(pool: Pool, forecast: bool, clock: int | None) -> TrainingRows:
    """A fold holds whole tasks, as new data is of new tasks. In a forecast it holds a stretch of time."""
    assert pool.targets is not None
    tasks = np.zeros(len(pool.rows), int)
    for number, rows in enumerate(pool.members.values()):
        tasks[rows] = number
    if not forecast or pool.times is None:
        return TrainingRows(pool.rows, pool.targets, tasks, tasks % FOLDS)
    times, ranks = np.unique_inverse(pool.times)
    return TrainingRows(pool.rows, pool.targets, tasks, ranks * min(FOLDS, len(times)) // len(times), clock)


def _validation(meta: MetaLearner, config: Config, pool: AnyPool | None) -> Callable[[], dict[str, Any]]:
    if pool is None:
        return dict
    thinned = thin(pool)

    def validate() -> dict[str, Any]:
        scorer = Scorer.of(meta, thinned, config.training.mixed_precision)
        source = stream(scorer.pool, config.validation, config.seed, "validation")
        return {"validation_error": scorer.error(source, config.validation.episodes)}

    return validate


def thin(pool: AnyPool) -> AnyPool:
    """The pool with no more examples of each class than a check needs."""
    return pool.thinned(_VALIDATED) if isinstance(pool, Pool) and pool.targets is None else pool
