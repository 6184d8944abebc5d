"""Typed configuration, and the merging of defaults, recipes, flags and `--set` into one."""

from taskwise.config.layers import Settings, flatten, from_file, merge, parse_assignments, validated
from taskwise.config.parts import build_part, resolve_class
from taskwise.config.schema import (
    Config,
    DataConfig,
    EncoderConfig,
    EpisodeConfig,
    Part,
    Section,
    TrainingConfig,
)

__all__ = [
    "Config",
    "DataConfig",
    "EncoderConfig",
    "EpisodeConfig",
    "Part",
    "Section",
    "Settings",
    "TrainingConfig",
    "build_part",
    "flatten",
    "from_file",
    "merge",
    "parse_assignments",
    "resolve_class",
    "validated",
]
