"""`evaluate --diagnose`: the generalisation gap, the bounds, and what they are made of."""

import math
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import torch

from taskwise.config import EpisodeConfig
from taskwise.data.pool import AnyPool, Pool
from taskwise.data.reading import Data
from taskwise.episodes import Source
from taskwise.evaluation import Estimate, Evaluation, estimate
from taskwise.evaluation.episodes import Scorer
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

_RETRAINING_SECONDS = 60


def diagnosed(
    result: Evaluation,
    record: EpisodicRecord,
    data: Data,
    new: Data | None,
    request: Request,
    retrain: bool | None,
) -> Evaluation:
    """The result with its `diagnosis`, on the held-out part of `data` or else on `new`.

    After cross-validation, the gap and the ingredients are those of the first fold's model; of a blend,
    they are those of its leading member.
    `retrain` None measures outer stability only where that is quick.
    """
    splits = held_out_splits(record.tested, data)
    if new is not None:
        splits = [replace(new_split([splits[0].trained], new, None), train=splits[0].train)]
    probe = _Probe(
        replace(splits[0], trained=leading(splits[0].trained)),
        record.tested[0].scenario,
        min(request.episodes, 300 if splits[0].trained.method.shares_encoder else 50),
    )
    figures: dict[str, Any] = probe.gap() | {"clip": probe.bound * probe.square}
    figures |= _held_out(splits, request, figures["clip"]) | probe.ingredients()
    inner = probe.inner_changes() * probe.square
    figures["inner_stability"] = float(inner.max())
    if probe.can_rebuild and (record.outcome.seconds < _RETRAINING_SECONDS if retrain is None else retrain):
        figures["outer_stability"] = outer = float(probe.outer_changes().max()) * probe.square
        share = {"sq": 0, "loo": 1, "traditional": 2}[probe.config.strategy] * figures["inner_stability"]
        figures["chen_bound"] = chen.support_query_gap(outer, probe.tasks, figures["clip"]) + share
    return replace(result, diagnosis=figures | {"lines": _lines(figures)})


class _Probe:
    """One model, on training and test episodes of the shape that it was trained on in `scenario`."""

    def __init__(self, split: EvaluationSplit, scenario: Scenario, count: int) -> None:
        assert split.train is not None
        self.trained, self.config, self._count = split.trained, split.trained.config, count
        self._pools, self.square = (split.train, thin(split.test)), split.trained.likelihood.scale**2
        self._scenario = scenario
        self.can_rebuild = (
            isinstance(self.trained.method, MetaLearner) and self.config.encoder.name != OWN_MODULE
        )
        self._test = Scorer.of_run(split.trained, self._pools[1])
        shape, frozen = self.config.episodes, self.config.training.tasks
        if isinstance(split.test, Pool) and split.test.rows.targets is None:
            shape = shape.model_copy(
                update={"ways": min(shape.ways, len(split.test.members)), "fewest_ways": None}
            )
        # Frozen episodes are scored as they were replayed, which takes every row.
        self._train = Scorer.of_run(
            replace(split.trained, scenario=scenario), split.train if frozen else thin(split.train)
        )
        self._shape = shape.model_copy(update={"queries": shape.queries or 5})
        self._seen = scenario.training_episodes(
            self._train.pool,
            self.config.episodes if frozen else self._shape,
            self.config.seed,
            "train",
            frozen,
        )
        self._unseen = self._test.episodes(self._shape, self.config.seed, "gap")
        self._sample = self._train.features(
            next(self._train.batches(self._seen, min(count, frozen or count)))
        )
        support = self._sample.support
        drawn = self.config.training.steps * self.config.training.batch
        self.tasks = max(2, frozen or (len(split.train.members) if isinstance(split.train, Pool) else drawn))
        numbers = support.classes is None
        self.bound = (
            4 * float(support.targets[support.mask].square().mean())
            if numbers
            else 3 * math.log(support.outputs)
        )

    def gap(self) -> dict[str, Any]:
        frozen = self.config.training.tasks
        seen = self._error(
            self._train, self._seen, min(frozen or self._count, 4 * self._count), self.config.strategy
        )
        unseen = self._error(self._test, self._unseen, self._count, "sq")
        ci95 = math.hypot(0 if frozen and frozen <= 4 * self._count else seen.ci95, unseen.ci95)
        return {
            "train_error": seen.mean,
            "test_error": unseen.mean,
            "gap": unseen.mean - seen.mean,
            "gap_ci95": ci95,
        }

    def _error(self, scorer: Scorer, source: Source, count: int, strategy: Strategy) -> Estimate:
        return estimate(scorer.means(source, count, strategy)["loss"][0] * self.square, _units(source, count))

    @torch.no_grad()
    def ingredients(self) -> dict[str, Any]:
        meta, support, pool = self.trained.method, self._sample.support, self._pools[0]
        layers = measures.layer_sizes(meta, self._initial()) if self.can_rebuild else {}
        figures: dict[str, Any] = {"distance_from_start": math.hypot(*layers["distances"])} if layers else {}
        if (heads := meta.fit(support).head) is None:
            return figures
        heads = heads.cpu()
        sizes: dict[str, Any] = {
            "feature_norm": float(support.inputs.norm(dim=2).max()),
            "head_norm": float(heads.norm(dim=1).max()),
            "diversity": shu.diversity(heads.numpy()),
        }
        figures |= sizes | {
            "gaussian_complexity": measures.gaussian_complexity(support[:50], sizes["head_norm"])
        }
        if layers and (radius := _radius(pool)) is not None:
            ingredients = shu.Ingredients(
                tasks=self.tasks,
                shots=support.mask.shape[1],
                queries=max(1, self._sample.query.mask.shape[1]),
                ways=support.outputs,
                radius=radius,
                features=meta.problem.features,
                **measures.layer_sizes(meta.encoder, self._initial().encoder) | sizes,
            )
            if support.classes is None:
                figures["shu_bound"] = (
                    shu.regression_transfer(ingredients, shu.Loss(2 * self.bound**0.5, self.bound))
                    * self.square
                )
            else:
                figures["shu_bound"] = shu.classification_transfer(
                    ingredients, shu.Loss(shu.CROSS_ENTROPY_LIPSCHITZ, self.bound)
                )
            figures["layers"] = {name: asdict(ingredients)[name] for name in ("norms", "distances")}
        return figures

    def inner_changes(self) -> np.ndarray:
        return measures.inner_changes(self._test, self._unseen, self._count, self.bound)

    def outer_changes(self) -> np.ndarray:
        """Train again without one task or class: the first frozen or drawn episode, or the pool's last."""
        config, pool, losses = self.config, self._pools[0], []
        by_episode = bool(config.training.tasks) or not isinstance(pool, Pool)
        fewer = pool.only(list(pool.members)[:-1]) if isinstance(pool, Pool) and not by_episode else pool
        for tasks, without in ((pool, None), (fewer, 0 if by_episode else None)):
            meta = self._initial().to(self.trained.method.device)
            job = episodic_job(
                meta, config, Pools(self._scenario, tasks, None, self.trained.likelihood), without=without
            )
            train(job, Plan(config.training.steps, 1, "last", label="Retraining"))
            losses.append(
                measures.episode_losses(
                    Scorer.of(meta, self._pools[1], self._test.scenario),
                    self._unseen,
                    self._count,
                    self.bound,
                )
            )
        return np.abs(losses[0] - losses[1])

    def _initial(self) -> MetaLearner:
        return assemble(self.config, self.trained.format.shape, self.trained.likelihood.outputs)


def _units(source: Source, count: int) -> np.ndarray | None:
    units = source(np.arange(count)).units
    return None if units is None else units.numpy()


def _radius(pool: AnyPool) -> float | None:
    """The largest norm of an input. Token ids have none."""
    if not isinstance(pool, Pool):
        return 5.0
    rows = torch.from_numpy(pool.used[:: len(pool.used) // 1000 + 1])
    inputs = pool.load(rows, torch.device("cpu"))
    return float(inputs.flatten(1).norm(dim=1).max()) if inputs.is_floating_point() else None


def _held_out(splits: list[EvaluationSplit], request: Request, clip: float) -> dict[str, Any]:
    """Each fold's model is bounded from its own tasks, at its share of δ, and the bounds are averaged."""
    classes = splits[0].trained.method.problem.classification
    figures = [
        _bound(split, request.shape, math.ceil(request.episodes / len(splits)), clip, 0.05 / len(splits))
        for split in splits
    ]
    bounds, counts = zip(*figures, strict=True)
    return {
        "held_out_bound": float(np.mean(bounds)),
        "held_out_count": sum(counts),
        "held_out_loss": "error rate" if classes else f"squared error, clipped at {clip:.3g},",
    }


def _bound(
    split: EvaluationSplit, shape: EpisodeConfig, count: int, clip: float, delta: float
) -> tuple[float, int]:
    scorer = Scorer.of_run(split.trained, thin(split.test))
    square = split.trained.likelihood.scale**2
    source = scorer.episodes(shape, 0, "bound")
    units = _units(source, count)
    distinct = count if units is None else len(np.unique(units[units >= 0]))
    if split.trained.method.problem.classification:
        losses, clip = 1 - scorer.means(source, count)["accuracy"][0], 1.0
    else:
        losses = measures.episode_losses(scorer, source, count, clip / square)[0] * square
    if units is not None and units.shape[1] > 1:
        return held_out_class_bound(losses, distinct, units.shape[1], delta), distinct
    return held_out_bound(losses, clip, None if units is None else units[:, 0], delta), distinct


def _lines(figures: dict[str, Any]) -> list[str]:
    def judged(name: str, key: str) -> str:
        vacuous = f", which is vacuous: the loss is clipped at {figures['clip']:.3g}" * (
            not figures[key] < figures["clip"]
        )
        return f"{name}: {figures[key]:.3g}{vacuous}."

    names = ("feature_norm", "head_norm", "distance_from_start", "diversity", "gaussian_complexity")
    stabilities = (
        f"{kind} {figures[f'{kind}_stability']:.3g}"
        for kind in ("inner", "outer")
        if f"{kind}_stability" in figures
    )
    return [
        f"Generalisation gap in loss: {shown('', figures['gap'], figures['gap_ci95'])} "
        f"(test {figures['test_error']:.4g} minus training {figures['train_error']:.4g}).",
        f"With 95% confidence the expected {figures['held_out_loss']} on a new task is at most "
        f"{figures['held_out_bound']:.3g}, from {figures['held_out_count']:,} held-out tasks or classes.",
        "Ingredients: "
        + (", ".join(f"{n.replace('_', ' ')} {figures[n]:.3g}" for n in names if n in figures) or "none")
        + ".",
        f"Stability, estimated from below: {', '.join(stabilities)}.",
        judged("Chen's bound on the gap, at those estimates", "chen_bound")
        if "chen_bound" in figures
        else "Chen's bound needs outer stability, and so two more trainings: evaluate --diagnose --retrain.",
        judged("Shu's bound on the excess risk", "shu_bound")
        if "shu_bound" in figures
        else "Shu's bound needs a linear head on a built-in encoder, which this run lacks.",
    ]
