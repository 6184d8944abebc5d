"""Each support example, predicted from the other examples of its task."""

from dataclasses import replace

import numpy as np
import torch

from taskwise.compute.randomness import generator
from taskwise.inference.support import Support
from taskwise.learners import Prediction
from taskwise.learners.base import masked
from taskwise.models.metalearner import MetaLearner
from taskwise.uncertainty.calibration import Errors
from taskwise.uncertainty.novelty import held_out_strangeness

_REFITTED = 5_000_000  # input numbers that leave-one-out may refit on, without a closed form
LARGE_TASK = 1000
"""Refits for more rows than this are dear, and a twentieth of them hardly missed: those go out together."""


def left_out_errors(meta: MetaLearner, support: Support, everything: bool = False) -> Errors:
    """The errors of all examples or, where that takes many refits, of an even sample unless `everything`."""
    return left_out(meta, support, everything)[1]


@torch.no_grad()
def left_out(meta: MetaLearner, support: Support, everything: bool = False) -> tuple[np.ndarray, Errors]:
    """As `left_out_errors`, after the positions of the examples that the errors are of."""
    stride, rows, parts = 1, [], []
    if not (meta.has_closed_form or everything):
        cost = support.width * sum(len(rows) ** 2 for rows in support.members)
        stride = min(cost // _REFITTED + 1, len(support.codes) // 10 + 1)
    for batch in support.batches(meta):
        examples = batch.examples
        asked = meta.predictable(examples) & (batch.rows % stride == 0).to(meta.device)
        sizes = examples.mask.sum(1)
        if not (meta.has_closed_form or everything) and ((sizes > LARGE_TASK) | (sizes == 0)).all():
            drawn = torch.from_numpy(generator(0, "left out").random(asked.shape) < 0.05)
            asked = meta.predictable(examples) & drawn.to(meta.device)
            predictor = meta.fit(replace(examples, mask=examples.mask & ~asked))
            prediction = Prediction(masked(predictor(examples.inputs), examples.classes))
        else:
            prediction = Prediction(meta.leave_one_out(examples, asked))
        numbers = examples.classes is None
        distances = torch.zeros_like(examples.targets) if numbers else held_out_strangeness(examples)
        parts.append(Errors.of(prediction, examples.targets, distances, support.targets.scale)[asked])
        rows.append(batch.rows[asked.cpu()])
    return torch.cat(rows).numpy(), Errors.joined(parts)
