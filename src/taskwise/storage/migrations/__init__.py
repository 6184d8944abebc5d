"""Folders of earlier formats, rewritten in memory as today's release would have stored them.

This is the only package that knows a format's number. All other code sees today's format.
"""

from typing import Any

from taskwise.storage.migrations import tables

FORMAT = 3
"""The version of what is stored. Raise it whenever a release stores more, and migrate the older form here."""


def upgrade(manifest: dict[str, Any]) -> None:
    """Bring the manifest of a run or a model to today's format, in place."""
    for model in (manifest, *manifest.get("folds", [])):
        tables.upgrade(model, manifest["format"])
