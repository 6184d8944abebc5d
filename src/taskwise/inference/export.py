"""An adapted model as one ONNX file. docs/formats.md describes its inputs, outputs and metadata."""

import json
import logging
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, final

import torch
from torch import Tensor, nn

from taskwise.data.images.format import ImageFormat
from taskwise.data.tables.format import Column, TableFormat
from taskwise.errors import TaskwiseError
from taskwise.learners import Predictor
from taskwise.storage import atomic_file, require_new
from taskwise.trained import Trained


@final
class _Graph(nn.Module):
    """From raw inputs to answers. `scales` are each task's temperature, or the half-width of its interval."""

    def __init__(self, trained: Trained, predictor: Predictor, scales: Tensor | None) -> None:
        super().__init__()
        self.encoder, self._predictor = trained.meta.encoder, predictor
        self._format, self._targets = trained.preprocessing.inputs, trained.preprocessing.targets
        self._scales = None if scales is None else scales.float()
        self._tasks = len(next(iter(predictor.tensors.values())))

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        if isinstance(self._format, TableFormat):
            columns = [_features(c, cells) for c, cells in zip(self._format.columns, inputs, strict=False)]
            features = self.encoder(torch.cat(columns or [torch.zeros_like(inputs[-1][:, None]).float()], 1))
        else:
            features = self.encoder(self._format.tensor(inputs[0]))
        if self._tasks == 1:
            tasks, outputs = torch.zeros(1, dtype=torch.long), self._predictor(features[None])[0]
        else:
            tasks = inputs[-1].where((inputs[-1] >= 0) & (inputs[-1] < self._tasks), self._tasks - 1)
            outputs = self._predictor[tasks](features[:, None])[:, 0]
        if self._targets.classes:
            scaled = outputs if self._scales is None else outputs * self._scales[tasks][:, None]
            return outputs.argmax(1), scaled.softmax(1)
        prediction = outputs[:, 0].double() * self._targets.scale + self._targets.mean
        if self._scales is None:
            return (prediction,)
        return prediction, prediction - self._scales[tasks], prediction + self._scales[tasks]


def _features(column: Column, cells: Tensor) -> Tensor:
    """`Column.features`, in tensors."""
    if column.type == "category":
        known = (cells >= 0) & (cells < column.width)
        hot = (cells[:, None] == torch.arange(column.width)).float()
        return (hot - torch.tensor(list(column.shares.values()))) * known[:, None]
    low, high, mean, scale = torch.tensor(
        [column.low, column.high, column.mean, column.scale], dtype=torch.float64
    )
    missing = cells.isnan()
    standard = (torch.where(missing, mean, cells.maximum(low).minimum(high)) - mean) / scale
    return torch.stack([standard.float(), missing.float() - column.missing], 1)[:, : column.width]


def export(
    trained: Trained, tasks: Sequence[str], predictor: Predictor, scales: Tensor | None, path: Path
) -> None:
    require_new(path)
    try:
        import onnx
        import onnxscript  # noqa: F401
    except ImportError:
        raise TaskwiseError('Export needs ONNX. Install the extra: pip install ".[export]".') from None
    if trained.meta.device.type != "cpu":
        raise TaskwiseError('Export works on the CPU. Load the model with device="cpu".')
    examples, described = _inputs(trained, tasks)
    classes = trained.preprocessing.targets.classes
    outputs = (
        ["class_index", "probabilities"]
        if classes
        else ["prediction", "lower", "upper"][: 1 if scales is None else 3]
    )
    model = _traced(_Graph(trained, predictor, scales).eval(), examples, outputs)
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
    metadata = {"inputs": described, "labels": classes, "tasks": list(tasks)}
    onnx.helper.set_model_props(model, {key: json.dumps(value) for key, value in metadata.items()})
    with atomic_file(path) as partial:
        partial.write_bytes(model.SerializeToString())


def _traced(graph: nn.Module, examples: dict[str, Tensor], outputs: list[str]) -> Any:
    batch, logger = torch.export.Dim("batch"), logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            program = torch.onnx.export(
                graph,
                tuple(examples.values()),
                input_names=list(examples),
                output_names=outputs,
                dynamic_shapes={"inputs": tuple({0: batch} for _ in examples)},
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


def _inputs(trained: Trained, tasks: Sequence[str]) -> tuple[dict[str, Tensor], list[dict[str, Any]]]:
    """An example of each input, by name, and its description."""
    form, found = trained.preprocessing.inputs, []
    if isinstance(form, ImageFormat):
        about = f"RGB or grey pixels: the central {form.centre_crop:.0%} of the image, resized bicubically"
        about += "; first centre the strokes in a square 1.2 times their extent" * form.trim
        found.append(
            (
                torch.zeros(3, form.size, form.size, form.channels, dtype=torch.uint8),
                {"name": "images", "about": about},
            )
        )
    elif isinstance(form, TableFormat):
        for number, column in enumerate(form.columns):
            own: dict[str, Any] = {
                "name": f"column{number}",
                "column": column.name,
                "about": _ABOUT[column.type],
            }
            own |= {"categories": list(column.shares)} if column.shares else {}
            found.append((torch.zeros(3, dtype=torch.long if column.shares else torch.float64), own))
    else:
        found.append((torch.zeros(3, *form.shape), {"name": "x", "about": "the inputs as in training"}))
    if trained.meta.problem.outputs is not None:
        found.append(
            (
                torch.zeros(3, dtype=torch.long),
                {"name": "task", "about": "a position in `tasks`; -1 for a new task"},
            )
        )
    described = [
        own | {"type": str(t.dtype).removeprefix("torch."), "shape": ["batch", *t.shape[1:]]}
        for t, own in found
    ]
    return {own["name"]: tensor for tensor, own in found}, described


_ABOUT = {
    "number": "the number; NaN if missing",
    "date": "days since 1970-01-01; NaN if missing",
    "category": "a position in `categories`, which are in lower case; -1 if missing or not listed",
}
