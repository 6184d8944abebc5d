"""A model of several targets as one ONNX file: each target's own graph, and the coupling after them."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import final

import torch
from torch import Tensor, nn

from taskwise.compute.devices import on_the_cpu
from taskwise.data.base import GraphInput
from taskwise.inference.answering import Answerer
from taskwise.inference.export import Graph, graph_inputs, write_graph
from taskwise.inference.table import quantile_name
from taskwise.joint import latent
from taskwise.joint.coupling import Coupling, Evidence
from taskwise.likelihoods.distribution import NumberDistribution


@final
class _JointGraph(nn.Module):
    """From the inputs of all targets' graphs, and then each target's cell, to answers."""

    def __init__(
        self, answerers: list[Answerer], coupling: Coupling, evidence: Evidence, quantiles: list[float]
    ) -> None:
        super().__init__()
        self._own = [graph_inputs(answerer.trained) for answerer in answerers]
        self.graphs = nn.ModuleList(Graph(a, own, []) for a, own in zip(answerers, self._own, strict=True))
        self.shared = _merged(self._own)
        self._format, self._coupling, self._evidence = answerers[0].trained.format, coupling, evidence
        self._quantiles = quantiles

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        given, count = dict(zip(self.shared, inputs, strict=False)), len(self._evidence.shift)
        by_target = [[self._recoded(given[_key(each)], each) for each in own] for own in self._own]
        shape = (1, -1) if count == 1 else (-1, 1)  # as `Graph` lays its queries out
        answers, scores = [], []
        for graph, own, cells in zip(self.graphs, by_target, inputs[len(given) :], strict=True):
            assert isinstance(graph, Graph)
            answer = graph.answer(*own)
            assert isinstance(answer, NumberDistribution)
            answers.append(answer)
            scores.append(latent.scores(answer, cells.view(shape)).flatten())
        tasks = given["task"].where((given["task"] >= 0) & (given["task"] < count), count - 1)
        basis = self._coupling.basis(self._format.in_graph(by_target[0]))
        deviations = torch.stack([latent.deviations(answer).flatten() for answer in answers], 1)
        shifts, factors = self._evidence.at(tasks, basis, torch.stack(scores, 1), deviations)
        columns = []
        for k, answer in enumerate(answers):
            moved = latent.moved(answer, shifts[:, k].reshape(shape), factors[:, k].reshape(shape))
            columns.append([moved.mean, *moved.interval(), *map(moved.quantile, self._quantiles)])
        return tuple(
            torch.stack([each.flatten() for each in output], 1) for output in zip(*columns, strict=True)
        )

    def _recoded(self, cells: Tensor, own: GraphInput) -> Tensor:
        """Turn positions among all targets' categories into positions among one target's own."""
        if "categories" not in own.metadata:
            return cells
        places = {category: place for place, category in enumerate(own.metadata["categories"])}
        table = [places.get(category, -1) for category in self.shared[_key(own)].metadata["categories"]]
        return torch.tensor([*table, -1])[cells.where((cells >= 0) & (cells < len(table)), len(table))]


def export(
    answerers: Mapping[str, Answerer],
    coupling: Coupling,
    evidence: Evidence,
    path: Path,
    quantiles: list[float],
) -> None:
    """Write the graph as a new file at `path`, with a further output for each of the `quantiles`."""
    graph, about = (
        _JointGraph(list(answerers.values()), coupling, evidence, quantiles),
        "NaN if it is not known",
    )
    cells = [
        GraphInput(f"target{n}", torch.zeros(3, dtype=torch.float64), {"column": target, "about": about})
        for n, target in enumerate(answerers)
    ]
    outputs = ["prediction", "lower", "upper", *map(quantile_name, quantiles)]
    metadata = {"targets": list(answerers), "tasks": next(iter(answerers.values())).adapted.tasks}
    with ExitStack() as devices:
        for answerer in answerers.values():
            devices.enter_context(on_the_cpu(answerer.trained.method))
        write_graph(graph, [*graph.shared.values(), *cells], outputs, metadata, path)


def _key(given: GraphInput) -> str:
    """Identify an input across targets. One may read a column as numbers, and another as categories."""
    return f"{given.metadata['column']} {given.example.dtype}" if "column" in given.metadata else given.name


def _merged(by_target: list[list[GraphInput]]) -> dict[str, GraphInput]:
    """List each input once. Targets are trained on different rows, so their columns and categories differ."""
    merged: dict[str, GraphInput] = {}
    for given in sorted((each for own in by_target for each in own), key=lambda each: each.name == "task"):
        name = f"column{len(merged)}" if given.name.startswith("column") else given.name
        known = merged.setdefault(_key(given), replace(given, name=name, metadata=dict(given.metadata)))
        if "categories" in given.metadata:
            both = [*known.metadata["categories"], *given.metadata["categories"]]
            known.metadata["categories"] = list(dict.fromkeys(both))
    return merged
