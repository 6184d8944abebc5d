"""A model of several targets as one ONNX file: each target's own graph, and the coupling after them."""

from collections.abc import Mapping
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import final

import torch
from torch import Tensor, nn

from taskwise.compute.devices import on_the_cpu
from taskwise.data.graph.codes import without_codes
from taskwise.inference.answering import Answerer
from taskwise.inference.export import write_graph
from taskwise.inference.graph import Graph, Options, Outputs, number_outputs, problem_output
from taskwise.inference.graph_inputs import numbers
from taskwise.joint import latent
from taskwise.joint.coupling import Coupling, Evidence
from taskwise.likelihoods.distribution import LEVEL, NumberDistribution


@final
class _JointGraph(nn.Module):
    """From the inputs of each target's graph in turn, and then each target's cell, to answers."""

    def __init__(
        self, answerers: Mapping[str, Answerer], coupling: Coupling, evidence: Evidence, options: Options
    ) -> None:
        super().__init__()
        graphs = [Graph(answerer, options) for answerer in answerers.values()]
        self.graphs, self._own = nn.ModuleList(graphs), [graph.inputs.traced for graph in graphs]
        cells = [numbers(target, "the row's own value of this target") for target in answerers]
        self.inputs = [*(given for own in self._own for given in own), *cells]
        trained = [answerer.trained for answerer in answerers.values()]
        self._format, self._keep_wild = trained[0].format, trained[0].config.data.keep_wild
        self._usual = [each.likelihood.decode(torch.tensor([-3.0, 3.0])).tolist() for each in trained]
        self._coupling, self._evidence, self._options = coupling, evidence, options

    def forward(self, *inputs: Tensor) -> Outputs:
        remaining = iter(inputs)
        by_target = [list(islice(remaining, len(own))) for own in self._own]
        answers, scores = [], []
        problems: dict[str, Tensor] = {}
        for graph, own, cells, usual in zip(self.graphs, by_target, remaining, self._usual, strict=True):
            assert isinstance(graph, Graph)
            answered = graph.answer(*own)
            answer, tasks = answered.distribution, answered.tasks
            assert isinstance(answer, NumberDistribution)
            answers.append(answer)
            cells = cells if self._keep_wild else without_codes(cells, *usual)
            scores.append(latent.scores(answer, cells.view(answer.centre.shape)).flatten())
            for reason, rows in answered.problems.items():
                problems[reason] = rows | problems[reason] if reason in problems else rows
        if isinstance(tasks, slice):
            tasks = torch.zeros_like(cells, dtype=torch.long)
        basis = self._coupling.basis(self._format.in_graph(by_target[0]))
        deviations = torch.stack([latent.deviations(answer).flatten() for answer in answers], 1)
        shifts, factors = self._evidence.at(tasks, basis, torch.stack(scores, 1), deviations)
        columns = []
        for k, answer in enumerate(answers):
            shape = answer.centre.shape
            moved = latent.moved(answer, shifts[:, k].reshape(shape), factors[:, k].reshape(shape))
            columns.append(number_outputs(moved, self._options))
        outputs = {name: torch.stack([each[name].flatten() for each in columns], 1) for name in columns[0]}
        return {**outputs, "problem": problem_output(problems, cells)}


def export(
    answerers: Mapping[str, Answerer],
    coupling: Coupling,
    evidence: Evidence,
    path: Path,
    quantiles: list[float],
    level: float = LEVEL,
    horizon: int | None = None,
) -> None:
    """Write the graph as a new file at `path`. The last arguments are as for `Model.export`."""
    options = Options(quantiles, level, horizon=horizon)
    tasks = next(iter(answerers.values())).adapted.tasks
    with ExitStack() as devices:
        for answerer in answerers.values():
            devices.enter_context(on_the_cpu(answerer.trained.method))
        graph = _JointGraph(answerers, coupling, evidence, options)
        metadata = {"targets": list(answerers), "tasks": tasks, "level": options.level}
        write_graph(graph, graph.inputs, metadata, path)
