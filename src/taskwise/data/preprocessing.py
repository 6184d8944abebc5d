"""All that turns users' data into a learner's numbers and back."""

from dataclasses import replace
from functools import reduce
from typing import Any, Self

import numpy as np
import torch
from pydantic import BaseModel, SerializeAsAny, field_validator

from taskwise.config import DataConfig
from taskwise.data.base import Format
from taskwise.data.collection import Collection
from taskwise.data.copies import has_real_repeats
from taskwise.data.extrapolation import FURTHEST, drift
from taskwise.data.formats import FORMATS, format_of, name_of
from taskwise.data.rows import Rows
from taskwise.errors import TaskwiseError, choose, listing, warn
from taskwise.likelihoods import LIKELIHOODS, Likelihood, likelihood_for


class Preprocessing(BaseModel, frozen=True):
    """How inputs and targets are encoded. A run stores this.

    Attributes:
        inputs: The format, with what it learned in training.
        targets: The likelihood, with the classes or the scale of the numbers.
        coarse: Whether rows may repeat by chance, as they did in training.
        mean_weight: The training rows' mean weight, by which all weights are divided.
    """

    inputs: SerializeAsAny[Format]
    targets: SerializeAsAny[Likelihood]
    coarse: bool = True
    mean_weight: float = 1.0

    @field_validator("inputs", mode="before")
    @classmethod
    def _stored_format(cls, stored: Any) -> Format:
        return stored if isinstance(stored, Format) else FORMATS[stored["kind"]].model_validate(stored)

    @field_validator("targets", mode="before")
    @classmethod
    def _stored_likelihood(cls, stored: Any) -> Likelihood:
        if isinstance(stored, Likelihood):
            return stored
        return choose("likelihood", stored["kind"], LIKELIHOODS).model_validate(stored)

    @classmethod
    def fit(cls, data: Collection, train: Collection, config: DataConfig) -> Self:
        """Measure the preprocessing on `train`, the part of `data` that training may see."""
        inputs, kind = format_of(data).fit(train, config), likelihood_for(data.labels, data.tasks, config)
        targets = kind.fit(data.labels, data.tasks, train.labels, config)
        mean_weight = 1.0 if train.weights is None else float(train.weights.mean())
        return cls(
            inputs=inputs, targets=targets, coarse=has_real_repeats(train, config), mean_weight=mean_weight
        )

    def encode(self, data: Collection) -> Rows:
        """Encode the inputs and times of labelled examples, and name those that cannot be used."""
        if data.kind not in (self.inputs.kind, *self.inputs.also_takes):
            raise TaskwiseError(f"This run takes {self.inputs.wanted}, as in training. Pass those.")
        weights = None if data.weights is None else (data.weights / self.mean_weight).astype(np.float32)
        rows = replace(self.encode_inputs(data.inputs), times=data.times, weights=weights)
        if rows.problems:
            named = (f"{name_of(data, row)} ({cause})" for row, cause in rows.problems.items())
            warn(f"Skipped {self.inputs.noun} that cannot be used: {listing(named)}.")
        return rows

    def encode_inputs(self, inputs: Any) -> Rows:
        """Encode inputs, and note the problem of each that cannot be used."""
        encoded = self.inputs.encode(inputs)
        problems = {row: f"unreadable: {why}" for row, why in encoded.unreadable.items()}
        for name, distances in encoded.distances.items():
            why = (
                f"{name!r} lies too far outside its training range; fit on such rows, or without that column"
            )
            problems |= dict.fromkeys((distances > FURTHEST).nonzero()[:, 0].tolist(), why)
        drifts = drift(reduce(torch.maximum, encoded.distances.values(), torch.zeros(len(encoded.rows))))
        return Rows(encoded.rows, drift=drifts.numpy() if drifts.any() else None, problems=problems)
