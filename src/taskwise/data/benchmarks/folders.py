"""Benchmarks that come as image files, with a rule or a list for the split."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from taskwise.data.collection import PARTS, Collection
from taskwise.data.images.folders import read_image_folder
from taskwise.data.images.lists import ImageList
from taskwise.errors import TaskwiseError

_OMNIGLOT_VAL = "Armenian Bengali Early_Aramaic Hebrew Mkhedruli_(Georgian)"
_OMNIGLOT_TEST = (
    "Kannada Keble Malayalam Manipuri Mongolian Old_Church_Slavonic_(Cyrillic) Oriya Sylheti Syriac_(Serto) "
    "Tengwar Tibetan ULOG"
)


def read_omniglot(folder: Path) -> Collection | None:
    """Read both official folders, with the split of Vinyals et al., which divides the Gurmukhi alphabet."""
    halves = [folder / "images_background", folder / "images_evaluation"]
    if not all(half.is_dir() for half in halves):
        return None
    read = [read_image_folder(half) for half in halves]
    labels = np.concatenate([half.labels for half in read])
    alphabets, _, characters = np.char.partition(labels, "/").T
    late = (alphabets == "Gurmukhi") & (characters >= "character42")
    held_out = [np.isin(alphabets, _OMNIGLOT_VAL.split()), np.isin(alphabets, _OMNIGLOT_TEST.split()) | late]
    images = ImageList.of([file for half in read for file in half.inputs.items])
    return Collection(
        "images", images, labels, groups=alphabets, parts=np.select(held_out, PARTS[1:], "train")
    )


def read_cub(folder: Path) -> Collection | None:
    """Read CUB. Every second species is for training, and the others go to validation and test in turn."""
    for root in (folder, folder / "CUB_200_2011"):
        if any(root.glob("images/001.*")):
            data = read_image_folder(root / "images")
            places = np.unique_inverse(data.labels).inverse_indices
            return replace(data, parts=np.array(["train", "val", "train", "test"])[places % 4])
    return None


def read_listed(folder: Path) -> Collection | None:
    """Read miniImageNet from Ravi and Larochelle's lists, beside `images/` or ImageNet's class folders."""
    lists = [folder / f"{part}.csv" for part in PARTS]
    if not all(path.is_file() and path.read_bytes().startswith(b"filename,label") for path in lists):
        return None
    if (folder / "train").is_dir():
        return None
    rows = pd.concat([pd.read_csv(p, dtype=str).assign(part=p.stem) for p in lists], ignore_index=True)
    root = folder / "images" if (folder / "images").is_dir() else folder
    files = pd.Series("", rows.index)
    for label, listed in rows.groupby("label"):
        files[listed.index] = _files_of(root, str(label), list(listed["filename"]))
    labels, parts = (rows[name].to_numpy(str) for name in ("label", "part"))
    return Collection("images", ImageList.of(list(files)), labels, parts=parts)


def _files_of(root: Path, label: str, names: list[str]) -> list[str]:
    """Find a class's listed files. In ImageNet's own folders, a name's number is its rank there, from 1."""
    for place in (root, root / label):
        if (place / names[0]).is_file():
            return [str(place / name) for name in names]
    ranked = sorted((root / label).glob(f"{label}_*"), key=lambda path: int(path.stem.rpartition("_")[2]))
    ranks = [int(Path(name).stem.removeprefix(label)) for name in names]
    if max(ranks) > len(ranked):
        raise TaskwiseError(f"The lists name images of {label} that are not in {root}. Put them there.")
    return [str(ranked[rank - 1]) for rank in ranks]
