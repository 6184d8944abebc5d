"""An adapted model as a module that PyTorch can trace, from the graph's inputs to its answers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import final

import torch
from torch import Tensor, nn

from taskwise.data.extrapolation import FURTHEST, drift
from taskwise.errors import TaskwiseError
from taskwise.inference.answering import Answerer
from taskwise.inference.distribution import probabilities
from taskwise.inference.graph_inputs import Inputs
from taskwise.inference.table import NONE_OF_THESE, quantile_name
from taskwise.likelihoods.distribution import LEVEL, ClassDistribution, Distribution, NumberDistribution
from taskwise.uncertainty.novelty import strangeness


@dataclass(frozen=True)
class Options:
    """What a graph is to answer. The attributes are as for `Model.export`."""

    quantiles: Sequence[float] = ()
    level: float = LEVEL
    abstain: bool = False
    horizon: int | None = None

    def __post_init__(self) -> None:
        if len(probabilities(self.level, "level")) > 1:
            raise TaskwiseError("A graph has one level. Give one, and add further bounds with --quantile.")


@dataclass(frozen=True)
class Words:
    """An output of strings: each row's position among some words, where −1 is the last."""

    positions: Tensor
    words: list[str]


Outputs = dict[str, Tensor | Words]


@dataclass(frozen=True)
class Answered:
    """The answers to a batch, which lead with (1, batch) if it is of one task, and otherwise (batch, 1).

    Attributes:
        distribution: Of each row's target. It is NaN in a row that has a problem.
        features: The encoder's.
        tasks: Selects each row's task among the model's.
        problems: Under each reason for giving no answer, the (batch,) rows that have it.
    """

    distribution: Distribution
    features: Tensor
    tasks: Tensor | slice
    problems: dict[str, Tensor]


@final
class Graph(nn.Module):
    """Does what `Answerer` and `answer_table` do, in operations that can be exported."""

    def __init__(self, answerer: Answerer, options: Options) -> None:
        super().__init__()
        self._trained, self._options, predictor = answerer.trained, options, answerer.predictor
        self.inputs = Inputs.of(answerer, options.horizon)
        self.encoder = self._trained.method.encoder
        self._predictor = replace(predictor, tensors={name: t.cpu() for name, t in predictor.tensors.items()})
        self._sizes = self._trained.sizes(answerer.adapted.tensors["shots"])
        self._centres = answerer.adapted.tensors["centres"].cpu()
        self._latest = torch.from_numpy(answerer.latest)

    def forward(self, *inputs: Tensor) -> Outputs:
        answered = self.answer(*inputs)
        if isinstance(answer := answered.distribution, ClassDistribution):
            return self._classes(answer, answered)
        numbers = {name: values.flatten() for name, values in number_outputs(answer, self._options).items()}
        if self._trained.calibration is None:
            numbers = {"prediction": numbers["prediction"]}
        return {**numbers, "problem": problem_output(answered.problems, inputs[0])}

    def answer(self, *inputs: Tensor) -> Answered:
        """Answer a batch of the tensors that `inputs.traced` describes."""
        trained, given = self._trained, self.inputs.by_role(inputs)
        features = self.encoder(trained.format.in_graph(list(inputs)))
        tasks: Tensor | slice
        if given.task is None:
            tasks, features = slice(0, 1), features[None]
        else:  # each query is a task of its own, with one row
            tasks, features = given.task.where(given.task >= 0, len(self._sizes) - 1), features[:, None]
        shape, distances = features.shape[:2], trained.format.distances(list(inputs))
        problems = trained.format.unreadable_in_graph(list(inputs))
        for name, distance in distances.items():
            problems[f"{name!r} lies too far outside its training range"] = distance > FURTHEST
        problems |= self.inputs.problems(inputs)
        times = ahead = drifts = weights = None
        if given.order is not None:
            latest, order = self._latest[tasks, None], given.order.view(shape)
            known = order.where(~order.isnan(), latest)
            times = trained.scenario.clock(known).nan_to_num(neginf=0)
            ahead = trained.scenario.steps_ahead(known, latest)
        if distances:
            drifts = drift(reduce(torch.maximum, distances.values())).view(shape)
        if given.weight is not None:
            weights = given.weight.view(shape) / trained.preprocessing.mean_weight
        prediction = self._predictor[tasks].distribution(features, times)
        if problems:
            unanswered = reduce(torch.logical_or, problems.values()).view(*shape, 1)
            prediction = replace(prediction, mean=prediction.mean.masked_fill(unanswered, torch.nan))
        distribution = trained.distribution(prediction, self._sizes[tasks, None], ahead, drifts, weights)
        return Answered(distribution, features, tasks, problems)

    def _classes(self, answer: ClassDistribution, answered: Answered) -> Outputs:
        calibration, level = self._trained.calibration, self._options.level
        chances = answer.mean.flatten(0, 1)
        is_answered = ~chances[:, 0].isnan()
        index = answer.logits.argmax(2).flatten().where(is_answered, -1)
        labels = [*map(str, self._trained.likelihood.labels()), NONE_OF_THESE, ""]
        outputs: Outputs = {
            "class_index": index,
            "probabilities": chances,
            "label": Words(index, labels),
            "problem": problem_output(answered.problems, index),
        }
        if calibration is None:
            return outputs
        # Each query is measured as a task of its own, as `cdist` would fix the largest number of queries.
        queries = answered.features.flatten(0, 1)[:, None]
        centres = self._centres[answered.tasks].expand(queries.shape[0], -1, -1)
        distances = strangeness(centres, queries, calibration.contrast).view(answered.features.shape[:2])
        abstains = answer.abstains(distances, level).flatten() & is_answered
        if self._options.abstain:
            outputs["label"] = Words(index.masked_fill(abstains, len(labels) - 2), labels)
        return outputs | {"set": answer.members(level).flatten(0, 1), "abstain": abstains}


def number_outputs(answer: NumberDistribution, options: Options) -> dict[str, Tensor]:
    """Give the mean, the interval and the quantiles of numbers, by the names of their outputs."""
    lower, upper = answer.interval(options.level)
    quantiles = {
        quantile_name(probability): answer.quantile(probability) for probability in options.quantiles
    }
    return {"prediction": answer.mean, "lower": lower, "upper": upper} | quantiles


def problem_output(problems: dict[str, Tensor], rows: Tensor) -> Words:
    """Name the last problem of each of these `rows`, or give it an empty string."""
    positions = torch.full(rows.shape[:1], -1)
    for position, has_it in enumerate(problems.values()):
        positions = positions.masked_fill(has_it, position)
    return Words(positions, [*problems, ""])
