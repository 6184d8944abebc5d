"""Labelled examples from several domains: plain folders, PACS with its lists, or the Visual Decathlon."""

import json
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from taskwise.compute.randomness import generator
from taskwise.config import DataConfig
from taskwise.data.benchmarks import data_folder, locate
from taskwise.data.collection import Collection
from taskwise.data.copies import originals
from taskwise.data.images.folders import read_image_folder
from taskwise.data.images.lists import ImageList
from taskwise.data.reading import read
from taskwise.errors import TaskwiseError, listing, warn

_VALIDATION_SHARE = 0.2


@dataclass(frozen=True)
class Domains:
    """A collection whose tasks are the domains, and whose parts are `train`, `val` or `test`.

    `tested` marks the examples that are scored when their domain is a target of known classes.
    """

    data: Collection
    tested: np.ndarray

    @property
    def names(self) -> list[str]:
        """The domains' names, sorted."""
        assert self.data.tasks is not None
        return sorted(set(self.data.tasks.tolist()))

    def rows(self, domain: str, part: str | None = None) -> np.ndarray:
        """The positions of a domain's examples, or of those in its `train`, `val` or `test` part."""
        wanted = True if part is None else self.tested if part == "test" else self.data.parts == part
        return np.flatnonzero((self.data.tasks == domain) & wanted)

    def __getitem__(self, rows: np.ndarray) -> "Domains":
        return Domains(self.data[rows], self.tested[rows])


def read_domains(given: Any, config: DataConfig) -> Domains:
    """Read a folder, an `.npz` file whose `task` is the domain, or `(inputs, labels, domains)`."""
    if isinstance(given, str) and given in ("pacs", "decathlon") and not Path(given).exists():
        given = data_folder() / given
    folder = locate(given) if isinstance(given, str | os.PathLike) else None
    if folder is not None and folder.is_dir():
        listed = _decathlon(folder) or _listed(folder)
        domains = listed[_originals(listed.data, config)] if listed else _split(_folders(folder), config)
        domains = Domains(replace(domains.data, origin=str(folder)), domains.tested)
    elif folder is not None and folder.suffix.lower() != ".npz":
        raise TaskwiseError(f"{folder} is not a folder. Lay the images out as domain/class/image.")
    else:
        domains = _split(read(given, config), config)
    if len(domains.names) < 2:
        raise TaskwiseError(
            f"There is only one domain, {domains.names[0]}. It takes one to train on and one to test."
        )
    if config.max_per_class:
        data = domains.data
        ranks = pd.Series(data.labels).groupby([data.tasks, data.parts, data.labels]).cumcount()
        return domains[np.flatnonzero(ranks < config.max_per_class)]
    return domains


def _originals(data: Collection, config: DataConfig) -> np.ndarray:
    """The examples that are no copies. Domains share their classes, so a copy may lie in any of them."""
    assert data.tasks is not None
    kept = originals(replace(data, tasks=None), config)
    if lost := sorted(set(data.tasks) - set(data.tasks[kept])):
        raise TaskwiseError(f"Every example of {listing(lost)} is a copy from another domain. Remove it.")
    return kept


def _folders(folder: Path) -> Collection:
    data = read_image_folder(folder)
    domains, _, classes = np.char.partition(data.labels, "/").T
    if (classes == "").any():
        raise TaskwiseError(
            f"{folder} has one level of folders, so one domain only. Lay it out as domain/class/image."
        )
    return replace(data, labels=classes, tasks=domains, groups=None)


def _split(data: Collection, config: DataConfig) -> Domains:
    """Leave out copies, and draw a fifth of each class of each domain for validation, domain by domain."""
    if data.tasks is None:
        raise TaskwiseError("Each example needs its domain: an array `task`, or (inputs, labels, domains).")
    data = replace(data[_originals(data, config)], as_read=data)
    parts = np.full(len(data), "train")
    for key, rows in pd.Series(data.labels).groupby([data.tasks, data.labels.astype(str)]).indices.items():
        count = max(round(_VALIDATION_SHARE * len(rows)), len(rows) > 1)
        parts[generator("domain split", *key).permutation(rows)[:count]] = "val"
    return Domains(replace(data, parts=parts), np.ones(len(data), bool))


def _listed(folder: Path) -> Domains | None:
    """Read PACS's `<domain>_{train,crossval,test}_kfold.txt`, in which a line is a path and a label.

    Labels may count from 0 or from 1. Classes are named by their folders where those agree with the labels.
    """
    lists = sorted([*folder.glob("*_kfold.txt"), *folder.glob("*/*_kfold.txt")])
    if not lists:
        return None
    rows = pd.concat([_list(path) for path in lists if not path.name.startswith(".")], ignore_index=True)
    roots = [folder / name for name in ("kfold", "images", "pacs_data", "PACS", "")]
    root = max(
        roots, key=lambda root: sum((root / name).exists() for name in rows["name"][:: len(rows) // 20 + 1])
    )
    rows["file"] = [str(root / name) for name in rows["name"]]
    rows["number"] -= rows.groupby("domain")["number"].transform("min").clip(upper=1)
    parents = rows["name"].map(lambda name: Path(name).parent.name)
    named = parents.groupby(
        [rows["domain"], rows["number"]]
    ).nunique().max() == 1 and parents.nunique() > len(set(rows["domain"]))
    rows["label"] = (
        parents if named or parents.nunique() == rows["number"].nunique() else rows["number"].astype(str)
    )
    return _of_rows(rows.replace({"part": {"crossval": "val"}}))


def _list(path: Path) -> pd.DataFrame:
    domain, _, part = path.name.removesuffix("_kfold.txt").rpartition("_")
    lines = [
        line.strip().rsplit(maxsplit=1) for line in path.read_text("utf-8-sig").splitlines() if line.strip()
    ]
    for line in lines:
        if len(line) != 2 or not line[1].isdecimal():
            raise TaskwiseError(
                f"{path} has the line {' '.join(line)!r}. Each needs a path, a space and a number."
            )
    return (
        pd.DataFrame(lines, columns=["name", "number"])
        .astype({"number": int})
        .assign(domain=domain, part=part)
    )


def _decathlon(folder: Path) -> Domains | None:
    """Read the Decathlon's `annotations/<domain>_{train,val}.json`. Test labels are unpublished."""
    root = next(
        (root for root in (folder, folder / "decathlon-1.0") if any(root.glob("annotations/*_train.json"))),
        None,
    )
    if root is None:
        return None
    rows = []
    for path in sorted([*root.glob("annotations/*_train.json"), *root.glob("annotations/*_val.json")]):
        domain, _, part = path.stem.rpartition("_")
        try:
            content = json.loads(path.read_text("utf-8"))
            files = {image["id"]: str(root / image["file_name"]) for image in content["images"]}
            for entry in content["annotations"]:
                rows.append(
                    (files[entry["image_id"]], f"{domain}-{entry['category_id'] % 10000 - 1}", domain, part)
                )
        except (ValueError, KeyError, TypeError) as error:
            raise TaskwiseError(
                f"Cannot read {path} as Decathlon annotations ({error!r}). Get it again."
            ) from None
    return _of_rows(pd.DataFrame(rows, columns=["file", "label", "domain", "part"]))


def _of_rows(rows: pd.DataFrame) -> Domains:
    """Make domains of listed files. PACS tests on a whole domain, so a file may be listed in two parts."""
    rows["tested"] = (rows["part"] == "test") | ~rows["domain"].isin(rows["domain"][rows["part"] == "test"])
    rows["tested"] = rows.groupby("file")["tested"].transform("any")
    rows = rows.sort_values("part", key=lambda part: part == "test", kind="stable").drop_duplicates("file")
    present = rows["file"].map(os.path.exists)
    if not present.any():
        raise TaskwiseError(
            f"None of the listed images is there, such as {rows['file'].iloc[0]}. Unpack them."
        )
    if not present.all():
        warn(f"Left out listed but missing images: {listing(rows['file'][~present], 3)}.")
    rows = rows[present].sort_values("file")
    labels, domains, parts = (rows[name].to_numpy(str) for name in ("label", "domain", "part"))
    data = Collection("images", ImageList.of(list(rows["file"])), labels, domains, parts=parts)
    return Domains(data, rows["tested"].to_numpy())
