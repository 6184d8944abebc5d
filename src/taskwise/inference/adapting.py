"""`adapt`: from a trained metalearner and a few labelled examples to a model."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from taskwise.data.reading import read
from taskwise.data.splits import Split
from taskwise.errors import TaskwiseError, listing
from taskwise.inference.adapted import Adapted
from taskwise.inference.batches import joined
from taskwise.inference.left_out import left_out_errors
from taskwise.inference.model import Model
from taskwise.inference.notes import Notes, summarised
from taskwise.inference.support import Batch, Support
from taskwise.metalearner import MetaLearner
from taskwise.storage.folders import prefixed
from taskwise.trained import Trained
from taskwise.uncertainty.calibration import Calibration
from taskwise.uncertainty.novelty import class_centres


@torch.no_grad()
def adapt_to(trained: Trained, given: Any) -> Model:
    """Fit each task of the labelled examples `given`, in any form that `read` takes."""
    config = trained.config.data
    reading = trained.reading(target=config.target or "y", task=config.task or "task", order=None)
    support, meta = Support.of(trained, read(given, reading, training=False)), trained.meta.eval()
    order, fits, hyperparameters, trust = [], [], [], torch.ones(len(support.codes))
    for batch in support.batches(meta):
        order.append(batch.tasks)
        fits.append(_task_tensors(meta, batch, support.names))
        psi, mask = meta.policy(batch.examples), batch.examples.mask
        hyperparameters.append(summarised(psi, meta))
        if "weights" in psi:
            typical = psi["weights"].masked_fill(~mask, torch.nan).nanmedian(1, keepdim=True).values
            trust[batch.rows[mask.cpu()]] = (psi["weights"] / typical)[mask].cpu()
    back = np.argsort(np.concatenate(order))
    tensors = {name: joined([fit[name] for fit in fits])[back] for name in fits[0]}

    errors, calibration = left_out_errors(meta, support), trained.calibration
    if calibration is None and len(errors) > 1:
        size = (round(float(tensors["shots"][0])), errors.outputs.shape[1])
        calibration = Calibration.of([{size: errors}], rough=True)
    distrusted = {support.data.name(row): float(trust[row]) for row in np.flatnonzero(trust < 0.5).tolist()}
    notes = Notes.of(pd.concat(hyperparameters).iloc[back[: len(support.names)]], distrusted, errors)
    trained = replace(trained.with_targets(support.targets), calibration=calibration, split=Split.empty())
    return Model(trained, Adapted(support.names, tensors), notes)


def _task_tensors(meta: MetaLearner, batch: Batch, names: list[str]) -> dict[str, Tensor]:
    """What `Adapted` holds for these tasks."""
    examples = batch.examples
    predictor = meta.fit(examples)
    if not all(bool(tensor.isfinite().all()) for tensor in predictor.tensors.values()):
        raise TaskwiseError("Fitting the support gave numbers that are not finite. Check it for huge values.")
    if predictor.converged is not None and not predictor.converged.all():
        failed = [names[task] or "this task" for task in batch.tasks[~predictor.converged.cpu().numpy()]]
        raise TaskwiseError(
            f"The solver did not converge for {listing(failed)}, as happens with huge features. "
            "Scale them to about 1, or fit with --set encoder.unit_length=true."
        )
    shots = examples.mask.sum(1) / (examples.outputs if meta.problem.outputs is None else 1)
    centres = class_centres(examples) if meta.problem.classification else shots[:, None]
    return {"shots": shots, "centres": centres} | prefixed("fit", predictor.tensors)
