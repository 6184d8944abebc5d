"""Training on a fixed set of n tasks, and measuring the training and test errors.

The tasks are *frozen*: their episodes are drawn once and then revisited in each epoch, as in Chen's and Shu's
experiments. Runs are stacked (see `training.stack`) where their settings allow it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from pydantic import PositiveInt

from taskwise.config import Config, Settings, merge, validated
from taskwise.data.pool import FamilyPool
from taskwise.defaults.candidates import PARTS
from taskwise.episodes import FAMILIES, FamilySampler, Stream
from taskwise.evaluation.episodes import Scorer
from taskwise.fitting.preparing import Prepared
from taskwise.models.assembly import assemble
from taskwise.models.metalearner import MetaLearner
from taskwise.studies.base import Options, Piece, Rows
from taskwise.theory import measures
from taskwise.training import Episodic, Plan, train
from taskwise.training.stack import can_stack, stack, stack_key
from taskwise.training.workspace import Workspace

TEST_QUERIES = 15
CLIP = 25.0
"""Losses are clipped at this value when stability is measured. It is a sine's largest squared amplitude."""

_CURVE_TASKS = 200  # the most episodes that one point of a learning curve is measured on


class FrozenOptions(Options):
    """The options of every study on frozen tasks.

    Attributes:
        family: The synthetic task family.
        visits: A cap on the number of training episodes of a run, over all its epochs. None is no cap.
        test_tasks: The number of new tasks that the test error is measured on.
        checks: The number of points on each learning curve.
    """

    family: str = "sine"
    visits: PositiveInt | None = None
    test_tasks: PositiveInt = 600
    checks: PositiveInt = 5

    def budget(self) -> str:
        """Describe the number of seeds and any cap on training, for the study's protocol."""
        text = f"{self.seeds} seeds, and 95% intervals over them; {self.test_tasks} test tasks."
        if self.visits:
            text += f" Reduced budget: no run takes more than {self.visits:,} training episodes."
        return text


@dataclass(frozen=True)
class Spec:
    """The specification of one run.

    Attributes:
        labels: The columns that identify the run in the results.
        config: Its settings.
        twin: Whether to also train a *twin*: the same run without its first task. The difference between the
            two measures outer stability.
    """

    labels: dict[str, Any]
    config: Config
    twin: bool = False


def frozen_config(options: FrozenOptions, tasks: int, epochs: int, *layers: Settings) -> Config:
    """Return the settings of a run of `epochs` epochs over `tasks` frozen tasks, capped at `options.visits`.

    Later layers override earlier ones. The last is the user's, and a `training.steps` in it is used as it is.
    """
    settings = merge(PARTS, *layers, {"training.tasks": tasks})
    visits = min(tasks * epochs, options.visits or tasks * epochs)
    steps = layers[-1].get("training.steps", max(1, visits // settings.get("training.batch", 1)))
    return validated(Config, settings | {"training.steps": steps})


def frozen_pieces(
    specs: Sequence[Spec], prepared: Prepared, options: FrozenOptions, device: torch.device
) -> list[Piece]:
    """Group the runs into pieces of work. Runs that can be stacked go into the same piece."""
    groups: dict[object, list[Spec]] = {}
    for number, spec in enumerate(specs):
        stacks = isinstance(prepared.pools.train, FamilyPool) and can_stack(spec.config)
        groups.setdefault(stack_key(spec.config) if stacks else number, []).append(spec)
    pieces = []
    for group in groups.values():
        methods = ", ".join(dict.fromkeys(spec.labels["method"] for spec in group))
        config = group[0].config
        work = sum((1 + spec.twin) * (config.episodes.shots + 20) for spec in group) * config.training.batch
        folds = config.episodes.shots if config.strategy == "loo" else 1
        cost = config.training.steps * (1 + work / 1000 * folds)
        pieces.append(
            Piece(
                f"{len(group)} runs of {methods}", partial(_run_group, group, prepared, options, device), cost
            )
        )
    return pieces


class Batch:
    """One or more runs that train as a single job, and the measurement of their errors."""

    def __init__(self, configs: Sequence[Config], prepared: Prepared, device: torch.device) -> None:
        self.configs, self._pools = configs, prepared.pools
        form, targets = prepared.preprocessing.inputs, prepared.preprocessing.targets
        metas = [assemble(config, form.shape, targets.outputs).to(device) for config in configs]
        self.meta: MetaLearner = stack(metas) if len(metas) > 1 else metas[0]

    def job(self, without: np.ndarray | None = None, validation: Any = dict) -> Episodic:
        """Return the job that trains the runs. `without` and `validation` are as for `Episodic`."""
        source = self._source(self._pools.train, "train")
        return Episodic(self.meta, self.configs[0], self._pools.train, source, validation, without=without)

    def test(self, fewer: int = 0) -> tuple[Scorer, Stream]:
        """Return a scorer and the test episodes, whose supports have `fewer` shots than in training."""
        scorer = Scorer.of(self.meta, self._pools.val or self._pools.train, self._pools.scenario)
        return scorer, self._source(scorer.pool, "test", fewer)

    def errors(self, train_tasks: int, test_tasks: int) -> dict[str, np.ndarray]:
        """Return each run's `train_error` and `test_error` at its current weights.

        The training error is measured on up to `train_tasks` of the run's own training episodes, under its
        training strategy. The test error is measured on `test_tasks` new tasks.
        """
        tasks = np.array([min(config.training.tasks or train_tasks, train_tasks) for config in self.configs])
        scorer = Scorer.of(self.meta, self._pools.train, self._pools.scenario)
        source = self._source(scorer.pool, "train")
        losses = scorer.means(source, int(tasks.max()), self.configs[0].strategy)["loss"]
        trained_on = np.arange(tasks.max()) < tasks[:, None]
        return {
            "train_error": np.where(trained_on, losses, 0).sum(1) / tasks,
            "test_error": self.test_error(test_tasks),
        }

    def test_error(self, count: int, fewer: int = 0) -> np.ndarray:
        """Return each run's mean loss on `count` test episodes."""
        scorer, source = self.test(fewer)
        return scorer.means(source, count)["loss"].mean(1)

    def _source(self, pool: Any, purpose: str, fewer: int = 0) -> Stream:
        """Return the runs' stream of `train` or `test` episodes, each run with its own seed and sizes."""
        configs, training = self.configs, purpose == "train"
        shots = np.array([config.episodes.shots - fewer for config in configs])
        queries = np.array([config.episodes.queries if training else TEST_QUERIES for config in configs])
        shape = configs[0].episodes.model_copy(update={"shots": int(shots[0]), "queries": int(queries[0])})
        source = self._pools.scenario.episodes(pool, shape, 0, purpose)
        if isinstance(pool, FamilyPool):
            source = replace(source, sampler=FamilySampler(FAMILIES[pool.name], shots, queries))
        frozen = np.array([config.training.tasks for config in configs]) if training else None
        return replace(source, seed=np.array([config.seed for config in configs]), tasks=frozen)


def _run_group(
    specs: list[Spec], prepared: Prepared, options: FrozenOptions, device: torch.device, space: Workspace
) -> Rows:
    """Train the runs and their twins as one job, and return each run's errors, stability and curve."""
    twins = [number for number, spec in enumerate(specs) if spec.twin]
    batch = Batch([spec.config for spec in specs] + [specs[n].config for n in twins], prepared, device)
    config, count = specs[0].config, options.test_tasks
    without = np.repeat([-1, 0], [len(specs), len(twins)]) if twins else None
    job = batch.job(without, lambda: batch.errors(min(_CURVE_TASKS, count), min(_CURVE_TASKS, count)))
    steps, seconds = config.training.steps, config.training.checkpoint_seconds
    outcome = train(job, Plan(steps, options.checks, "last", space.checkpoint("stack"), seconds))
    measured = batch.errors(max(spec.config.training.tasks or 0 for spec in specs), count)
    measured["gap"] = measured["test_error"] - measured["train_error"]
    if config.strategy == "loo":
        measured["test_error_one_fewer"] = batch.test_error(count, fewer=1)
    if not batch.meta.problem.classification:
        measured["inner_stability"] = measures.inner_changes(*batch.test(), count, CLIP).mean(1)
    if twins:
        losses = measures.episode_losses(*batch.test(), count, CLIP)
        measured["outer_stability"] = np.full(len(losses), np.nan)
        measured["outer_stability"][twins] = np.abs(losses[twins] - losses[len(specs) :]).mean(1)
    rows: Rows = {"results": [], "curves": []}
    for run, spec in enumerate(specs):
        labels = spec.labels | {"seed": spec.config.seed}
        per_epoch = (spec.config.training.tasks or 1) / config.training.batch
        numbers = {
            name: float("nan") if outcome.diverged[run] else float(values[run])
            for name, values in measured.items()
        }
        rows["results"].append(labels | {"epochs": config.training.steps / per_epoch} | numbers)
        for check in outcome.history:
            errors = {name: check[name][run] for name in ("train_error", "test_error")}
            rows["curves"].append(labels | {"epoch": check["step"] / per_epoch} | errors)
    return rows
