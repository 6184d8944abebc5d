"""The interface of a study, and helpers that summarise its results."""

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
from taskwise.data.reading import fingerprint, read
from taskwise.evaluation import estimate
from taskwise.evaluation.result import shown
from taskwise.training.workspace import Workspace

Rows = dict[str, list[dict[str, Any]]]
"""What a piece returns: lists of table rows under the keys `results` and `curves`.

Columns of `results` whose names start with `_` are left out of the CSV file.
"""


class Options(Section):
    """A study's own settings. The budget gives their values, and `--set study.KEY=VALUE` overrides them."""

    seeds: PositiveInt


StudyOptions = TypeVar("StudyOptions", bound=Options)


@dataclass(frozen=True)
class Request(Generic[StudyOptions]):
    """What the user asked of a study.

    Attributes:
        options: The study's own settings.
        budget: The name of the budget: `smoke`, `laptop` or `paper`.
        settings: Overrides that apply to every run of the study.
        data: The data sets to train on. This and the following fields hold the flags of the same names.
    """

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
    """A unit of a study's work. Its rows are saved when it ends, so a resumed study does not repeat it.

    `cost` is its expected duration relative to the other pieces, from which the time left is estimated.
    """

    name: str
    run: Callable[[Workspace], Rows]
    cost: float = 1.0


@dataclass(frozen=True)
class Findings:
    """The result of a study.

    Attributes:
        protocol: A description of what was run and at which budget.
        tables: The summary tables, by title.
        figures: The figures, by title.
        conclusions: The main results, as sentences.
        results: The rows of `results.csv`.
        writes: Whether this process wrote the files. Under torchrun only rank 0 does.
    """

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
    """One experiment: its pieces of work, and how their results are summarised.

    Attributes:
        schema: The class of its options.
        budgets: The values of those options under each named budget.
    """

    schema: ClassVar[type[Options]]
    budgets: ClassVar[Mapping[str, Settings]]

    def __init__(self, request: Request[StudyOptions]) -> None:
        self.request, self.options = request, request.options

    def fingerprint(self) -> list[str]:
        """Return each data set's fingerprint, so that resuming can check that the data has not changed."""
        paths = [*self.request.data, *filter(None, [self.request.test_data])]
        return [fingerprint(read(path, data_config(self.request.settings))) for path in paths]

    @abstractmethod
    def pieces(self, space: Workspace) -> list[Piece]:
        """Return the work to do. Choices that the pieces depend on are saved in `space` for resuming."""

    @abstractmethod
    def findings(self, results: pd.DataFrame, curves: pd.DataFrame) -> Findings:
        """Return the tables, figures and conclusions from the rows of all pieces."""


def curve_rows(labels: dict[str, Any], history: pd.DataFrame, steps_in_epoch: int) -> list[dict[str, Any]]:
    """Return a run's history as labelled rows of `curves`.

    Training on freshly drawn episodes has no natural epoch, so `steps_in_epoch` steps count as one.
    """
    return [labels | {"epoch": row["step"] / steps_in_epoch} | row for row in history.to_dict("records")]


def over_seeds(rows: pd.DataFrame, by: Sequence[str], column: str) -> pd.DataFrame:
    """Return the mean of `column` and the half-width `ci95` of its 95% interval, for each group of `by`.

    Both are NaN for a group in which a run diverged.
    """
    summary = []
    for key, group in rows.groupby(list(by), sort=False, dropna=False):
        score = estimate(group[column].to_numpy(float))
        summary.append({**dict(zip(by, key, strict=True)), column: score.mean, "ci95": score.ci95})
    return pd.DataFrame(summary)


def pivot_summary(
    summary: pd.DataFrame, rows: Sequence[str], columns: str, value: str, metric: str = ""
) -> pd.DataFrame:
    """Pivot a result of `over_seeds` into a table of `mean ± half-width` cells, in order of appearance."""
    cells = [
        "a run diverged"
        if pd.isna(mean)
        else shown(metric, mean, None if pd.isna(half_width) else half_width)
        for mean, half_width in summary[[value, "ci95"]].to_numpy()
    ]
    table = summary.assign(cell=cells).pivot_table("cell", list(rows), columns, "first", sort=False)
    table = table.rename(columns=lambda name: name if isinstance(name, str) else f"{columns} {name}")
    return table.fillna("").reset_index()
