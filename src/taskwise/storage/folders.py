"""Runs and models on disk: one JSON manifest and one safetensors file. Nothing is pickled."""

import hashlib
import json
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from taskwise.errors import TaskwiseError
from taskwise.storage.atomic import atomic_file
from taskwise.storage.migrations import FORMAT, has_checksum, upgrade

WEIGHTS = "weights.safetensors"


def _damaged(path: Path, cause: object) -> TaskwiseError:
    return TaskwiseError(
        f"{path} is damaged or incomplete ({cause}). Restore it from a copy, or make it again."
    )


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    """Write the content with today's format version, whole or not at all."""
    with atomic_file(path) as partial:
        partial.write_text(json.dumps({"format": FORMAT, **content}, indent=1, ensure_ascii=False), "utf-8")


def read_json(path: Path) -> dict[str, Any]:
    """Read what `write_json` wrote. A damaged file or a newer format is refused."""
    try:
        content = json.loads(path.read_text("utf-8"))
        newer = content["format"] > FORMAT
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise _damaged(path, error) from None
    if newer:
        raise TaskwiseError(
            f"{path} has format {content['format']}, and this version reads up to {FORMAT}. Upgrade taskwise."
        )
    return content


def write_tensors(path: Path, tensors: Mapping[str, Tensor]) -> None:
    """Write a safetensors file, whole or not at all."""
    with atomic_file(path) as partial:
        partial.write_bytes(
            save({name: t.detach().cpu().contiguous().clone() for name, t in tensors.items()})
        )


def read_tensors(path: Path) -> dict[str, Tensor]:
    """Read the tensors in a safetensors file, to the CPU."""
    try:
        return load(path.read_bytes())  # not mapped, or Windows could not replace the file
    except (OSError, SafetensorError) as error:
        raise _damaged(path, error) from None


def write_folder(folder: Path, kind: str, manifest: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> None:
    """Write a `run` or a `model`. The manifest is written last, so a folder that has one is whole."""
    write_tensors(folder / WEIGHTS, tensors)
    versions = {name: version(name) for name in ("taskwise", "torch", "timm", "numpy")}
    stamp = {"versions": versions, "weights_sha256": _digest(folder / WEIGHTS)}
    content = {"format": FORMAT, **stamp, **manifest}
    write_json(folder / f"{kind}.json", content | {"manifest_sha256": _manifest_digest(content)})


def read_folder(folder: Path, kind: str) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """Read the manifest and the tensors of a `run` or a `model`, checked and brought to today's format."""
    manifest = read_json(folder / f"{kind}.json")
    checksum = manifest.pop("manifest_sha256", None)
    if (checksum or has_checksum(manifest)) and checksum != _manifest_digest(manifest):
        raise _damaged(folder / f"{kind}.json", "it has been edited since it was saved")
    tensors = read_tensors(folder / WEIGHTS)
    if _digest(folder / WEIGHTS) != manifest.get("weights_sha256"):
        raise _damaged(folder / WEIGHTS, "it is not the file that was saved")
    upgrade(manifest, tensors)
    return manifest, tensors


def _manifest_digest(content: Mapping[str, Any]) -> str:
    """Hash the values as JSON gives them back, so that other line ends or indents change nothing."""
    return hashlib.sha256(json.dumps(json.loads(json.dumps(content))).encode()).hexdigest()


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def prefixed(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return the tensors with `prefix.` before each name."""
    return {f"{prefix}.{name}": tensor for name, tensor in tensors.items()}


def under(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return the tensors whose names start with `prefix.`, without it."""
    start = f"{prefix}."
    return {name.removeprefix(start): tensor for name, tensor in tensors.items() if name.startswith(start)}
