"""Training a metalearner that has a `TaskScale`, and measuring that scale on the training tasks."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch

from taskwise.config import Config
from taskwise.data.pool import Pool
from taskwise.errors import TaskwiseError
from taskwise.evaluation.features import embedded
from taskwise.likelihoods import Number
from taskwise.likelihoods.amount import NOUNS
from taskwise.likelihoods.log_scale import LogScale
from taskwise.models.metalearner import MetaLearner
from taskwise.models.task_scale import TaskScale
from taskwise.scenarios.own_clock import OwnClock
from taskwise.training.loop import Outcome
from taskwise.training.meta_training import Pools

_MOST_TASKS, _MOST_ROWS = 500, 200  # the scale is measured on so many tasks, and so many rows of each
_BELOW_CEILING = 0.99  # the share of the training rows


def task_scale(meta: MetaLearner, config: Config) -> TaskScale | None:
    """Build the scale that the settings ask for, if any. It has yet to be measured or loaded."""
    adapting, amounts = config.adapting, config.data.target_kind in NOUNS
    if adapting.rescale and meta.problem.classification:
        raise TaskwiseError("adapting.rescale is for numbers, and this target holds classes. Leave it out.")
    is_plain_process = meta.has_spread and not config.learner.options.get("skewed")
    if adapting.logarithm and not (adapting.rescale and amounts and is_plain_process):
        raise TaskwiseError(
            "adapting.logarithm needs adapting.rescale, --learner gp with learner.skewed=false, and a "
            "data.target_kind of positive or count. Set those, or leave it out."
        )
    return TaskScale(amounts, LogScale() if adapting.logarithm else None) if adapting.rescale else None


def train_with_scale(
    meta: MetaLearner, config: Config, pools: Pools, train: Callable[[Pools], Outcome]
) -> Outcome:
    """Have `train` fit `meta`, on logarithms if the settings say so. Then measure and attach its scale."""
    if (scale := task_scale(meta, config)) is None:
        return train(pools)
    pool, val = pools.train, pools.val
    if not isinstance(pool, Pool) or pool.rows.targets is None:
        raise TaskwiseError("adapting.rescale needs data with a task column. Leave it out.")
    if scale.log is not None:
        scale.log.measure(pool.rows.targets[pool.used])
        pool, val = _logged(pool, scale.log), _logged(val, scale.log) if isinstance(val, Pool) else None
        pools = replace(pools, train=pool, val=val, likelihood=Number())
    outcome = train(pools)

    names = list(pool.members)
    some = pool.only(names[:: len(names) // _MOST_TASKS + 1]).thinned(_MOST_ROWS)
    some = embedded(some, meta.encoder, meta.device)
    rows, members = some.rows, list(some.members.values())
    if rows.times is not None:
        members = [task[np.argsort(rows.times[task], kind="stable")] for task in members]
    features, targets = torch.from_numpy(rows.features), torch.from_numpy(rows.targets)
    scale.to(meta.device).measure(meta.prior, features, targets, members)
    if isinstance(pools.scenario, OwnClock):  # first rows may be a false start, and no sign of a task's size
        scale.allow_for_few(len(members))
    if config.data.target_kind in NOUNS and meta.has_spread and not pools.scenario.extrapolates:
        assert pool.rows.targets is not None
        scale.ceiling.fill_(float(np.quantile(pool.rows.targets[pool.used], _BELOW_CEILING)))
    meta.scale = scale
    return outcome


def _logged(pool: Pool, log: LogScale) -> Pool:
    return replace(pool, rows=replace(pool.rows, targets=log(torch.from_numpy(pool.rows.targets)).numpy()))
