"""Atomic writes, the cache, and the versioned folders that runs and models are stored in."""

from taskwise.storage.atomic import (
    atomic_file,
    atomic_folder,
    cache_folder,
    exclusive,
    require_free,
    require_new,
)
from taskwise.storage.folders import (
    read_folder,
    read_json,
    read_tensors,
    write_folder,
    write_json,
    write_tensors,
)

__all__ = [
    "atomic_file",
    "atomic_folder",
    "cache_folder",
    "exclusive",
    "read_folder",
    "read_json",
    "read_tensors",
    "require_free",
    "require_new",
    "write_folder",
    "write_json",
    "write_tensors",
]
