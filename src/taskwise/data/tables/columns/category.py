"""A column of categories."""

from typing import Literal, Self, final

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from taskwise.config import DataConfig
from taskwise.data.base import GraphInput
from taskwise.data.tables.cells import Dialect, as_text
from taskwise.data.tables.columns.base import Column, is_declared_categorical
from taskwise.data.variables import Variable
from taskwise.errors import listing, warn

MOST_CATEGORIES = 50
_TRUTHS = {"true": "true", "yes": "true", "y": "true", "false": "false", "no": "false", "n": "false"}


def category_keys(cells: pd.Series) -> pd.Series:
    """The cells as text without its letter case, and with one spelling each for yes and no."""
    return as_text(cells).str.lower().replace(_TRUTHS)


@final
class Category(Column, frozen=True):
    """One feature for each of the commonest values. An unseen value counts as the average.

    Attributes:
        shares: The share of training rows in each category.
        complete: Whether `shares` lists every category that training had.
    """

    type: Literal["category"] = "category"
    shares: dict[str, float]
    complete: bool = True

    @classmethod
    def claims(cls, cells: pd.Series, dialect: Dialect, config: DataConfig) -> bool:
        return True

    @classmethod
    def fit(cls, cells: pd.Series, dialect: Dialect, config: DataConfig) -> Self | None:
        name = str(cells.name)
        counts = category_keys(cells).value_counts().sort_index().sort_values(ascending=False, kind="stable")
        if len(counts) > max(20, counts.sum() / 2) and not is_declared_categorical(cells, config):
            warn(f"Left out column {name!r}: nearly every row has its own text, as an identifier does.")
            return None
        if len(counts) < 2:
            return None
        shares = (counts.iloc[:MOST_CATEGORIES] / counts.sum()).to_dict()
        return cls(name=name, shares=shares, complete=len(counts) <= MOST_CATEGORIES)

    @property
    def width(self) -> int:
        return len(self.shares)

    def features(self, cells: pd.Series, dialect: Dialect) -> np.ndarray:
        keys = category_keys(cells)
        codes = pd.Index(list(self.shares), dtype="str").get_indexer(keys)
        unseen = keys[(codes < 0) & keys.notna().to_numpy()]
        if self.complete and len(unseen):
            warn(f"Column {self.name!r} has values not seen in training: {listing(unseen.unique())}.")
        return self.in_graph(torch.from_numpy(codes)).numpy()

    def in_graph(self, cells: Tensor) -> Tensor:
        shares = torch.tensor([*self.shares.values()], dtype=torch.float64)
        centred = torch.cat([torch.eye(self.width) - shares, torch.zeros(1, self.width)]).float()
        return centred[cells.where((cells >= 0) & (cells < self.width), self.width)]

    def describe(self) -> str:
        return f"category ({listing(self.shares)})"

    def axis(self, features: np.ndarray) -> None:
        return None

    def variable(self, span: slice) -> Variable:
        commonest = list(self.shares)[:8]
        unknown, *levels = self.in_graph(torch.arange(-1, len(commonest))).numpy()
        return Variable(self.name, span, unknown, levels=dict(zip(commonest, levels, strict=True)))

    def graph_input(self, name: str) -> GraphInput:
        about = "a position in `categories`, which are in lower case; -1 if missing or not listed"
        metadata = {"column": self.name, "about": about, "categories": list(self.shares)}
        return GraphInput(name, torch.zeros(3, dtype=torch.long), metadata)
