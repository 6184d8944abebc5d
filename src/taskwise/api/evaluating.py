"""Which tasks an evaluation scores, and against which baselines."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import torch

from taskwise.config import Config, EpisodeConfig, validated
from taskwise.data.collection import Collection
from taskwise.data.pool import AnyPool, FamilyPool, Pool
from taskwise.data.splits import usable
from taskwise.episodes import FAMILIES
from taskwise.errors import TaskwiseError, listing, quietly, warn
from taskwise.evaluation import Evaluation
from taskwise.evaluation.baselines import nearest_mean, simple_baselines, support_mean
from taskwise.evaluation.episodes import Scorer
from taskwise.evaluation.features import embedded
from taskwise.evaluation.result import BaselineScore
from taskwise.evaluation.tally import OURS, Baseline, Tally, Trial
from taskwise.fitting.choosing import Selected
from taskwise.inference.adapting import leave_one_out_evaluation
from taskwise.trained import Trained

_MOST_CLASSES_AT_ONCE = 50


@dataclass(frozen=True)
class Request:
    """`baselines` is off where only the run's own score is wanted."""

    shape: EpisodeConfig
    episodes: int = 1000
    seed: int = 0
    baselines: bool = True

    @classmethod
    def of(cls, config: Config, asked: Mapping[str, Any], episodes: int | None = None, seed: int = 0) -> Self:
        usual = config.validation.model_dump(include={"ways", "shots", "queries", "label_noise"})
        given = {name: value for name, value in asked.items() if value is not None}
        # A number of ways names a protocol of its own, which is within a group only if it says so.
        usual["within_group"] = config.validation.within_group and "ways" not in given
        shape = validated(EpisodeConfig, usual | given)
        if shape.queries < 1 or (episodes is not None and episodes < 1) or seed < 0:
            raise TaskwiseError("--queries and --episodes must be at least 1, and --seed at least 0.")
        return cls(shape, episodes or 1000, seed)


@dataclass(frozen=True)
class Part:
    """A model, tasks that it never saw, and those that it was trained on if they are at hand."""

    trained: Trained
    test: AnyPool
    train: AnyPool | None = None


def held_out_parts(selected: Selected, data: Collection | str) -> list[Part]:
    if isinstance(data, str):
        return [Part(selected.trained, FamilyPool(FAMILIES[data]), FamilyPool(FAMILIES[data]))]
    parts = []
    for trained in selected.folds or [selected.trained]:
        with quietly():
            pool = Pool.of(data, trained.preprocessing)
        parts.append(Part(trained, pool.only(trained.split.test), pool.only(trained.split.train)))
    if not parts[0].test.members:  # type: ignore[union-attr]
        raise TaskwiseError("This run held out nothing to test on. Pass new data as DATA.")
    return parts


def new_part(trained: Trained, data: Collection | str, trained_on: Collection | None) -> Part:
    if isinstance(data, str):
        if trained.preprocessing.inputs.shape != (1,) or trained.meta.problem.classification:
            raise TaskwiseError(
                f"{data} is regression on one number, and this run is not. Pass data like its own."
            )
        return Part(trained, FamilyPool(FAMILIES[data]))
    if trained.meta.problem.outputs is None:
        data = replace(data, tasks=None)
    elif data.tasks is None:
        data = replace(data, tasks=np.full(len(data), ""))
    data = usable(data)
    names = [name for name in data.units if name.startswith("test/")] if data.parts is not None else []
    pool = Pool.of(data, trained.preprocessing).only(names or list(data.units))
    if trained_on is None:
        return Part(trained, pool)
    if seen := sorted(set(pool.members) & set(trained.split.train)):
        warn(f"The run was trained on tasks named {listing(seen)}. If these are they, the score is too good.")
    with quietly():
        return Part(trained, pool, Pool.of(trained_on, trained.preprocessing).only(trained.split.train))


def held_out(selected: Selected, data: Collection | str, request: Request) -> Evaluation:
    return scored(held_out_parts(selected, data), request, "out-of-fold" if selected.folds else "held-out")


def on_targets(selected: Selected) -> Evaluation:
    """A domain run's result, which was stored when it was trained. Several targets are pooled."""
    assert selected.domains is not None
    targets, right = selected.domains["targets"], selected.head["right"].cpu().numpy()
    domains = np.repeat(list(targets), [own["episodes"] for own in targets.values()])
    result = Evaluation.of_examples({OURS: right}, domains, f"{len(right):,} examples of {listing(targets)}")
    if len(targets) > 1:
        return result
    (stored,) = targets.values()
    baselines = {name: BaselineScore(**own) for name, own in stored["baselines"].items()}
    return replace(
        result, baselines=baselines, **{key: stored[key] for key in ("setting", "verdict", "by_unit")}
    )


def evaluate_on(
    trained: Trained, data: Collection | str, trained_on: Collection | None, request: Request
) -> Evaluation:
    if isinstance(data, Collection) and trained.meta.problem.outputs is None:
        sizes, shape = pd.Series(data.labels).value_counts(), request.shape
        if sizes.median() < shape.shots + min(shape.queries, 5) and len(sizes) <= _MOST_CLASSES_AT_ONCE:
            return leave_one_out_evaluation(trained, data)
    return scored([new_part(trained, data, trained_on)], request, "new")


def scored(parts: list[Part], request: Request, adjective: str) -> Evaluation:
    tally, shape = Tally(), request.shape
    sizes = [len(part.test.members) if isinstance(part.test, Pool) else 1 for part in parts]
    first, outputs = parts[0].test, parts[0].trained.meta.problem.outputs
    if outputs is None and shape.shots < 1:
        raise TaskwiseError(
            "New classes cannot be told apart without an example of each. Use --shots 1 or more."
        )
    for part, size in zip(parts, sizes, strict=True):
        if isinstance(part.test, Pool):
            part.test.warn_if_small(shape)
        trained, count = part.trained, max(1, round(request.episodes * size / sum(sizes)))
        baselines = _baselines(part, shape) if request.baselines else {}
        trial = Trial(
            Scorer.of(trained.meta, part.test),
            baselines,
            trained.calibration,
            trained.preprocessing.targets.scale,
        )
        tally.add(trial, shape, count, request.seed)
    setting = f"{request.episodes:,} {shape.shots}-shot episodes"
    if not isinstance(first, Pool):
        return Evaluation.of(tally, "mse", f"{setting} of new tasks")
    if outputs is not None:
        setting += f" of {sum(sizes)} {adjective} tasks"
        return Evaluation.of(tally, "rmse" if outputs == 1 else "accuracy", setting, outputs > 1)
    grouped = ", each within one group" if shape.within_group and first.groups is not None else ""
    if shape.within_group and first.groups is None:
        warn("These classes are in no groups, so episodes are drawn from all of them.")
    setting = setting.replace(" ", f" {min(shape.ways, sizes[0])}-way ", 1)
    return Evaluation.of(tally, "accuracy", f"{setting} of {sizes[0]} {adjective} classes{grouped}")


def _baselines(part: Part, shape: EpisodeConfig) -> dict[str, Baseline]:
    test = part.test
    if not isinstance(test, Pool):
        return simple_baselines(test)
    if test.targets is None:
        return simple_baselines(test) | _without_training(part.trained, test)
    if len(test.format.shape) > 1:
        return {"support mean": support_mean}
    from taskwise.evaluation.table_baselines import TableBaselines  # scikit-learn takes a second to import

    return TableBaselines(part.train if isinstance(part.train, Pool) else None).on(test, shape)


def _without_training(trained: Trained, test: Pool) -> dict[str, Baseline]:
    """What a run on a pretrained encoder has to beat, as that much can be had with no run at all."""
    try:
        encoder = trained.untrained_encoder()
    except TaskwiseError as error:
        warn(f"The untrained encoder is left out of the baselines. {error}")
        return {}
    if encoder is None:
        return {}
    features = embedded(test, encoder, trained.meta.device).rows
    return {"untrained encoder": nearest_mean(torch.from_numpy(features))}
