"""How earlier formats described a sentence model."""

from typing import Any


def upgrade(model: dict[str, Any], version: int) -> None:
    """Rewrite the sentence models in one model's manifest, which has that format `version`."""
