"""An adapted model as one ONNX file. docs/formats.md describes its inputs, outputs and metadata."""

import json
import logging
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any, final

import torch
from torch import Tensor, nn

from taskwise.compute.devices import on_the_cpu
from taskwise.data.base import GraphInput
from taskwise.errors import TaskwiseError
from taskwise.inference.adapted import Adapted
from taskwise.inference.answering import Answerer
from taskwise.learners import Predictor
from taskwise.models.trained import Trained
from taskwise.storage import atomic_file, require_new
from taskwise.uncertainty.regions import Limits, Sets, region


@final
class _Graph(nn.Module):
    """From raw inputs, and last of them any task index, to answers."""

    def __init__(self, trained: Trained, adapted: Adapted, predictor: Predictor, limits: Limits) -> None:
        super().__init__()
        self.encoder, self._predictor, self._limits = trained.meta.encoder, predictor, limits
        self._format, self._targets = trained.format, trained.targets
        self._tasks, self._is_calibrated = len(limits.error), trained.calibration is not None
        self._clock = trained.clock
        self._latest = adapted.support.latest if adapted.support and limits.widening else None

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        rows = self._format.in_graph(list(inputs))
        features, tasks = self.encoder(rows), torch.zeros(1, dtype=torch.long)
        if self._tasks == 1:
            predictor, limits, features = self._predictor, self._limits, features[None]
        else:  # each query is a task of its own, with one row
            tasks = inputs[-1].where((inputs[-1] >= 0) & (inputs[-1] < self._tasks), self._tasks - 1)
            predictor, limits, features = self._predictor[tasks], self._limits[tasks], features[:, None]
        ahead = None
        if self._latest is not None:
            ahead = (self._clock(rows) - self._latest[tasks]).view(features.shape[:2])
        result = region(predictor.distribution(features), limits[:, None], self._targets, ahead)
        if isinstance(result, Sets):
            answers = [result.logits.argmax(2), result.probabilities]
        else:
            answers = (
                [result.expected, result.lower, result.upper] if self._is_calibrated else [result.expected]
            )
        return tuple(answer[0] if self._tasks == 1 else answer[:, 0] for answer in answers)


def export(answerer: Answerer, path: Path) -> None:
    """Write this model's graph as a new file at `path`."""
    trained, adapted, predictor = answerer.trained, answerer.adapted, answerer.predictor
    limits = trained.limits(adapted.tensors["shots"], 0.9)
    require_new(path)
    try:
        import onnx
        import onnxscript  # noqa: F401
    except ImportError:
        raise TaskwiseError('Export needs ONNX. Install the extra: pip install ".[export]".') from None
    inputs, classes = _inputs(trained), trained.targets.classes
    bounds = [] if trained.calibration is None else ["lower", "upper"]
    outputs = ["class_index", "probabilities"] if classes else ["prediction", *bounds]
    beside = {
        path.with_suffix(f".{given.name}.{end}" if len(inputs) > 1 else f".{end}"): text
        for given in inputs
        for end, text in given.beside.items()
    }
    for file in beside:
        require_new(file)
    predictor = replace(predictor, tensors={name: t.cpu() for name, t in predictor.tensors.items()})
    with on_the_cpu(trained.meta):
        model = _traced(_Graph(trained, adapted, predictor, limits).eval(), inputs, outputs)
    if classes:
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
    metadata = {"inputs": list(map(_described, inputs)), "labels": classes, "tasks": adapted.tasks}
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


def _inputs(trained: Trained) -> list[GraphInput]:
    inputs = trained.format.graph_inputs()
    if trained.meta.problem.outputs is None:
        return inputs
    about = "a position in `tasks`; -1 for a new task"
    return [*inputs, GraphInput("task", torch.zeros(3, dtype=torch.long), {"about": about})]


def _described(given: GraphInput) -> dict[str, Any]:
    kind, shape = str(given.example.dtype).removeprefix("torch."), ["batch", *given.example.shape[1:]]
    shape = ["batch", "any"] if given.free_width else shape
    return {"name": given.name, **given.metadata, "type": kind, "shape": shape}
