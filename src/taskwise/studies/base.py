"""What a study is given, and what it gives back."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, TypeVar

import pandas as pd
import torch
from matplotlib.figure import Figure
from pydantic import PositiveInt

from taskwise.config import Section, Settings
from taskwise.config.options import data_config
from taskwise.data.reading import read
from taskwise.evaluation import estimate
from taskwise.evaluation.result import shown
from taskwise.training.workspace import Workspace

Rows = dict[str, list[dict[str, Any]]]
"""A piece's rows of `results` and of `curves`. Columns that start with `_` stay out of the CSV files."""


class Options(Section):
    """A study's own settings. A budget sets them, and `--set study.KEY=VALUE` changes them."""

    seeds: PositiveInt


StudyOptions = TypeVar("StudyOptions", bound=Options)


@dataclass(frozen=True)
class Request(Generic[StudyOptions]):
    """`settings` go to every run."""

    options: StudyOptions
    budget: str
    settings: Settings
    device: torch.device
    data: Sequence[str] = ()
    test_data: str | None = None
    encoders: Sequence[str] = ()
    learners: Sequence[str] = ()


@dataclass(frozen=True)
class Piece:
    """Work that is done, and kept, as a whole. `cost` is its size against the study's other pieces."""

    name: str
    run: Callable[[Workspace], Rows]
    cost: float = 1.0


@dataclass(frozen=True)
class Findings:
    """What a study found: its protocol in words, tables and figures by title, and its conclusions."""

    protocol: str
    tables: dict[str, pd.DataFrame]
    figures: dict[str, Figure]
    conclusions: list[str] = field(default_factory=list)
    results: pd.DataFrame = field(default_factory=pd.DataFrame)
    writes: bool = True

    def __str__(self) -> str:
        tables = (f"{title}\n{table.to_string(index=False)}" for title, table in self.tables.items())
        return "\n\n".join([self.protocol, *tables, "\n".join(self.conclusions)]).strip()


class Study(ABC, Generic[StudyOptions]):
    """One experiment: its options by budget, its pieces of work, and what their results mean."""

    schema: ClassVar[type[Options]]
    budgets: ClassVar[Mapping[str, Settings]]

    def __init__(self, request: Request[StudyOptions]) -> None:
        self.request, self.options = request, request.options

    def fingerprint(self) -> list[str]:
        """That of each data set, for resuming to check."""
        paths = [*self.request.data, *filter(None, [self.request.test_data])]
        return [read(path, data_config(self.request.settings)).fingerprint for path in paths]

    @abstractmethod
    def pieces(self, space: Workspace) -> list[Piece]:
        """The work to do. Whatever must be decided first is kept in `space`."""

    @abstractmethod
    def findings(self, results: pd.DataFrame, curves: pd.DataFrame) -> Findings:
        """The tables, figures and conclusions from all the pieces' rows."""


def curve_rows(labels: dict[str, Any], history: pd.DataFrame, steps_in_epoch: int) -> list[dict[str, Any]]:
    """Fresh episodes have no epochs of their own, so a number of steps is called one."""
    return [labels | {"epoch": row["step"] / steps_in_epoch} | row for row in history.to_dict("records")]


def over_seeds(rows: pd.DataFrame, by: Sequence[str], column: str) -> pd.DataFrame:
    """The mean of a column and its 95% half-width, in each group. A run that diverged makes both NaN."""
    summary = []
    for key, group in rows.groupby(list(by), sort=False, dropna=False):
        score = estimate(group[column].to_numpy(float))
        summary.append({**dict(zip(by, key, strict=True)), column: score.mean, "ci95": score.ci95})
    return pd.DataFrame(summary)


def crossed(
    summary: pd.DataFrame, rows: Sequence[str], columns: str, value: str, metric: str = ""
) -> pd.DataFrame:
    """A table of `mean ± half-width`, in the order of appearance."""
    cells = [
        "a run diverged" if pd.isna(mean) else shown(metric, mean, None if pd.isna(half) else half)
        for mean, half in summary[[value, "ci95"]].to_numpy()
    ]
    table = (
        summary.assign(cell=cells).pivot_table("cell", list(rows), columns, "first", sort=False).fillna("")
    )
    return table.rename(
        columns=lambda name: name if isinstance(name, str) else f"{columns} {name}"
    ).reset_index()
