"""`evaluate --diagnose`: the generalisation gap, the bounds, and the quantities in them (ingredients)."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from taskwise.config import EpisodeConfig
from taskwise.data.pool import AnyPool, Pool
from taskwise.data.reading import Data
from taskwise.episodes import Source
from taskwise.evaluation import Estimate, Evaluation, estimate
from taskwise.evaluation.episodes import Scorer, units_of
from taskwise.evaluation.result import shown
from taskwise.evaluation.scoring import Request
from taskwise.evaluation.splits import EvaluationSplit, held_out_splits, new_split
from taskwise.fitting.blending import leading
from taskwise.fitting.record import EpisodicRecord
from taskwise.models.assembly import OWN_MODULE, assemble
from taskwise.models.metalearner import MetaLearner
from taskwise.models.method import Strategy
from taskwise.scenarios import Scenario
from taskwise.theory import chen, measures, shu
from taskwise.theory.held_out import held_out_bound, held_out_class_bound
from taskwise.training import Plan, train
from taskwise.training.meta_training import Pools, episodic_job, thin
from taskwise.training.scaled import train_with_scale

_RETRAINING_SECONDS = 60  # by default, outer stability is measured only if training took less than this


def diagnosed(
    result: Evaluation,
    record: EpisodicRecord,
    data: Data,
    new: Data | None,
    request: Request,
    retrain: bool | None,
) -> Evaluation:
    """Return the result with its `diagnosis`, measured on the held-out part of `data`, or else on `new`.

    The held-out bound is for the whole model, over all folds. Everything else is measured on the first
    fold's model or, if that is a blend, on its leading member. `retrain` says whether to measure outer
    stability, which takes two more trainings. None does so if they are quick.
    """
    splits = held_out_splits(record.tested, data)
    if new is not None:
        splits = [replace(new_split([splits[0].trained], new, None), train=splits[0].train)]
    trained = splits[0].trained
    count = min(request.episodes, 300 if trained.method.shares_encoder else 50)
    meter = _Meter(replace(splits[0], trained=leading(trained)), record.tested[0].scenario, count)
    clip, inner = meter.clip * meter.loss_unit, meter.inner_stability()
    figures = meter.gap() | {"clip": clip} | meter.ingredients() | {"inner_stability": inner}
    if not trained.scenario.extrapolates:  # Hoeffding's inequality needs independent tasks
        figures |= _held_out_figures(splits, request, clip)
    if meter.can_rebuild and (record.outcome.seconds < _RETRAINING_SECONDS if retrain is None else retrain):
        figures["outer_stability"] = outer = meter.outer_stability()
        inner_term = {"sq": 0, "loo": 1, "traditional": 2}[meter.config.strategy] * inner
        figures["chen_bound"] = chen.support_query_gap(outer, meter.tasks, clip) + inner_term
    # A fold has weights of its own, so it may hold a single candidate even though the run is a blend.
    single = trained.config.candidate if record.trained.config.blend else None
    member = next(iter(trained.config.blend), single)
    return replace(result, diagnosis=figures | {"lines": _lines(figures, member)})


class _Meter:
    """Measures one model on `count` training and test episodes, of the shape that it was trained on.

    Attributes:
        tasks: The number of training tasks, which is n in the bounds.
        clip: The bound M on the loss, at which it is clipped: 4 × the mean squared target, or 3 ln(ways).
        loss_unit: The factor from a loss on encoded targets, such as `clip`, to one in the user's units.
        can_rebuild: Whether the settings can rebuild the untrained model, to compare with or to retrain.
    """

    def __init__(self, split: EvaluationSplit, scenario: Scenario, count: int) -> None:
        assert split.train is not None
        trained, config = split.trained, split.trained.config
        self.trained, self.config, self._count, self._scenario = trained, config, count, scenario
        self._train_pool, self._test_pool = split.train, thin(split.test)
        self.loss_unit = trained.likelihood.scale**2
        self.can_rebuild = isinstance(trained.method, MetaLearner) and config.encoder.name != OWN_MODULE
        frozen = config.training.tasks  # the number of episodes that training replayed, if it was fixed
        shape = config.episodes.model_copy(update={"queries": config.episodes.queries or 5})
        if isinstance(split.test, Pool) and split.test.rows.targets is None:
            ways = min(shape.ways, len(split.test.members))
            shape = shape.model_copy(update={"ways": ways, "fewest_ways": None})
        # To draw the frozen episodes again takes training's own shape, and every row of the pool.
        pool, train_shape = (split.train, config.episodes) if frozen else (thin(split.train), shape)
        self._train = Scorer.of_run(replace(trained, scenario=scenario), pool)
        self._test = Scorer.of_run(trained, self._test_pool)
        self._seen = scenario.training_episodes(self._train.pool, train_shape, config.seed, "train", frozen)
        self._unseen = self._test.episodes(shape, config.seed, "gap")
        first_batch = next(self._train.batches(self._seen, min(count, frozen or count)))
        self._sample = self._train.features(first_batch)
        support, drawn = self._sample.support, config.training.steps * config.training.batch
        self.tasks = max(2, frozen or (len(split.train.members) if isinstance(split.train, Pool) else drawn))
        if support.classes is None:
            self.clip = 4 * float(support.targets[support.mask].square().mean())
        else:
            self.clip = 3 * math.log(support.outputs)

    def gap(self) -> dict[str, Any]:
        """Measure the loss on held-out queries, minus the training strategy's loss on training episodes."""
        frozen = self.config.training.tasks
        scored = min(frozen or self._count, 4 * self._count)
        train = self._loss(self._train, self._seen, scored, self.config.strategy)
        test = self._loss(self._test, self._unseen, self._count, "sq")
        # If every frozen episode was scored, the training error is exact.
        gap, ci95 = test.mean - train.mean, math.hypot(0 if scored == frozen else train.ci95, test.ci95)
        return {"train_error": train.mean, "test_error": test.mean, "gap": gap, "gap_ci95": ci95}

    def _loss(self, scorer: Scorer, source: Source, count: int, strategy: Strategy) -> Estimate:
        losses = scorer.means(source, count, strategy)["loss"][0]
        return estimate(losses * self.loss_unit, units_of(source, count))

    @torch.no_grad()
    def ingredients(self) -> dict[str, Any]:
        """Measure those quantities of Shu's bound that the model has, and the bound if it has them all."""
        method, support = self.trained.method, self._sample.support
        layers = measures.layer_sizes(method, self._untrained()) if self.can_rebuild else {}
        figures: dict[str, Any] = {"distance_from_start": math.hypot(*layers["distances"])} if layers else {}
        if (heads := method.fit(support).head) is None:
            return figures
        sizes: dict[str, Any] = {
            "feature_norm": float(support.inputs.norm(dim=2).max()),
            "head_norm": float(heads.norm(dim=1).max()),
            "diversity": shu.diversity(heads.cpu().numpy()),
        }
        figures |= sizes
        figures["gaussian_complexity"] = measures.gaussian_complexity(support[:50], sizes["head_norm"])
        if layers and (radius := _radius(self._train_pool)) is not None:
            encoder = measures.layer_sizes(method.encoder, self._untrained().encoder)
            parts = shu.Ingredients(
                tasks=self.tasks,
                shots=support.mask.shape[1],
                queries=max(1, self._sample.query.mask.shape[1]),
                ways=support.outputs,
                radius=radius,
                features=method.problem.features,
                **encoder | sizes,
            )
            if support.classes is None:  # a squared error of at most M is 2√M-Lipschitz
                bound = shu.regression_transfer(parts, shu.Loss(2 * self.clip**0.5, self.clip))
            else:
                bound = shu.classification_transfer(parts, shu.Loss(shu.CROSS_ENTROPY_LIPSCHITZ, self.clip))
            figures["shu_bound"] = bound * self.loss_unit
            figures["layers"] = {name: encoder[name] for name in ("norms", "distances")}
        return figures

    def inner_stability(self) -> float:
        """Measure the largest change in a query's clipped loss when one support example is left out."""
        changes = measures.inner_changes(self._test, self._unseen, self._count, self.clip)
        return float(changes.max()) * self.loss_unit

    def outer_stability(self) -> float:
        """Measure the largest change in a test episode's clipped loss when training lacks one task.

        The model is trained twice, with and without it. What is left out is the pool's last task or class
        or, if episodes are frozen or synthetic, the first episode.
        """
        config, pool, losses = self.config, self._train_pool, []
        by_episode = bool(config.training.tasks) or not isinstance(pool, Pool)
        fewer = pool.only(list(pool.members)[:-1]) if isinstance(pool, Pool) and not by_episode else pool
        for tasks, without in ((pool, None), (fewer, 0 if by_episode else None)):
            scorer = Scorer.of(self._retrained(tasks, without), self._test_pool, self._test.scenario)
            losses.append(measures.episode_losses(scorer, self._unseen, self._count, self.clip))
        return float(np.abs(losses[0] - losses[1]).max()) * self.loss_unit

    def _retrained(self, tasks: AnyPool, without: int | None = None) -> MetaLearner:
        """Train the model again on these tasks. `without` is the number of an episode to leave out."""
        method, config = self._untrained().to(self.trained.method.device), self.config
        plan = Plan(config.training.steps, 1, "last", label="Retraining")
        train_with_scale(
            method,
            config,
            Pools(self._scenario, tasks, None, self.trained.likelihood),
            lambda pools: train(episodic_job(method, config, pools, without=without), plan),
        )
        return method

    def _untrained(self) -> MetaLearner:
        return assemble(self.config, self.trained.format.shape, self.trained.likelihood.outputs)


def _radius(pool: AnyPool) -> float | None:
    """Return the largest norm among about 1,000 inputs, or None for token ids. Synthetic x is in [−5, 5]."""
    if not isinstance(pool, Pool):
        return 5.0
    rows = torch.from_numpy(pool.used[:: len(pool.used) // 1000 + 1])
    inputs = pool.load(rows, torch.device("cpu"))
    return float(inputs.flatten(1).norm(dim=1).max()) if inputs.is_floating_point() else None


def _held_out_figures(splits: list[EvaluationSplit], request: Request, clip: float) -> dict[str, Any]:
    """Bound each fold's model from its own held-out tasks, with δ = 0.05 / folds, and average the bounds."""
    is_classification = splits[0].trained.method.problem.classification
    count, delta = math.ceil(request.episodes / len(splits)), 0.05 / len(splits)
    bounds, counts = zip(*(_bound(split, request.shape, count, clip, delta) for split in splits), strict=True)
    loss = "error rate" if is_classification else f"squared error, clipped at {clip:.3g},"
    return {"held_out_bound": float(np.mean(bounds)), "held_out_count": sum(counts), "held_out_loss": loss}


def _bound(
    split: EvaluationSplit, shape: EpisodeConfig, count: int, clip: float, delta: float
) -> tuple[float, int]:
    """Return one model's held-out bound from `count` episodes, and how many tasks or classes they hold."""
    scorer, loss_unit = Scorer.of_run(split.trained, thin(split.test)), split.trained.likelihood.scale**2
    source = scorer.episodes(shape, 0, "bound")
    units = units_of(source, count)
    distinct = count if units is None else len(np.unique(units[units >= 0]))
    if split.trained.method.problem.classification:
        losses, clip = 1 - scorer.means(source, count)["accuracy"][0], 1.0
    else:
        losses = measures.episode_losses(scorer, source, count, clip / loss_unit)[0] * loss_unit
    if units is not None and units.shape[1] > 1:
        return held_out_class_bound(losses, distinct, units.shape[1], delta), distinct
    return held_out_bound(losses, clip, None if units is None else units[:, 0], delta), distinct


def _lines(figures: dict[str, Any], member: str | None) -> list[str]:
    """Format the figures. `member` names the one member of a blend that was measured, if there is a blend."""

    def paper_bound(title: str, key: str) -> str:
        vacuous = f", which is vacuous: the loss is clipped at {figures['clip']:.3g}"
        return f"{title}{whose}: {figures[key]:.3g}{'' if figures[key] < figures['clip'] else vacuous}."

    whose = f" (only of the blend's member {member!r})" if member else ""
    names = ("feature_norm", "head_norm", "distance_from_start", "diversity", "gaussian_complexity")
    ingredients = [f"{name.replace('_', ' ')} {figures[name]:.3g}" for name in names if name in figures]
    outer = f", outer {figures['outer_stability']:.3g}" if "outer_stability" in figures else ""
    return [
        f"Generalisation gap in loss{whose}: {shown('', figures['gap'], figures['gap_ci95'])} "
        f"(test {figures['test_error']:.4g} minus training {figures['train_error']:.4g}).",
        f"With 95% confidence the expected {figures['held_out_loss']} on a new task is at most "
        f"{figures['held_out_bound']:.3g}, from {figures['held_out_count']:,} held-out tasks or classes."
        if "held_out_bound" in figures
        else "A forecast has no held-out bound, because its tasks' errors at one origin are correlated.",
        f"Ingredients{whose}: {', '.join(ingredients) or 'none'}.",
        f"Stability{whose}, estimated from below: inner {figures['inner_stability']:.3g}{outer}.",
        paper_bound("Chen's bound on the gap, at those estimates", "chen_bound")
        if "chen_bound" in figures
        else "Chen's bound needs outer stability, and so two more trainings: evaluate --diagnose --retrain.",
        paper_bound("Shu's bound on the excess risk", "shu_bound")
        if "shu_bound" in figures
        else "Shu's bound needs a linear head on a built-in encoder, which this run lacks.",
    ]
