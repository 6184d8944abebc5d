"""Fitting each task of a support with a fitted method."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from taskwise.data.splits import Split
from taskwise.errors import TaskwiseError, listing
from taskwise.inference.adapted import Adapted
from taskwise.inference.batches import gathered
from taskwise.inference.heads import choose, has_choices
from taskwise.inference.left_out import left_out_errors
from taskwise.inference.support import Batch, Support
from taskwise.learners import Predictor
from taskwise.models.method import Method
from taskwise.models.trained import Trained
from taskwise.storage.folders import prefixed
from taskwise.uncertainty.calibration import Calibration


@torch.no_grad()
def adapt_support(trained: Trained, support: Support) -> tuple[Trained, Adapted]:
    """Fit each task. `trained` comes back with the support's classes, and calibrated if it was not."""
    if len(classes := support.likelihood.classes or []) < 2 and not support.likelihood.is_shared:
        only = listing(classes or ["none"])
        raise TaskwiseError(f"The support needs examples of two classes or more, and has one class: {only}.")
    method = trained.method.eval()
    if has_choices(trained, support):
        return _adapt_by_choice(trained, support)
    fits = ((batch.tasks, _task_tensors(method, batch, support)) for batch in support.batches(trained))
    tensors = gathered(fits, len(support.members))

    calibration = trained.calibration
    if (calibration is None or calibration.rough) and len(errors := left_out_errors(trained, support)) > 1:
        size = (round(float(tensors["shots"][0])), errors.outputs.shape[1])
        calibration = Calibration.of([{size: errors}], rough=True)
    trained = replace(
        trained.with_likelihood(support.likelihood), calibration=calibration, split=Split.empty()
    )
    return trained, Adapted(support.names, tensors, support)


def _adapt_by_choice(trained: Trained, support: Support) -> tuple[Trained, Adapted]:
    choice = choose(trained, support)
    variant, ways = choice.variant, choice.variant.examples.outputs
    predictor = variant.fit()
    _require_sound(predictor, support.names, np.zeros(1, int))
    shots = torch.tensor([len(support.codes) / ways], device=trained.method.device)
    tensors = {"shots": shots, "centres": variant.centres} | prefixed("fit", predictor.tensors)
    calibration = trained.calibration
    if calibration is None or calibration.rough:
        size = (round(float(shots)), ways)
        calibration = (
            Calibration.of([{size: variant.errors}], rough=True) if len(variant.errors) > 1 else None
        )
    trained = replace(
        variant.trained.with_likelihood(support.likelihood), calibration=calibration, split=Split.empty()
    )
    return trained, Adapted(support.names, tensors, support, choice)


def _task_tensors(method: Method, batch: Batch, support: Support) -> dict[str, Tensor]:
    """Return what `Adapted` holds for these tasks."""
    examples = batch.examples
    predictor = method.fit(examples)
    _require_sound(predictor, [*support.names, ""], batch.tasks)
    shots = support.likelihood.shots(examples.mask.sum(1).float(), examples.outputs)
    centres = examples.class_centres() if method.problem.classification else shots[:, None]
    return {"shots": shots, "centres": centres} | prefixed("fit", predictor.tensors)


def _require_sound(predictor: Predictor, names: list[str], tasks: np.ndarray) -> None:
    if not all(bool(tensor.sum().isfinite()) for tensor in predictor.tensors.values()):
        raise TaskwiseError("Fitting the support gave numbers that are not finite. Check it for huge values.")
    if predictor.converged is not None and not predictor.converged.all():
        failed = [names[task] or "this task" for task in tasks[~predictor.converged.cpu().numpy()]]
        raise TaskwiseError(
            f"The solver did not converge for {listing(failed)}, as happens with huge features. "
            "Scale them to about 1, or fit with --set encoder.unit_length=true."
        )
