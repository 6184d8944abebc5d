"""Folders of earlier formats, rewritten in memory as today's release would have stored them.

This is the only package that knows a format's number. All other code sees today's format.
"""

from typing import Any

from torch import Tensor

from taskwise.storage.migrations import models, tables

FORMAT = 3
"""The version of what is stored. Raise it whenever a release stores more, and migrate the older form here."""


def has_checksum(manifest: dict[str, Any]) -> bool:
    """Whether the manifest's format always stores a checksum of the manifest itself."""
    return manifest["format"] > 1


def upgrade(manifest: dict[str, Any], tensors: dict[str, Tensor]) -> None:
    """Bring the manifest and the tensors of a run or a model to today's format, in place."""
    version, data = manifest["format"], manifest.get("data", {})
    if version == FORMAT:
        return
    is_synthetic = bool(data) and data["path"] == data["fingerprint"]  # a family's name serves as both
    for model in (manifest, *manifest.get("folds", [])):
        tables.upgrade(model, version)
        models.upgrade(model, version, is_synthetic)
    models.upgrade_tensors(manifest, tensors, version)


def upgrade_checkpoint(outcome: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had no timed schedule, so a training's position on its schedule was its step."""
    return {"position": outcome["step"]} | outcome
