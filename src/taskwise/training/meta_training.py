"""One metalearner, from its initial weights to its selected ones."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from taskwise.config import Config
from taskwise.data.pool import AnyPool, Pool
from taskwise.encoders.catalogue import GROWN
from taskwise.encoders.embedding import Embedding, is_frozen
from taskwise.encoders.grown import FOLDS, Grown, TrainingRows
from taskwise.errors import TaskwiseError
from taskwise.evaluation.episodes import Scorer, units_of
from taskwise.evaluation.features import through_frozen
from taskwise.learners import Process
from taskwise.likelihoods import Likelihood, Number
from taskwise.models.metalearner import MetaLearner
from taskwise.scenarios import Scenario
from taskwise.training.episodic import Episodic
from taskwise.training.loop import Outcome, Plan, train
from taskwise.training.ranks import ALONE, Ranks
from taskwise.training.selection import PARTS, independent_parts
from taskwise.training.timing import Allowance
from taskwise.training.workspace import Workspace

_VALIDATED = 100  # examples of each class that a check encodes


@dataclass(frozen=True)
class Pools:
    """The encoded examples to train on, those to validate on if there are any, and how to draw from them."""

    scenario: Scenario
    train: AnyPool
    val: AnyPool | None = None
    likelihood: Likelihood = field(default_factory=Number)


@dataclass(frozen=True)
class Slot:
    """One training's share of a `fit`.

    Attributes:
        space: Where checkpoints are kept.
        name: The name of its checkpoint. The training that is called `run` streams its metrics.
        allowance: Its share of the time, if `fit` is timed.
    """

    space: Workspace
    name: str = "run"
    allowance: Allowance | None = None


def episodic_job(
    meta: MetaLearner, config: Config, pools: Pools, ranks: Ranks = ALONE, without: int | None = None
) -> Episodic:
    """Make a job that trains `meta` in place. Frozen layers run once, unless inputs are augmented."""
    learning, pool = _past_the_frozen(meta, config, pools)
    source = pools.scenario.training_episodes(pool, config.episodes, config.seed, tasks=config.training.tasks)
    left_out = None if without is None else np.array([without])
    return Episodic(learning, config, pool, source, _validation(meta, config, pools), ranks, left_out)


def meta_train(meta: MetaLearner, config: Config, pools: Pools, slot: Slot) -> Outcome:
    """Train `meta` in place, or go on from its checkpoint."""
    space, training = slot.space, config.training
    job = episodic_job(meta, config, pools, space.ranks)
    plan = Plan(
        0 if is_frozen(job.model) else training.steps,
        config.validation.checks,
        config.validation.select,
        space.checkpoint(slot.name),
        training.checkpoint_seconds,
        watch=space.watcher(training.tensorboard) if slot.name == "run" else None,
        allowance=slot.allowance,
    )
    outcome = train(job, plan)
    meta.eval()
    return outcome


def _past_the_frozen(meta: MetaLearner, config: Config, pools: Pools) -> tuple[MetaLearner, AnyPool]:
    """Return the part of the metalearner that training moves, and the training pool as that part sees it."""
    if config.encoder.name in GROWN:
        return _past_the_grown(meta, config, pools)
    pool = pools.train
    parts = meta.encoder.split() if isinstance(meta.encoder, Embedding) else None
    if parts is None or config.training.augment or not isinstance(pool, Pool) or not parts[0].state_dict():
        return meta, pool
    return meta.with_encoder(parts[1]), through_frozen(
        pool, parts[0], meta.device, config.training.mixed_precision
    )


def _past_the_grown(meta: MetaLearner, config: Config, pools: Pools) -> tuple[MetaLearner, AnyPool]:
    encoder, pool, scenario = meta.encoder, pools.train, pools.scenario
    has_tasks = isinstance(pool, Pool) and pool.rows.targets is not None
    if not (has_tasks and isinstance(encoder, Embedding) and isinstance(encoder.network, Grown)):
        raise TaskwiseError(
            f"The {config.encoder.name} encoder needs a table of tasks, and a learner other than maml."
        )
    assert isinstance(pool, Pool)
    rows = (pool := pool.compact()).rows
    assert rows.targets is not None and rows.tasks is not None
    folds, clock = scenario.inner_folds(rows, FOLDS), scenario.clock_feature(pool)
    grown = encoder.network.grow(
        TrainingRows(rows.features, rows.targets, rows.tasks, folds, clock, pools.likelihood, rows.weights)
    )
    if isinstance(meta.learner, Process) and "baseline" in meta.learner.hyperparameters:
        prediction, targets = grown.shape[1] - 1, torch.from_numpy(rows.targets)
        baseline = meta.learner.baseline_on(prediction, meta.problem.features, targets)
        meta.policy.get_buffer(_baseline_name(meta)).copy_(baseline)
    rest = Embedding(encoder.network.rest, unit_length=encoder.unit_length, neck=encoder.neck)
    return meta.with_encoder(rest), pool.with_features(grown)


def _baseline_name(meta: MetaLearner) -> str:
    """A conditional policy keeps the shared hyperparameters in a part of its own."""
    return next(name for name, _ in meta.policy.named_buffers() if name.endswith("psi/baseline"))


def _validation(meta: MetaLearner, config: Config, pools: Pools) -> Callable[[], dict[str, Any]]:
    if pools.val is None:
        return dict
    thinned = thin(pools.val)

    def validate() -> dict[str, Any]:
        scorer = Scorer.of(meta, thinned, pools.scenario, config.training.mixed_precision)
        source = scorer.episodes(config.validation, config.seed, "validation")
        (errors,) = scorer.errors(source, config.validation.episodes)
        parts = independent_parts(errors, units_of(source, len(errors)))
        return {"validation_error": errors.mean(), PARTS: parts}

    return validate


def thin(pool: AnyPool) -> AnyPool:
    """Return the pool with no more examples of each class than a check needs. Tasks keep all their rows."""
    return pool.thinned(_VALIDATED) if isinstance(pool, Pool) and pool.rows.targets is None else pool
