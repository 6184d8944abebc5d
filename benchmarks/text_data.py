"""What the benchmarks of text share: the tables, the draws of a support, and how a figure is shown."""

import warnings

import numpy as np
import pandas as pd
from scipy import stats
from timing import DATA

from taskwise.errors import TaskwiseWarning

MINILM = "hf:sentence-transformers/all-MiniLM-L6-v2"
COLUMNS = {"text": "text", "target": "label"}
DRAWS = 5

warnings.simplefilter("ignore", TaskwiseWarning)


def split(name: str, part: str) -> pd.DataFrame:
    """One part of banking77, clinc150 or huffpost, without clinc150's out-of-scope rows."""
    return _table(name).query("split == @part and label != 'oos'")


def out_of_scope(*parts: str) -> pd.DataFrame:
    """clinc150's rows that belong to no class."""
    table = _table("clinc150")
    return table[table["split"].isin(parts) & (table["label"] == "oos")]


def _table(name: str) -> pd.DataFrame:
    return pd.read_csv(DATA / "text" / f"{name}.csv", keep_default_na=False)


def draw(table: pd.DataFrame, shots: int, seed: int) -> pd.DataFrame:
    """That many rows of each class. A seed's one-shot support is part of its five-shot one."""
    return table.sample(frac=1, random_state=seed).groupby("label").head(shots)


def some_classes(table: pd.DataFrame, count: int, seed: int = 0) -> pd.DataFrame:
    """The rows of that many classes, chosen at random."""
    classes = np.random.default_rng(seed).choice(sorted(set(table["label"])), count, replace=False)
    return table[table["label"].isin(classes)]


def percent(shares: list[float]) -> str:
    """The mean of independent shares in percent, with the half-width of its 95% interval."""
    half = stats.t.ppf(0.975, len(shares) - 1) * stats.sem(shares)
    return f"{100 * np.mean(shares):.1f} ± {100 * half:.1f}"
