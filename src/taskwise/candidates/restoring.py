"""From a stored manifest and its tensors back to a fitted method."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from taskwise.candidates import candidate_of
from taskwise.config import Config
from taskwise.config.schema import Member
from taskwise.data.preprocessing import Preprocessing
from taskwise.data.splits import Split
from taskwise.errors import TaskwiseError, choose, listing
from taskwise.models.assembly import imported_parts
from taskwise.models.blend import Blend, Weight
from taskwise.models.method import Method
from taskwise.models.partial_weights import complete_weights
from taskwise.models.trained import Trained
from taskwise.scenarios import SCENARIOS
from taskwise.storage.folders import under
from taskwise.uncertainty.calibration import Calibration
from taskwise.uncertainty.profile import Profile


@dataclass(frozen=True)
class Loading:
    """How to rebuild what was stored: where, with whose module, and whether named code may be imported."""

    device: torch.device
    encoder: nn.Module | None = None
    allow_import: bool = False

    def restore(self, manifest: Mapping[str, Any], tensors: Mapping[str, Tensor], prefix: str) -> Trained:
        """Rebuild what `Trained.manifest` describes, with the `tensors` under `prefix` as its state."""
        config = Config.model_validate(manifest["config"])
        if (names := imported_parts(config)) and not self.allow_import:
            raise TaskwiseError(
                f"Opening this would import and run {listing(names)}. If you trust that code, pass "
                "--allow-import, or allow_import=True in Python."
            )
        preprocessing, state = Preprocessing.model_validate(manifest["preprocessing"]), under(prefix, tensors)
        preprocessing.inputs.restore(under("format", tensors))
        method: Method
        if manifest.get("partial_weights"):
            shape, outputs = preprocessing.inputs.shape, preprocessing.targets.outputs
            config, method = complete_weights(config, shape, outputs, state, self.encoder)
        else:
            method = self._built(config, preprocessing)
            method.load_state_dict(state)
        scenario = choose("scenario", manifest["scenario"]["kind"], SCENARIOS).model_validate(
            manifest["scenario"]
        )
        calibration = manifest["calibration"] and Calibration.model_validate(manifest["calibration"])
        profile = Profile.model_validate(manifest["profile"]) if manifest.get("profile") else None
        method, split = method.to(self.device).eval(), Split(**manifest["split"])
        return Trained(config, preprocessing, scenario, method, split, calibration, profile)

    def _built(self, config: Config, preprocessing: Preprocessing) -> Method:
        if not config.blend:
            return candidate_of(config).build(config, preprocessing, self.encoder, load=False)
        members = {name: self._built(member.config, preprocessing) for name, member in config.blend.items()}
        return Blend(members, {name: _weight(member) for name, member in config.blend.items()})


def _weight(member: Member) -> Weight:
    shares = member.weight, member.prior_weight, member.small_weight
    return Weight(*(member.weight if share is None else share for share in shares))
