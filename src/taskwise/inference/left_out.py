"""Leave-one-out errors: each support example is predicted from the other examples of its task."""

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

_REFIT_BUDGET = 5_000_000  # input values that all refits together may read, if there is no closed form
_LARGE_TASK = 1000  # a task with more rows is refitted only once, without a random twentieth of them


def left_out_errors(trained: Trained, support: Support, everything: bool = False) -> Errors:
    """Return the leave-one-out errors. If refits are costly, only a sample is scored, unless `everything`."""
    return left_out(trained, support, everything)[1]


@torch.no_grad()
def left_out(trained: Trained, support: Support, everything: bool = False) -> tuple[np.ndarray, Errors]:
    """Return the positions in the support of the examples that were scored, and their `left_out_errors`."""
    method, stride, rows, parts = trained.method.eval(), 1, [], []
    if may_sample := not (method.has_closed_form or everything):
        cost = support.width * sum(len(rows) ** 2 for rows in support.members)
        stride = min(cost // _REFIT_BUDGET + 1, len(support.codes) // 10 + 1)
    for batch in support.batches(trained):
        examples = batch.examples
        scored = method.predictable(examples) & (batch.rows % stride == 0).to(method.device)
        sizes = examples.mask.sum(1)
        if may_sample and ((sizes > _LARGE_TASK) | (sizes == 0)).all():
            drawn = torch.from_numpy(generator(0, "left out").random(scored.shape) < 0.05)
            scored = method.predictable(examples) & drawn.to(method.device)
            predictor = method.fit(replace(examples, mask=examples.mask & ~scored))
            prediction = Prediction(masked(predictor(examples.inputs, examples.times), examples.classes))
        else:
            prediction = Prediction(method.leave_one_out(examples, scored))
        is_regression = examples.classes is None
        distances = torch.zeros_like(examples.targets) if is_regression else held_out_strangeness(examples)
        parts.append(Errors.of(prediction, examples.targets, distances, support.likelihood.scale)[scored])
        rows.append(batch.rows[scored.cpu()])
    return torch.cat(rows).numpy(), Errors.joined(parts)
