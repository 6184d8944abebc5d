"""`adapt`: from a fitted metalearner and a few labelled examples to a model."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from taskwise.data.collection import Collection
from taskwise.data.pool import warn_of_unreadable
from taskwise.data.reading import read
from taskwise.data.splits import Split
from taskwise.data.tables.collect import ONE_TASK
from taskwise.data.targets import Targets
from taskwise.episodes import Examples
from taskwise.episodes.members import group_rows
from taskwise.errors import TaskwiseError, listing
from taskwise.evaluation import Calibration, Evaluation
from taskwise.evaluation.intervals import wilson
from taskwise.inference.batches import joined, padded
from taskwise.inference.model import Adapted, Model
from taskwise.inference.notes import Notes
from taskwise.inference.queries import features_of
from taskwise.learners import Predictor
from taskwise.learners.base import masked
from taskwise.metalearner import MetaLearner
from taskwise.trained import Trained
from taskwise.uncertainty.calibration import Errors, class_centres, held_out_strangeness

_NUMBERS = 2_000_000  # input numbers in one batch of tasks
_REFITTED = 5_000_000  # input numbers that leave-one-out may refit on, without a closed form


@dataclass(frozen=True)
class _Support:
    """Encoded examples by task. Where tasks share their outputs, an empty last task gives the prior."""

    data: Collection
    features: Tensor
    targets: Targets
    codes: Tensor
    names: list[str]
    members: list[np.ndarray]

    @classmethod
    def of(cls, trained: Trained, data: Collection) -> Self:
        features, unreadable = features_of(trained, data.inputs)
        if unreadable:
            warn_of_unreadable(data, unreadable)
            kept = np.setdiff1d(np.arange(len(data)), list(unreadable))
            data, features = data[kept], features[kept]
        targets, shared = trained.preprocessing.targets, trained.meta.problem.outputs is not None
        if not shared:
            targets = Targets.of_classes(data.labels)
            if len(targets.classes or ()) < 2:
                found = listing(targets.classes or ["none"])
                raise TaskwiseError(
                    f"The support needs examples of two classes or more, and has one class: {found}."
                )
        tasks = data.tasks if shared and data.tasks is not None else np.full(len(data), ONE_TASK)
        which, names = pd.factorize(tasks)
        codes = torch.from_numpy(targets.encode(data.labels))
        return cls(
            data, features, targets, codes, list(map(str, names)), group_rows(which, len(names) + shared)
        )

    def batches(self, device: torch.device) -> Iterator[tuple[np.ndarray, Tensor, Examples]]:
        width, ways = max(self.features[0].numel(), 32), len(self.targets.classes or ()) or None
        for tasks, places, mask in padded(self.members, _NUMBERS // width):
            rows = torch.from_numpy(places)
            examples = Examples.of(rows, self.codes[rows], torch.from_numpy(mask), ways)
            yield tasks, rows, examples.map(lambda rows: self.features[rows]).to(device)

    def name(self, row: int) -> str:
        inputs, kind = self.data.inputs, self.data.kind
        return (
            inputs.name(row) if kind == "images" else f"row {inputs.index[row] if kind == 'table' else row}"
        )


@torch.no_grad()
def adapt_to(trained: Trained, given: Any) -> Model:
    config = trained.config.data
    named = trained.reading(target=config.target or "y", task=config.task or "task", order=None)
    support = _Support.of(trained, read(given, named, training=False))
    meta, shared = trained.meta.eval(), trained.meta.problem.outputs is not None
    order, fits, chosen, weights = [], [], [], torch.ones(len(support.codes))
    for tasks, rows, examples in support.batches(meta.device):
        predictor, psi = meta.fit(examples), meta.policy(examples)
        _require_sound(predictor, support.names, tasks)
        shots = examples.mask.sum(1) / (1 if shared else examples.outputs)
        centres = class_centres(examples) if meta.problem.classification else shots[:, None]
        fits.append(
            {"shots": shots, "centres": centres} | {f"fit.{n}": t for n, t in predictor.tensors.items()}
        )
        chosen.append(summarised(psi, meta))
        order.append(tasks)
        if "weights" in psi:
            typical = psi["weights"].masked_fill(~examples.mask, torch.nan).nanmedian(1, keepdim=True).values
            weights[rows[examples.mask.cpu()]] = (psi["weights"] / typical)[examples.mask].cpu()
    back = np.argsort(np.concatenate(order))
    tensors = {name: joined([fit[name] for fit in fits])[back] for name in fits[0]}
    errors = _left_out(meta, support)
    calibration = trained.calibration
    if calibration is None and len(errors.targets) > 1:
        size = (round(float(tensors["shots"][0])), errors.outputs.shape[1])
        calibration = Calibration.of([{size: errors}], rough=True)
    notes = Notes.of(
        pd.concat(chosen).iloc[back[: len(support.names)]],
        {support.name(row): float(weights[row]) for row in np.flatnonzero(weights < 0.5).tolist()},
        errors,
    )
    preprocessing = trained.preprocessing.model_copy(update={"targets": support.targets})
    own = replace(trained, preprocessing=preprocessing, calibration=calibration, split=Split([], [], []))
    return Model(own, Adapted(support.names, tensors), notes)


def _require_sound(predictor: Predictor, names: list[str], tasks: np.ndarray) -> None:
    if not all(bool(tensor.isfinite().all()) for tensor in predictor.tensors.values()):
        raise TaskwiseError("Fitting the support gave numbers that are not finite. Check it for huge values.")
    if predictor.converged is not None and not predictor.converged.all():
        failed = [names[task] or "this task" for task in tasks[~predictor.converged.cpu().numpy()]]
        raise TaskwiseError(
            f"The solver did not converge for {listing(failed)}, as happens with huge features. "
            "Scale them to about 1, or fit with --set encoder.unit_length=true."
        )


def summarised(psi: dict[str, Tensor], meta: MetaLearner) -> pd.DataFrame:
    """A number for each hyperparameter that a policy may set: its value, or a vector's root mean square."""
    declared = meta.learner.hyperparameters
    shown = {name: psi[name] for name, spec in declared.items() if spec.reach and not spec.per_example}
    sizes = {n: v if v.ndim == 1 else v.flatten(1).square().mean(1).sqrt() for n, v in shown.items()}
    return pd.DataFrame(
        {name: v.cpu().numpy() for name, v in sizes.items()}, range(len(next(iter(psi.values()))))
    )


def _left_out(meta: MetaLearner, support: _Support, everything: bool = False) -> Errors:
    """Support examples predicted from the others: all of them, or an even sample where that needs refits."""
    cost = support.features[0].numel() * sum(len(rows) ** 2 for rows in support.members)
    stride = (
        1
        if meta.has_closed_form or everything
        else min(math.ceil(cost / _REFITTED), len(support.codes) // 10 + 1)
    )
    parts, scale = [], support.targets.scale
    for _, rows, examples in support.batches(meta.device):
        asked = meta.predictable(examples) & (rows % stride == 0).to(meta.device)
        outputs, truths = masked(meta.leave_one_out(examples, asked), examples.classes), examples.targets
        if examples.classes is None:
            values = outputs * scale, truths * scale, torch.zeros_like(truths)
        else:
            values = outputs, truths, held_out_strangeness(examples)
        parts.append(Errors(*(value[asked].cpu() for value in values)))
    return Errors.joined(parts)


@torch.no_grad()
def leave_one_out_evaluation(trained: Trained, data: Collection) -> Evaluation:
    """For a folder too small for episodes: each example is classified from all the others."""
    support = _Support.of(trained, data)
    errors, labels = _left_out(trained.meta.eval(), support, everything=True), support.targets.labels()
    if not len(errors.targets):
        raise TaskwiseError("Each class has a single example, so none can be left out. Add a second of each.")
    pairs = pd.DataFrame(
        {"true": labels[errors.targets.numpy()], "said": labels[errors.outputs.argmax(1).numpy()]}
    )
    right = pairs["true"] == pairs["said"]
    low, high = wilson(int(right.sum()), len(right))
    mean, mistakes = float(right.mean()), Counter(pairs[~right].astype(str).itertuples(index=False))
    half = max(mean - low, high - mean)
    return Evaluation(
        *("accuracy", mean, half, half, len(right)),
        setting=f"{len(right)} examples of {len(labels)} classes, each left out in turn",
        verdict=f"There are too few examples for episodes. The 95% interval is {low:.0%} to {high:.0%}.",
        by_unit={
            str(name): float(share) for name, share in right.groupby(pairs["true"].astype(str)).mean().items()
        },
        confusions=[(true, said, count) for (true, said), count in mistakes.most_common()],
    )
