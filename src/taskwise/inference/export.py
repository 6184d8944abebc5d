"""An adapted model as one ONNX file. docs/formats.md describes its inputs, outputs and metadata."""

import json
import logging
import warnings
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import Any, final

import torch
from torch import Tensor, nn

from taskwise.compute.devices import on_the_cpu
from taskwise.data.base import GraphInput
from taskwise.data.extrapolation import FURTHEST, drift
from taskwise.data.tables.cells import header_key
from taskwise.errors import TaskwiseError
from taskwise.inference.answering import Answerer
from taskwise.inference.table import quantile_name
from taskwise.likelihoods.distribution import ClassDistribution, Distribution
from taskwise.models.trained import Trained
from taskwise.storage import atomic_file, require_new


@final
class Graph(nn.Module):
    """From raw inputs, and last of them any task index, to answers."""

    def __init__(self, answerer: Answerer, inputs: list[GraphInput], quantiles: list[float]) -> None:
        super().__init__()
        self._quantiles = quantiles
        self._trained, predictor = answerer.trained, answerer.predictor
        self.encoder = self._trained.method.encoder
        self._predictor = replace(predictor, tensors={name: t.cpu() for name, t in predictor.tensors.items()})
        self._sizes = self._trained.sizes(answerer.adapted.tensors["shots"])
        self._latest, data = torch.from_numpy(answerer.latest), self._trained.config.data
        self._order, self._weight = _input_of(data.order, inputs), _input_of(data.weight, inputs)

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        answer = self.answer(*inputs)
        if isinstance(answer, ClassDistribution):
            answers = [answer.logits.argmax(2), answer.mean]
        else:
            answers = [answer.mean, *(answer.interval() if self._trained.calibration else ())]
            answers += [answer.quantile(probability) for probability in self._quantiles]
        return tuple(each[0] if len(self._sizes) == 1 else each[:, 0] for each in answers)

    def answer(self, *inputs: Tensor) -> Distribution:
        """Answer (1, batch) queries if the model has only the prior, and otherwise (batch, 1)."""
        trained, count = self._trained, len(self._sizes)
        features = self.encoder(trained.format.in_graph(list(inputs)))
        tasks: Tensor | slice
        if count == 1:
            tasks, features = slice(None), features[None]
        else:  # each query is a task of its own, with one row
            tasks = inputs[-1].where((inputs[-1] >= 0) & (inputs[-1] < count), count - 1)
            features = features[:, None]
        shape, times, ahead = features.shape[:2], None, None
        distances = [each.view(shape) for each in trained.format.distances(list(inputs)).values()]
        distance = reduce(torch.maximum, distances) if distances else None
        unanswered = None if distance is None else distance > FURTHEST
        if self._order is not None:
            order = trained.format.times_in_graph(inputs[self._order], trained.config.data).view(shape)
            times, ahead = (
                trained.scenario.clock(order),
                trained.scenario.steps_ahead(order, self._latest[tasks, None]),
            )
        if ahead is not None:
            unanswered = ahead.isnan() if unanswered is None else ahead.isnan() | unanswered
        prediction = self._predictor[tasks].distribution(features, times)
        if unanswered is not None:
            prediction = replace(
                prediction, mean=prediction.mean.masked_fill(unanswered[..., None], torch.nan)
            )
        drifts = None if distance is None else drift(distance)
        weights = None
        if self._weight is not None:
            weights = inputs[self._weight].view(shape) / trained.preprocessing.mean_weight
        return trained.distribution(prediction, self._sizes[tasks, None], ahead, drifts, weights)


def _input_of(column: str | None, inputs: list[GraphInput]) -> int | None:
    """Find which of the inputs is this column of numbers, if any is."""
    numbers = {
        header_key(i.metadata.get("column")): n for n, i in enumerate(inputs) if i.example.is_floating_point()
    }
    return None if column is None else numbers.get(header_key(column))


def export(answerer: Answerer, path: Path, quantiles: list[float]) -> None:
    """Write this model's graph as a new file at `path`, with a further output for each of the `quantiles`."""
    trained, adapted = answerer.trained, answerer.adapted
    inputs, classes = graph_inputs(trained), trained.likelihood.classes
    bounds = [] if trained.calibration is None else ["lower", "upper"]
    outputs = (
        ["class_index", "probabilities"]
        if classes
        else ["prediction", *bounds, *map(quantile_name, quantiles)]
    )
    with on_the_cpu(trained.method):
        metadata = {"labels": classes, "tasks": adapted.tasks}
        write_graph(Graph(answerer, inputs, quantiles), inputs, outputs, metadata, path)


def write_graph(
    graph: nn.Module, inputs: list[GraphInput], outputs: list[str], metadata: dict[str, Any], path: Path
) -> None:
    """Trace a graph into a new file. If the `metadata` has `labels`, an output names the predicted one."""
    require_new(path)
    try:
        import onnx
        import onnxscript  # noqa: F401
    except ImportError:
        raise TaskwiseError('Export needs ONNX. Install the extra: pip install ".[export]".') from None
    beside = {
        path.with_suffix(f".{given.name}.{end}" if len(inputs) > 1 else f".{end}"): text
        for given in inputs
        for end, text in given.beside.items()
    }
    for file in beside:
        require_new(file)
    model = _traced(graph.eval(), inputs, outputs)
    if classes := metadata.get("labels"):
        names = onnx.helper.make_tensor(
            "label_names", onnx.TensorProto.STRING, [len(classes)], [str(c).encode() for c in classes]
        )
        model.graph.initializer.append(names)
        model.graph.node.append(onnx.helper.make_node("Gather", ["label_names", "class_index"], ["label"]))
        model.graph.output.append(
            onnx.helper.make_tensor_value_info("label", onnx.TensorProto.STRING, ["batch"])
        )
    for node in model.graph.node:
        del node.metadata_props[:]  # stack traces, with the paths of the machine that exported
    metadata = {"inputs": list(map(_described, inputs))} | metadata
    onnx.helper.set_model_props(model, {key: json.dumps(value) for key, value in metadata.items()})
    for file, text in beside.items():
        with atomic_file(file) as partial:
            partial.write_text(text, "utf-8")
    with atomic_file(path) as partial:
        partial.write_bytes(model.SerializeToString())


def _traced(graph: nn.Module, inputs: list[GraphInput], outputs: list[str]) -> Any:
    batch, logger = torch.export.Dim("batch"), logging.getLogger("torch.onnx")
    axes = [{0: batch, 1: torch.export.Dim.DYNAMIC} if given.free_width else {0: batch} for given in inputs]
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            program = torch.onnx.export(
                graph,
                tuple(given.example for given in inputs),
                input_names=[given.name for given in inputs],
                output_names=outputs,
                dynamic_shapes={"inputs": tuple(axes)},
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().splitlines()[0][:200]
        raise TaskwiseError(
            f"PyTorch cannot export this network ({cause}). Use the model folder instead."
        ) from error
    finally:
        logger.setLevel(level)
    assert program is not None
    if any(given.shape and given.shape.is_static() for given in program.model.graph.inputs):
        raise TaskwiseError("PyTorch can export this network for one batch size only. Use the model folder.")
    return program.model_proto


def graph_inputs(trained: Trained) -> list[GraphInput]:
    """List the inputs of this method's graph."""
    inputs, data = trained.format.graph_inputs(), trained.config.data
    if trained.scenario.extrapolates and _input_of(data.order, inputs) is None:
        metadata = {"column": data.order, "about": "the order column; dates in days since 1970"}
        inputs = [*inputs, GraphInput("time", torch.zeros(3, dtype=torch.float64), metadata)]
    if data.weight is not None and not trained.likelihood.classes:
        metadata = {"column": data.weight, "about": "the row's weight; NaN if it is not known"}
        inputs = [*inputs, GraphInput("weight", torch.ones(3, dtype=torch.float64), metadata)]
    if not trained.likelihood.is_shared:
        return inputs
    about = "a position in `tasks`; -1 for a new task"
    return [*inputs, GraphInput("task", torch.zeros(3, dtype=torch.long), {"about": about})]


def _described(given: GraphInput) -> dict[str, Any]:
    kind, shape = str(given.example.dtype).removeprefix("torch."), ["batch", *given.example.shape[1:]]
    shape = ["batch", "any"] if given.free_width else shape
    return {"name": given.name, **given.metadata, "type": kind, "shape": shape}
