"""Writing that never leaves half a file, and the versioned folders of runs and models."""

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
