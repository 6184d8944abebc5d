"""A fitted method with all that it needs to meet new data."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from taskwise.config import Config, DataConfig
from taskwise.config.options import Overrides, data_config, overrides
from taskwise.data.base import Format
from taskwise.data.later import READING_SETTINGS, LaterConfig
from taskwise.data.preprocessing import Preprocessing
from taskwise.data.splits import Split
from taskwise.data.tables.calendar import Calendar
from taskwise.data.tables.format import TableFormat
from taskwise.encoders.catalogue import build_network
from taskwise.encoders.embedding import Embedding
from taskwise.encoders.pretrained import is_pretrained
from taskwise.errors import TaskwiseError, listing
from taskwise.learners import Prediction
from taskwise.likelihoods import Likelihood
from taskwise.likelihoods.distribution import Distribution, Doubt
from taskwise.models.method import Method
from taskwise.scenarios import Scenario
from taskwise.uncertainty.calibration import Calibration
from taskwise.uncertainty.profile import Profile


@dataclass(frozen=True)
class Trained:
    """A method, and what runs and models keep beside it.

    Attributes:
        config: Every setting.
        preprocessing: How inputs and targets are encoded.
        scenario: How it will be used.
        method: What adapts to a task and predicts: a metalearner, or a blend of several methods.
        split: Which tasks or classes it was trained, validated and tested on.
        calibration: How far off it was on held-out tasks, if that was measured.
        profile: What its training columns were like, for `monitor` and `update`, if that was recorded.
    """

    config: Config
    preprocessing: Preprocessing
    scenario: Scenario
    method: Method
    split: Split = field(default_factory=Split.empty)
    calibration: Calibration | None = None
    profile: Profile | None = None

    @property
    def format(self) -> Format:
        """How inputs are read and encoded."""
        return self.preprocessing.inputs

    @property
    def likelihood(self) -> Likelihood:
        """What kind of value the target is, and how it is encoded."""
        return self.preprocessing.targets

    @property
    def feature_shape(self) -> tuple[int, ...]:
        """The shape of one example as the method gets it."""
        return (self.method.problem.features,) if self.method.shares_encoder else self.format.shape

    def sizes(self, shots: Tensor, ways: Tensor | None = None) -> Tensor:
        """Find the calibrated size that is nearest to each task of these (B,) shots and perhaps ways."""
        if self.calibration is None:
            return torch.zeros(len(shots), dtype=torch.long)
        return self.calibration.nearest(shots, self.likelihood.ways if ways is None else ways)

    def distribution(
        self,
        prediction: Prediction,
        sizes: Tensor,
        ahead: Tensor | None = None,
        drift: Tensor | None = None,
        weights: Tensor | None = None,
    ) -> Distribution:
        """Calibrate the method's prediction. The other arguments broadcast against its queries.

        Args:
            prediction: What the method said.
            sizes: What `sizes` gives for each query's task.
            ahead: In a forecast, how many steps each query lies past its task's support.
            drift: As in `Doubt`.
            weights: Each query's weight relative to the mean in training, or NaN if it has none.
        """
        doubt = (
            Doubt.unknown(sizes)
            if self.calibration is None
            else self.calibration.doubt(sizes, ahead, weights)
        )
        return self.likelihood.distribution(prediction, replace(doubt, drift=drift))

    @property
    def calendar(self) -> Calendar | None:
        """The calendar of the order column, if that held dates."""
        return self.format.calendar(self.config.data) if isinstance(self.format, TableFormat) else None

    def cells(self, times: np.ndarray) -> pd.Series:
        """Write times as the order column had them."""
        distinct, which = np.unique_inverse(times)
        if self.calendar is not None:
            return self.calendar.cells(distinct).iloc[which].reset_index(drop=True)
        return pd.Series(times if (distinct % 1).any() else times.astype(int))

    def with_likelihood(self, likelihood: Likelihood) -> Self:
        """Return the same method for other targets, such as the classes that a support has brought."""
        return replace(self, preprocessing=self.preprocessing.model_copy(update={"targets": likelihood}))

    def with_columns(self, text: list[str], target: str | None) -> Self:
        """Return the same method for tables that call their text or their target something else."""
        data = self.config.data
        return self._with_data_settings({"text": text or data.text, "target": target or data.target})

    def with_read_options(self, set: Overrides) -> Self:
        """Return the same method under these settings for how the next data is spelled."""
        given = overrides(set)
        if fixed := [key for key in given if key not in READING_SETTINGS]:
            raise TaskwiseError(
                f"A run's settings are fixed by fit, {listing(fixed)} among them. "
                f"Here --set takes {listing(READING_SETTINGS)}."
            )
        return self._with_data_settings(data_config(given).model_dump(exclude_unset=True))

    def _with_data_settings(self, changes: dict[str, Any]) -> Self:
        data = self.config.data.model_copy(update=changes)
        return replace(self, config=self.config.model_copy(update={"data": data}))

    def reading(self, **changes: Any) -> DataConfig:
        """Return the settings that read all of later data as training spelled it, with any `changes`."""
        settings = dict(self.config.data) | {"max_per_class": None} | changes
        return LaterConfig.model_validate(settings | {"inputs": self.format, "targets": self.likelihood})

    def untrained_encoder(self) -> Embedding | None:
        """Return the pretrained encoder as it came, or None if there is none or the run has left it so."""
        settings, encoder = self.config.encoder, self.method.encoder
        if not is_pretrained(settings.name) or (settings.tune == "none" and not settings.neck):
            return None
        if isinstance(encoder, Embedding) and settings.tune == "none":
            network = encoder.network
        else:
            network = build_network(settings, self.format.shape, load=True)
        return Embedding(network, "none", unit_length=True, mirror=settings.mirror).to(self.method.device)

    def manifest(self) -> dict[str, Any]:
        """Return everything but the tensors, as JSON values."""
        return {
            "config": self.config.model_dump(mode="json"),
            "preprocessing": self.preprocessing.model_dump(mode="json"),
            "scenario": self.scenario.model_dump(mode="json"),
            "split": vars(self.split),
            "calibration": self.calibration and self.calibration.model_dump(),
            "profile": self.profile and self.profile.model_dump(exclude_defaults=True),
        }
