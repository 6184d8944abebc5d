"""Scoring models and their baselines on the same episodes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch import nn

from taskwise.config import Config, EpisodeConfig, validated
from taskwise.data.collection import warn_if_small
from taskwise.data.pool import Pool
from taskwise.data.reading import Data
from taskwise.errors import TaskwiseError, warn
from taskwise.evaluation import Evaluation
from taskwise.evaluation.episodes import Scorer
from taskwise.evaluation.features import embedded
from taskwise.evaluation.splits import EvaluationSplit, held_out_splits
from taskwise.evaluation.strangers import abstention
from taskwise.evaluation.tally import Tally
from taskwise.evaluation.verdict import META_LEARNING, TRAINING, UNTRAINED, WITHOUT_POOLED, Claims
from taskwise.learners import Gaussian, Problem
from taskwise.models.metalearner import MetaLearner
from taskwise.models.trained import Trained
from taskwise.scenarios.base import shots_of
from taskwise.scenarios.baselines import Baseline


@dataclass(frozen=True)
class Request:
    """What to score.

    Attributes:
        shape: The shape of an episode.
        episodes: How many episodes.
        seed: The same seed gives the same episodes.
        baselines: Whether to score the baselines too.
        usual_shots: Whether the user left the shots open, so that the scenario may set them.
    """

    shape: EpisodeConfig
    episodes: int = 1000
    seed: int = 0
    baselines: bool = True
    usual_shots: bool = False

    @classmethod
    def of(cls, config: Config, asked: Mapping[str, Any], episodes: int | None = None, seed: int = 0) -> Self:
        """Ask for the shape that the run was validated on, except for whatever in `asked` is not None."""
        usual = config.validation.model_dump(include={"ways", "shots", "queries", "label_noise", "opening"})
        given = {name: value for name, value in asked.items() if value is not None}
        # A number of ways names a protocol of its own, which is within a group only if it says so.
        usual["within_group"] = config.validation.within_group and "ways" not in given
        shape = validated(EpisodeConfig, usual | given)
        if shape.queries < 1 or (episodes is not None and episodes < 1) or seed < 0:
            raise TaskwiseError("--queries and --episodes must be at least 1, and --seed at least 0.")
        return cls(shape, episodes or 1000, seed, usual_shots="shots" not in given)

    def shape_for(self, split: EvaluationSplit) -> EpisodeConfig:
        """Return the shape of this split's episodes."""
        return split.trained.scenario.usual_shape(self.shape, split.test) if self.usual_shots else self.shape


def held_out(models: list[Trained], data: Data, request: Request) -> Evaluation:
    """Score a run's model, or each fold's, on the tasks that `fit` held out of `data`."""
    return scored(held_out_splits(models, data), request, "out-of-fold" if len(models) > 1 else "held-out")


def scored(splits: list[EvaluationSplit], request: Request, adjective: str) -> Evaluation:
    """Pool the splits' episodes. The adjective says what their tasks are, as in "new tasks"."""
    tally, first, unused = Tally(), splits[0], 0
    sizes = [len(split.test.members) if isinstance(split.test, Pool) else 1 for split in splits]
    for split, size in zip(splits, sizes, strict=True):
        trained, shape = split.trained, request.shape_for(split)
        if isinstance(split.test, Pool):
            noun = "tasks" if trained.likelihood.is_shared else "classes"
            warn_if_small(split.test.members, noun, shots_of(shape)[0])
        scorer = Scorer.of_run(trained, split.test)
        source, count_asked = (
            scorer.episodes(shape, request.seed, "test"),
            round(request.episodes * size / sum(sizes)),
        )
        count = int(min(count_asked, scorer.scenario.distinct_episodes(scorer.pool)))
        tally.add(
            trained, scorer, _baselines(split, shape) if request.baselines else {}, source, max(1, count)
        )
        unused += count_asked - count
    units = len({name for split in splits if isinstance(split.test, Pool) for name in split.test.members})
    described = trained.scenario.describe(first.test, shape, f"{units or 1} {adjective}")
    setting = f"{request.episodes - unused:,} {described}"
    if not isinstance(first.test, Pool):
        return Evaluation.of(tally, "mse", setting)
    shared_classes = first.test.classes is not None
    result = Evaluation.of(tally, trained.likelihood.metric, setting, shared_classes, _claims(first))
    shares = abstention(scorer, trained.calibration, shape, request.episodes, request.seed)
    return replace(result, uncertainty=result.uncertainty | shares)


def _baselines(split: EvaluationSplit, shape: EpisodeConfig) -> dict[str, Baseline]:
    trained, test = split.trained, split.test
    baselines = trained.scenario.baselines(
        test, split.train if isinstance(split.train, Pool) else None, shape
    )
    if isinstance(test, Pool) and not trained.likelihood.is_shared:
        return baselines | _without_training(trained, test)
    return baselines


def _claims(split: EvaluationSplit) -> Claims:
    trained, encoder = split.trained, split.trained.config.encoder
    if trained.likelihood.is_shared:
        return META_LEARNING if isinstance(split.train, Pool) else WITHOUT_POOLED
    if trained.split.train:
        return META_LEARNING
    return UNTRAINED if encoder.tune == "none" and not encoder.neck else TRAINING


def _without_training(trained: Trained, test: Pool) -> dict[str, Baseline]:
    """A run on a pretrained encoder has to beat that encoder under its usual head, which needs no run."""
    try:
        encoder = trained.untrained_encoder()
    except TaskwiseError as error:
        warn(f"The untrained encoder is left out of the baselines. {error}")
        return {}
    if encoder is None:
        return {}
    pool = embedded(test, encoder, trained.method.device, trained.config.training.mixed_precision)
    features = torch.from_numpy(pool.rows.features)
    problem = Problem(features.shape[1], None)
    head = MetaLearner(nn.Identity(), Gaussian(problem, temperature=10.0, cosine=True), problem)
    return {
        "untrained encoder": lambda episodes: head.requires_grad_(False)(episodes.map(features.__getitem__))
    }
