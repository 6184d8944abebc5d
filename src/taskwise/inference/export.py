"""An adapted model as one ONNX file. docs/serving.md describes its inputs, outputs and metadata.

PyTorch traces the model's `Graph`, which takes and gives numbers. The operators that read and write strings
are then put before and after it.
"""

import json
import logging
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any, final
from urllib.parse import quote

import torch
from torch import Tensor, nn

from taskwise.compute.devices import on_the_cpu
from taskwise.data.base import GraphInput
from taskwise.errors import TaskwiseError
from taskwise.inference.answering import Answerer
from taskwise.inference.graph import Graph, Options, Words
from taskwise.likelihoods.distribution import LEVEL
from taskwise.storage import atomic_file, require_new

try:
    import onnx
    from onnxscript import ir, opset20, optimizer

    from taskwise.inference.wiring import OPSET, wire
except ImportError:
    raise TaskwiseError('Export needs ONNX. Install the extra: pip install ".[export]".') from None


def export(
    answerer: Answerer,
    path: Path,
    quantiles: list[float],
    level: float = LEVEL,
    abstain: bool = False,
    horizon: int | None = None,
) -> None:
    """Write this model's graph as a new file at `path`. The other arguments are as for `Model.export`."""
    options = Options(quantiles, level, abstain, horizon)
    metadata = {"labels": answerer.trained.likelihood.classes, "tasks": answerer.adapted.tasks}
    with on_the_cpu(answerer.trained.method):
        graph = Graph(answerer, options)
        write_graph(graph, graph.inputs.traced, metadata | {"level": options.level}, path)


def write_graph(graph: nn.Module, inputs: list[GraphInput], metadata: dict[str, Any], path: Path) -> None:
    """Trace a module that gives `Outputs` into a new file, with any tokenizers beside it."""
    require_new(path)
    beside, inputs = _files_beside(path, inputs)
    for file in beside:
        require_new(file)
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        outputs = graph.eval()(*(given.example for given in inputs))
        model = _traced(_Positions(graph).eval(), inputs, list(outputs))
    words = {name: output.words for name, output in outputs.items() if isinstance(output, Words)}
    metadata = {"inputs": wire(model, inputs, words)} | metadata
    onnx.helper.set_model_props(model, {key: json.dumps(value) for key, value in metadata.items()})
    for file, text in beside.items():
        with atomic_file(file) as partial:
            partial.write_text(text, "utf-8")
    with atomic_file(path) as partial:
        partial.write_bytes(model.SerializeToString())


def _files_beside(path: Path, inputs: list[GraphInput]) -> tuple[dict[Path, str], list[GraphInput]]:
    """Name the inputs' further files, and give the inputs with those names in their metadata."""
    files: dict[Path, str] = {}
    described = []
    for given in inputs:
        stem = f"{quote(given.name, safe='')}." if len(inputs) > 1 else ""  # a header may hold a slash
        named = {end: path.with_suffix(f".{stem}{end}") for end in given.beside}
        files |= {file: given.beside[end] for end, file in named.items()}
        names = {Path(end).stem: file.name for end, file in named.items()}
        described.append(replace(given, metadata=given.metadata | names))
    return files, described


@final
class _Positions(nn.Module):
    """Gives a graph's outputs as a tuple of tensors, with positions for words."""

    def __init__(self, graph: nn.Module) -> None:
        super().__init__()
        self.answering = graph

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        outputs = self.answering(*inputs).values()
        return tuple(each.positions.clone() if isinstance(each, Words) else each for each in outputs)


def _distances(first: Any, second: Any, power: float, mode: int | None = None) -> Any:
    """Euclidean `torch.cdist`, which PyTorch cannot translate."""
    if power != 2:
        raise NotImplementedError(f"cdist with p={power}")
    differences = opset20.Sub(opset20.Unsqueeze(first, [-2]), opset20.Unsqueeze(second, [-3]))
    return opset20.ReduceL2(differences, [-1], keepdims=0)


def _traced(graph: nn.Module, inputs: list[GraphInput], outputs: list[str]) -> Any:
    batch, logger = torch.export.Dim("batch"), logging.getLogger("torch.onnx")
    axes = [{0: batch, 1: torch.export.Dim.DYNAMIC} if given.free_width else {0: batch} for given in inputs]
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        program = torch.onnx.export(
            graph,
            tuple(given.example.clone() for given in inputs),
            input_names=[f"input{number}" for number in range(len(inputs))],
            output_names=outputs,
            opset_version=OPSET,
            dynamic_shapes={"inputs": tuple(axes)},
            custom_translation_table={torch.ops.aten._cdist_forward.default: _distances},
            optimize=False,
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
    _simplify(program.model)
    return program.model_proto


def _simplify(model: Any) -> None:
    """Optimise as the exporter would, but fuse no operators: that can lose a constant, and runtimes fuse."""
    passes = ir.passes.common
    optimizer.inline(model)
    optimizer.fold_constants(model, onnx_shape_inference=True)
    ir.passes.Sequential(
        passes.RemoveUnusedNodesPass(),
        passes.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0),
        passes.DeduplicateInitializersPass(),
        passes.CommonSubexpressionEliminationPass(),
        passes.OutputFixPass(),
        passes.NameFixPass(),
    )(model)
