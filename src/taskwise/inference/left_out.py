"""Each support example, predicted from the other examples of its task."""

from dataclasses import replace

import numpy as np
import torch

from taskwise.compute.randomness import generator
from taskwise.inference.support import Support
from taskwise.learners import Prediction
from taskwise.likelihoods.losses import masked
from taskwise.models.trained import Trained
from taskwise.uncertainty.calibration import Errors
from taskwise.uncertainty.novelty import held_out_strangeness

_REFITTED = 5_000_000  # input numbers that leave-one-out may refit on, without a closed form
LARGE_TASK = 1000
"""A task with more rows than this leaves out a twentieth at once, as a refit for each is too slow."""


def left_out_errors(trained: Trained, support: Support, everything: bool = False) -> Errors:
    """Return the examples' errors. Where refits are many, an even sample will do unless `everything`."""
    return left_out(trained, support, everything)[1]


@torch.no_grad()
def left_out(trained: Trained, support: Support, everything: bool = False) -> tuple[np.ndarray, Errors]:
    """Return the positions of the examples that were left out, and their `left_out_errors`."""
    method, stride, rows, parts = trained.method.eval(), 1, [], []
    if not (method.has_closed_form or everything):
        cost = support.width * sum(len(rows) ** 2 for rows in support.members)
        stride = min(cost // _REFITTED + 1, len(support.codes) // 10 + 1)
    for batch in support.batches(trained):
        examples = batch.examples
        asked = method.predictable(examples) & (batch.rows % stride == 0).to(method.device)
        sizes = examples.mask.sum(1)
        if not (method.has_closed_form or everything) and ((sizes > LARGE_TASK) | (sizes == 0)).all():
            drawn = torch.from_numpy(generator(0, "left out").random(asked.shape) < 0.05)
            asked = method.predictable(examples) & drawn.to(method.device)
            predictor = method.fit(replace(examples, mask=examples.mask & ~asked))
            prediction = Prediction(masked(predictor(examples.inputs, examples.times), examples.classes))
        else:
            prediction = Prediction(method.leave_one_out(examples, asked))
        numbers = examples.classes is None
        distances = torch.zeros_like(examples.targets) if numbers else held_out_strangeness(examples)
        parts.append(Errors.of(prediction, examples.targets, distances, support.likelihood.scale)[asked])
        rows.append(batch.rows[asked.cpu()])
    return torch.cat(rows).numpy(), Errors.joined(parts)
