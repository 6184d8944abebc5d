"""Which tasks an evaluation scores, and against which baselines."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch

from taskwise.config import Config, EpisodeConfig, validated
from taskwise.data.collection import Collection
from taskwise.data.pool import AnyPool, FamilyPool, Pool
from taskwise.data.reading import Data
from taskwise.data.splits import Split, usable
from taskwise.episodes.origins import Window
from taskwise.errors import TaskwiseError, quietly, warn
from taskwise.evaluation import Evaluation
from taskwise.evaluation.baselines import flat, gaussian_head, simple_baselines
from taskwise.evaluation.episodes import Scorer
from taskwise.evaluation.features import embedded
from taskwise.evaluation.leaks import warn_of_trained_rows
from taskwise.evaluation.strangers import abstention
from taskwise.evaluation.tally import LEVEL, Baseline, Tally, Trial
from taskwise.evaluation.verdict import META_LEARNING, TRAINING, UNTRAINED, WITHOUT_POOLED, Claims
from taskwise.models.trained import Trained


@dataclass(frozen=True)
class Request:
    """What to score.

    Attributes:
        shape: The shape of an episode.
        episodes: How many episodes.
        seed: The same seed gives the same episodes.
        baselines: Whether to score the baselines too.
    """

    shape: EpisodeConfig
    episodes: int = 1000
    seed: int = 0
    baselines: bool = True

    @classmethod
    def of(cls, config: Config, asked: Mapping[str, Any], episodes: int | None = None, seed: int = 0) -> Self:
        """The shape that the run was validated on, but for whatever in `asked` is not None."""
        usual = config.validation.model_dump(include={"ways", "shots", "queries", "label_noise"})
        given = {name: value for name, value in asked.items() if value is not None}
        # A number of ways names a protocol of its own, which is within a group only if it says so.
        usual["within_group"] = config.validation.within_group and "ways" not in given
        shape = validated(EpisodeConfig, usual | given)
        if shape.queries < 1 or (episodes is not None and episodes < 1) or seed < 0:
            raise TaskwiseError("--queries and --episodes must be at least 1, and --seed at least 0.")
        return cls(shape, episodes or 1000, seed)


@dataclass(frozen=True)
class Exam:
    """A model, tasks that it never saw, and those that it was trained on if they are at hand."""

    trained: Trained
    test: AnyPool
    train: AnyPool | None = None


def held_out_exams(models: list[Trained], data: Data) -> list[Exam]:
    """Each model with its own test part of the data that it was fitted on."""
    if isinstance(data, FamilyPool):
        return [Exam(trained, data, data) for trained in models]
    exams: list[Exam] = []
    for trained in models:
        with quietly():
            pool = Pool.of(data, trained.preprocessing)
        if not exams:
            trained.format.warn_of_leaks(data, pool.rows, trained.split)
        test = pool.only(trained.split.test).future(trained.window)
        if not test.members:
            raise TaskwiseError("This run held out nothing to test on. Pass new data as DATA.")
        exams.append(Exam(trained, test, pool.only(trained.split.train).past(trained.window)))
    return exams


def new_exam(trained: Trained, data: Data, trained_on: Collection | None) -> Exam:
    """A model with new data, or with its `test/` part if it has one."""
    if isinstance(data, FamilyPool):
        if trained.format.shape != (1,) or trained.meta.problem.classification:
            raise TaskwiseError(
                f"{data.name} is regression on one number, and this run is not. Pass data like its own."
            )
        return Exam(trained, data)
    if trained.meta.problem.outputs is None:
        data = replace(data, tasks=None)
    elif data.tasks is None:
        data = replace(data, tasks=np.full(len(data), ""))
    data = usable(data)
    names = [name for name in data.units if name.startswith("test/")] if data.parts is not None else []
    pool = Pool.of(data, trained.preprocessing).only(names or list(data.units))
    trained.format.warn_of_leaks(data, pool.rows, Split.empty())
    if trained.window is not None:
        pool = _after_training(pool, trained.window)
    if trained_on is None:
        return Exam(trained, pool)
    with quietly():
        train = Pool.of(trained_on, trained.preprocessing).only(trained.split.train)
    if pool.targets is not None and train.members:
        warn_of_trained_rows(pool, train)
    return Exam(trained, pool, train)


def _after_training(pool: Pool, window: Window) -> Pool:
    later = pool.future(window)
    if later.window is not None and later.members:
        return later
    warn(
        "No row of this data is later than the run's own, so the score is for times that training saw, and "
        "flatters a forecast. Evaluate without DATA, or on later rows with their order column."
    )
    return pool


def held_out(models: list[Trained], data: Data, request: Request) -> Evaluation:
    """Score a run's model, or each fold's, on the tasks that `fit` held out of `data`."""
    return scored(held_out_exams(models, data), request, "out-of-fold" if len(models) > 1 else "held-out")


def scored(exams: list[Exam], request: Request, adjective: str) -> Evaluation:
    """Pool the exams' episodes. The adjective says what their tasks are, as in "new tasks"."""
    tally, shape = Tally(), request.shape
    sizes = [len(exam.test.members) if isinstance(exam.test, Pool) else 1 for exam in exams]
    first, outputs = exams[0].test, exams[0].trained.meta.problem.outputs
    if outputs is None and shape.shots < 1:
        raise TaskwiseError(
            "New classes cannot be told apart without an example of each. Use --shots 1 or more."
        )
    for exam, size in zip(exams, sizes, strict=True):
        if isinstance(exam.test, Pool):
            exam.test.warn_if_small(shape)
        trained, count = exam.trained, max(1, round(request.episodes * size / sum(sizes)))
        baselines = _baselines(exam, shape) if request.baselines else {}
        trial = Trial(Scorer.of_run(trained, exam.test), trained.targets, trained.calibration, baselines)
        tally.add(trial, shape, count, request.seed)
    setting = f"{request.episodes:,} {shape.shots}-shot episodes"
    if not isinstance(first, Pool):
        return Evaluation.of(tally, "mse", f"{setting} of new tasks")
    claims = _claims(exams[0])
    if outputs is not None:
        setting += f" of {sum(sizes)} {adjective} tasks"
        if first.window is not None:
            setting += (
                f", forecast up to {first.window.horizon:g} ahead in {exams[0].trained.config.data.order!r}"
            )
        return Evaluation.of(tally, "rmse" if outputs == 1 else "accuracy", setting, outputs > 1, claims)
    grouped = ", each within one group" if shape.within_group and first.groups is not None else ""
    if shape.within_group and first.groups is None:
        warn("These classes are in no groups, so episodes are drawn from all of them.")
    setting = setting.replace(" ", f" {min(shape.ways, sizes[0])}-way ", 1)
    setting += f" of {sizes[0]} {adjective} classes{grouped}"
    result = Evaluation.of(tally, "accuracy", setting, claims=claims)
    shares = abstention(trial.scorer, trial.calibration, shape, request.episodes, request.seed, LEVEL)
    return replace(result, uncertainty=result.uncertainty | shares)


def _baselines(exam: Exam, shape: EpisodeConfig) -> dict[str, Baseline]:
    test = exam.test
    if not isinstance(test, Pool):
        return simple_baselines(test)
    if test.targets is None:
        return simple_baselines(test) | _without_training(exam.trained, test)
    from taskwise.evaluation.table_baselines import TableBaselines  # scikit-learn takes a second to import

    return TableBaselines(flat(exam.train) if isinstance(exam.train, Pool) else None).on(flat(test), shape)


def _claims(exam: Exam) -> Claims:
    trained, encoder = exam.trained, exam.trained.config.encoder
    if trained.meta.problem.outputs is not None:
        return META_LEARNING if isinstance(exam.train, Pool) else WITHOUT_POOLED
    if trained.split.train:
        return META_LEARNING
    return UNTRAINED if encoder.tune == "none" and not encoder.neck else TRAINING


def _without_training(trained: Trained, test: Pool) -> dict[str, Baseline]:
    """What a run on a pretrained encoder has to beat, as that much can be had with no run at all."""
    try:
        encoder = trained.untrained_encoder()
    except TaskwiseError as error:
        warn(f"The untrained encoder is left out of the baselines. {error}")
        return {}
    if encoder is None:
        return {}
    features = embedded(test, encoder, trained.meta.device, trained.config.training.mixed_precision).rows
    return {"untrained encoder": gaussian_head(torch.from_numpy(features))}
