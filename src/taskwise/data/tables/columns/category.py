"""A column of categories."""

from typing import Literal, Self, final

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from taskwise.config import DataConfig
from taskwise.data.base import GraphInput
from taskwise.data.graph.names import Names
from taskwise.data.lookalikes import plain_forms
from taskwise.data.tables.cells import Dialect, as_text
from taskwise.data.tables.columns.base import Column, is_declared_categorical
from taskwise.data.tables.numbers import matches
from taskwise.data.variables import Variable
from taskwise.errors import listing, warn

MOST_CATEGORIES = 50
_FEWEST_RANKED, _MOST_RANKED = 12, 30_000  # float32 cannot tell more ranks than this apart
_TRUTHS = {"true": "true", "yes": "true", "y": "true", "false": "false", "no": "false", "n": "false"}


def category_keys(cells: pd.Series) -> pd.Series:
    """The cells as lower-case text, with one spelling each for yes and no. A key depends on one cell alone.

    What a type adds is left out, since a cell's type depends on its neighbours and on the file's format.

    >>> category_keys(pd.Series(["SQRT", 1.0, "1", 1e-5, "Yes", "2024-01-31 00:00:00", "1.10"])).tolist()
    ['sqrt', '1', '1', '0.00001', 'true', '2024-01-31', '1.10']
    """
    codes, distinct = pd.factorize(as_text(cells))
    keys = pd.Series(distinct).str.lower().replace(_TRUTHS)
    if (is_power := matches(keys, r"-?\d(?:\.\d+)?e[-+]\d\d?")).any():
        keys = keys.mask(
            is_power, keys[is_power].map(lambda key: np.format_float_positional(float(key), trim="-"))
        )
    keys = keys.str.replace(r"^(-?\d+)\.0+$|^(.+) 00:00:00$", r"\1\2", regex=True)
    return keys.reindex(codes).set_axis(cells.index).rename(cells.name)


@final
class Category(Column, frozen=True):
    """One feature for each of the commonest values. An unseen value counts as the average.

    Attributes:
        shares: The share of training rows in each category.
        complete: Whether `shares` lists every category that training had.
        ranked: Where there are many categories, all that recur, commonest first. One more feature then holds
            a row's place among them, by which the `pooled` encoder gives each its own shrunken effect.
    """

    type: Literal["category"] = "category"
    shares: dict[str, float]
    complete: bool = True
    ranked: list[str] = []

    @classmethod
    def claims(cls, cells: pd.Series, dialect: Dialect, config: DataConfig) -> bool:
        return True

    @classmethod
    def fit(cls, cells: pd.Series, dialect: Dialect, config: DataConfig) -> Self | None:
        name = str(cells.name)
        counts = _commonest_first(category_keys(cells).value_counts())
        spellings = counts.index.to_series()
        if (plain := plain_forms(spellings)).duplicated().any():  # lookalikes join their commonest spelling
            counts = _commonest_first(counts.groupby(spellings.groupby(plain).transform("first")).sum())
        if len(counts) > max(20, counts.sum() / 2) and not is_declared_categorical(cells, config):
            warn(f"Left out column {name!r}: nearly every row has its own text, as an identifier does.")
            return None
        # Among the settings of trials, an empty cell is a choice too, such as None.
        total = len(cells) if config.holds_trials else counts.sum()
        if len(counts) + (total > counts.sum()) < 2:
            return None
        shares = (counts.iloc[:MOST_CATEGORIES] / total).to_dict()
        listed = max(len(shares), min(int((counts > 1).sum()), _MOST_RANKED))
        ranked = counts.index[:listed].tolist() if listed >= _FEWEST_RANKED else []
        return cls(name=name, shares=shares, complete=len(counts) <= MOST_CATEGORIES, ranked=ranked)

    @property
    def categories(self) -> list[str]:
        """Every category that is told apart, commonest first."""
        return self.ranked or list(self.shares)

    @property
    def width(self) -> int:
        return len(self.shares) + bool(self.ranked)

    def positions(self, cells: pd.Series) -> np.ndarray:
        """Each cell's position among the `categories`, or −1 if it is missing or not among them."""
        return self._positions(category_keys(cells))

    def _positions(self, keys: pd.Series) -> np.ndarray:
        codes = pd.Index(self.categories, dtype="str").get_indexer(keys)
        if (is_new := (codes < 0) & keys.notna().to_numpy()).any():
            known = _loose(pd.Series(self.categories)).drop_duplicates()
            hits = pd.Index(known).get_indexer(_loose(keys[is_new]))
            codes[is_new] = np.append(known.index, -1)[hits]
        return codes

    def features(self, cells: pd.Series, dialect: Dialect) -> np.ndarray:
        are_keys = cells.dtype == object and (cells.isna() | cells.isin(self.categories)).all()
        keys = cells if are_keys else category_keys(cells)  # which takes milliseconds for even one cell
        codes = self._positions(keys)
        unseen = keys[(codes < 0) & keys.notna().to_numpy()]
        if self.complete and len(unseen):
            warn(f"Column {self.name!r} has values not seen in training: {listing(unseen.unique())}.")
        return self.in_graph(torch.from_numpy(codes)).numpy()

    def in_graph(self, cells: Tensor) -> Tensor:
        shares = torch.tensor([*self.shares.values()], dtype=torch.float64)
        common, count = len(shares), len(self.categories)
        centred = torch.cat([torch.eye(common) - shares, torch.zeros(1, common)]).float()
        features = centred[cells.where((cells >= 0) & (cells < common), common)]
        if not self.ranked:
            return features
        places = cells.where((cells >= 0) & (cells < count), count).double() / count - 0.5
        return torch.cat([features, places.float()[:, None]], 1)

    def describe(self) -> str:
        return f"category ({listing(self.shares)})"

    def axis(self, features: np.ndarray) -> None:
        return None

    def variable(self, span: slice) -> Variable:
        commonest = list(self.shares)[:8]
        unknown, *levels = self.in_graph(torch.arange(-1, len(commonest))).numpy()
        return Variable(self.name, span, unknown, levels=dict(zip(commonest, levels, strict=True)))

    def graph_input(self, name: str) -> GraphInput:
        about = "one of the `categories`, in any letter case; any other string counts as missing"
        metadata = {"column": self.name, "about": about, "categories": self.categories}
        reader = Names(name, about, self.categories, self.positions, caseless=True)
        return GraphInput(name, torch.zeros(3, dtype=torch.long), metadata, reader=reader)


def _commonest_first(counts: pd.Series) -> pd.Series:
    return counts.sort_index().sort_values(ascending=False, kind="stable")


def _loose(keys: pd.Series) -> pd.Series:
    """The form in which a key that training did not see may still match: plain, and with a decimal point."""
    return category_keys(plain_forms(keys).str.replace(r"^(-?\d+),(\d+)$", r"\1.\2", regex=True)).fillna("")
