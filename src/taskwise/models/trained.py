"""A trained metalearner with all that it needs to meet new data, and its stored form."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import torch
from torch import Tensor, nn

from taskwise.config import Config, DataConfig
from taskwise.config.options import Overrides, data_config, overrides
from taskwise.data.base import Format
from taskwise.data.later import READING_SETTINGS, LaterConfig
from taskwise.data.preprocessing import Preprocessing
from taskwise.data.splits import Split
from taskwise.data.targets import Targets
from taskwise.encoders.catalogue import build_network
from taskwise.encoders.embedding import Embedding
from taskwise.encoders.pretrained import is_pretrained
from taskwise.episodes.origins import Window
from taskwise.errors import TaskwiseError, listing
from taskwise.models.assembly import imported_parts
from taskwise.models.metalearner import MetaLearner
from taskwise.models.restoring import restore
from taskwise.uncertainty.calibration import Calibration
from taskwise.uncertainty.regions import Limits


@dataclass(frozen=True)
class Loading:
    """How to rebuild what was stored: where, with whose module, and whether named code may be imported."""

    device: torch.device
    encoder: nn.Module | None = None
    allow_import: bool = False


@dataclass(frozen=True)
class Trained:
    """A metalearner, and what runs and models keep beside it.

    Attributes:
        config: Every setting.
        preprocessing: How inputs and targets are encoded.
        meta: The encoder, the policy and the learner.
        split: Which tasks or classes it was trained, validated and tested on.
        calibration: How far off it was on held-out tasks, if that was measured.
    """

    config: Config
    preprocessing: Preprocessing
    meta: MetaLearner
    split: Split = field(default_factory=Split.empty)
    calibration: Calibration | None = None

    @property
    def format(self) -> Format:
        """How inputs are read and encoded."""
        return self.preprocessing.inputs

    @property
    def targets(self) -> Targets:
        """How targets are encoded."""
        return self.preprocessing.targets

    @property
    def window(self) -> Window | None:
        """For a forecast, where training ended and how far ahead it was tested."""
        return self.preprocessing.window

    def clock(self, rows: Tensor) -> Tensor:
        """How many steps after the end of training each encoded row lies; 0 unless this is a forecast."""
        window, order = self.window, self.config.data.order
        if window is None or order is None or (times := self.format.values_of(order, rows)) is None:
            return torch.zeros(rows.shape[0])
        return ((times - window.origin) / window.step).float()

    @property
    def feature_shape(self) -> tuple[int, ...]:
        """The shape of one example as the learner gets it."""
        return (self.meta.problem.features,) if self.meta.learner.shares_encoder else self.format.shape

    def with_targets(self, targets: Targets) -> Self:
        """The same metalearner, for a task that has brought classes of its own."""
        return replace(self, preprocessing=self.preprocessing.model_copy(update={"targets": targets}))

    def with_columns(self, text: list[str], target: str | None) -> Self:
        """The same metalearner, for tables that call their text or their target something else."""
        names = {"text": text or self.config.data.text, "target": target or self.config.data.target}
        return replace(
            self, config=self.config.model_copy(update={"data": self.config.data.model_copy(update=names)})
        )

    def limits(self, shots: Tensor, level: float) -> Limits:
        """The limits of intervals or sets at this level, for tasks with these (B,) numbers of shots."""
        if self.calibration is None:
            return Limits.unknown(len(shots))
        return self.calibration.limits(shots, self.targets.outputs or 1, level)

    def told(self, set: Overrides) -> Self:
        """The same metalearner, under these settings for how the next data is spelled."""
        given = overrides(set)
        if fixed := [key for key in given if key not in READING_SETTINGS]:
            raise TaskwiseError(
                f"A run's settings are fixed by fit, {listing(fixed)} among them. "
                f"Here --set takes {listing(READING_SETTINGS)}."
            )
        changes = data_config(given).model_dump(exclude_unset=True)
        data = self.config.data.model_copy(update=changes)
        return replace(self, config=self.config.model_copy(update={"data": data}))

    def reading(self, **changes: Any) -> DataConfig:
        """How new data is read: all of it, and in the training data's spelling, but for `changes`."""
        settings = dict(self.config.data) | {"max_per_class": None} | changes
        return LaterConfig.model_validate(settings | {"inputs": self.format, "targets": self.targets})

    def untrained_encoder(self) -> Embedding | None:
        """The pretrained encoder as it came, or None if there is none or the run has left it so."""
        settings, encoder = self.config.encoder, self.meta.encoder
        if not is_pretrained(settings.name) or (settings.tune == "none" and not settings.neck):
            return None
        if isinstance(encoder, Embedding) and settings.tune == "none":
            network = encoder.network
        else:
            network = build_network(settings, self.format.shape, load=True)
        return Embedding(network, "none", unit_length=True, mirror=settings.mirror).to(self.meta.device)

    def manifest(self) -> dict[str, Any]:
        """Everything but the tensors, as JSON values."""
        return {
            "config": self.config.model_dump(mode="json"),
            "preprocessing": self.preprocessing.model_dump(mode="json"),
            "outputs": self.meta.problem.outputs,
            "split": vars(self.split),
            "calibration": self.calibration and self.calibration.model_dump(),
        }

    @classmethod
    def restored(cls, manifest: Mapping[str, Any], tensors: Mapping[str, Tensor], loading: Loading) -> Self:
        """Rebuild what `manifest` describes, with `tensors` as its state."""
        config = Config.model_validate(manifest["config"])
        if (names := imported_parts(config)) and not loading.allow_import:
            raise TaskwiseError(
                f"Opening this would import and run {listing(names)}. If you trust that code, pass "
                "--allow-import, or allow_import=True in Python."
            )
        preprocessing = Preprocessing.model_validate(manifest["preprocessing"])
        shape, outputs = preprocessing.inputs.shape, manifest["outputs"]
        stored_format = manifest.get("format", 1)  # a fold states none
        config, meta = restore(config, shape, outputs, tensors, loading.encoder, stored_format)
        calibration = manifest["calibration"] and Calibration.model_validate(manifest["calibration"])
        return cls(
            config, preprocessing, meta.to(loading.device).eval(), Split(**manifest["split"]), calibration
        )
