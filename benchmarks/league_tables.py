"""The league's tables, their unseen tasks, and the support and query rows that every method gets."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

DATA = Path(os.environ.get("TASKWISE_DATA", "data"))
"""As in timing.py, which cannot be imported beside an older taskwise."""

MOST_TASKS, MOST_ROWS = 1000, 120
"""A table keeps this many of its tasks, and this many of each task's rows, at random and for all methods."""

SHOTS = (0, 1, 5, 20)
QUERIES = 30

LEVELS = np.arange(1, 100) / 100
"""The levels of the quantiles by which a whole distribution is scored."""


@dataclass(frozen=True)
class Table:
    """A table and what its user would say about it. `codes` are numbers that name categories.

    `kind` says whether the target is a count or an amount. Only the peers and the report are told.
    """

    name: str
    task: str
    target: str
    order: str | None = None
    codes: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    classes: bool = False
    kind: str = "number"
    logged: str | None = None
    """The table whose target is the logarithm of this one's."""

    @property
    def supports(self) -> tuple[str, ...]:
        """The ways in which its support rows are picked."""
        return ("random", "first") if self.order and not self.classes else ("random",)

    def whole(self) -> pd.DataFrame:
        """Every row, as the file has it."""
        name = f"{self.logged or self.name}.csv"
        (path,) = (path for part in ("league", "tables") for path in (DATA / part).glob(name))
        rows = pd.read_csv(path)
        return rows.assign(**{self.target: np.exp(rows[self.target])}) if self.logged else rows

    def split(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The rows of the training tasks, and of the 30% of tasks that stay unseen."""
        rows = self.whole().drop(columns=list(self.drop))
        tasks = np.random.default_rng(0).permutation(rows[self.task].unique())[:MOST_TASKS]
        rows = rows[rows[self.task].isin(tasks)].sample(frac=1, random_state=0)
        return self.hold_out(rows.groupby(self.task).head(MOST_ROWS).sort_index(), 0.3)

    def hold_out(self, rows: pd.DataFrame, share: float) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The rows without that share of their tasks, and the rows of that share."""
        tasks = np.random.default_rng(1).permutation(rows[self.task].unique())
        held = rows[self.task].isin(tasks[: round(share * len(tasks))])
        return rows[~held], rows[held]

    def episodes(
        self, rows: pd.DataFrame, support: str, shots: int, draws: int, seed: int = 0
    ) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
        """Draws of support rows and queries from each task that has more than `shots` rows.

        With the first rows as support, the queries are drawn from the rows that are strictly later.
        """
        for draw in range(draws):
            drawn = rows.sample(frac=1, random_state=1000 * seed + draw)
            ranked = drawn.sort_values(self.order, kind="stable") if support == "first" else drawn
            given = ranked.groupby(self.task).head(shots)
            rest = drawn.drop(index=given.index)
            if support == "first" and shots:
                latest = given.groupby(self.task)[self.order].max().reindex(rest[self.task])
                rest = rest[rest[self.order] > latest.to_numpy()]
            asked = rest.groupby(self.task).head(QUERIES)
            if len(asked):
                yield given[given[self.task].isin(asked[self.task])], asked


Predict = Callable[[pd.DataFrame, pd.DataFrame], pd.DataFrame]
"""From support rows and queries to a column for each class, or to the column `prediction`.

Beside it a method may give a 90% interval, as `lower` and `upper`, or a column for each of `LEVELS`. It may
give each row the 90% interval of its total in `tens`, as `total_lower` and `total_upper`.
"""

TABLES = [
    Table("au_imports", "commodity_id", "log_trade", "year"),
    Table("berkeley_sensors", "sensor", "temperature", "step"),
    Table("bird_counts", "species", "count", "year", kind="count"),
    Table("ccle_dose_response", "cellLine", "viability"),
    Table("cheese_sales", "RETAILER", "log_volume"),
    Table("chick_weight", "Chick", "weight", "Time", codes=("Diet",), kind="amount"),
    Table("computer-survey", "person", "rating"),
    Table("exam", "school", "normexam", drop=("student",)),
    Table("gapminder", "country", "lifeExp", "year"),
    Table("gdsc_curves", "curve", "viability"),
    Table("lecture_ratings", "d", "y", codes=("s", "dept")),
    Table("maize_trials", "env", "yield"),
    Table("mavoglurant", "ID", "log_conc", "TIME"),
    Table("orange_juice", "store", "logmove", "week"),
    Table("parkinsons", "subject#", "total_UPDRS", "test_time"),
    Table("pm10_germany", "station", "pm10", "day", kind="amount"),
    Table("prescriptions", "id", "scripts", "month", kind="count"),
    Table("remifentanil", "Subject", "log_conc", "Time"),
    Table("school", "school", "score"),
    Table("sigrist_wages", "idcode", "ln_wage", "t", drop=("fold",)),
    Table("virkler_cracks", "specimen", "cycles", "crack_mm"),
    Table("contraception", "district", "use", drop=("woman",), classes=True),
    Table("cracker_choice", "id", "choice", classes=True),
    Table("soup_sureness", "RESP", "SURENESS", codes=("PRODID",), classes=True),
    Table("verbal_aggression", "id", "r2", classes=True),
]

SET_ASIDE = {table.name for table in TABLES[::3]}
"""Every third table of that list, which is alphabetical, had no say in the defaults."""

TABLES += [
    replace(table, name=f"{table.name}_raw", kind="amount", logged=table.name)
    for table in TABLES
    if table.target.startswith(("log", "ln_"))
]
SET_ASIDE |= {table.name for table in TABLES if table.logged in SET_ASIDE}


def tens(table: Table, asked: pd.DataFrame) -> np.ndarray:
    """Number the groups of ten queries of one task, whose totals are predicted. The last may be short."""
    return asked.groupby([table.task, asked.groupby(table.task).cumcount() // 10]).ngroup().to_numpy()


def scored(said: pd.DataFrame, truth: np.ndarray, groups: np.ndarray) -> pd.DataFrame:
    """Replace the quantiles by the 90% interval, the CRPS and the truth's rank among them, from 0 to 99.

    Where the truth equals some of the quantiles, as counts do, its rank among those is drawn at random.
    """
    said = said.reset_index(drop=True).assign(truth=truth)
    said["loss"] = (said["prediction"] - truth) ** 2
    if LEVELS[0] in said:
        over = truth[:, None] - said[list(LEVELS)].to_numpy()
        said = said.assign(
            lower=said[0.05],
            upper=said[0.95],
            crps=2 * np.maximum(LEVELS * over, (LEVELS - 1) * over).mean(1),
            rank=np.random.default_rng(len(truth)).integers((over > 0).sum(1), (over >= 0).sum(1) + 1),
        ).drop(columns=list(LEVELS))
    if "total_lower" in said:
        grouped = said.groupby(groups)["truth"]
        covered = grouped.transform("sum").between(said.pop("total_lower"), said.pop("total_upper"))
        said["total_covered"] = covered.astype(float).where(grouped.cumcount() == 9)
    return said


def answers(
    table: Table, predict: Predict, rows: pd.DataFrame, support: str, shots: int, draws: int
) -> pd.DataFrame:
    """A method's answer to each query, with its task, the task's size and its squared error or log-loss."""
    parts = [pd.DataFrame(columns=["loss"], dtype=float)]
    for given, asked in table.episodes(rows, support, shots, draws):
        said, truth = predict(given, asked.drop(columns=table.target)), asked[table.target].to_numpy()
        if table.classes:
            chances = said.reindex(columns=truth, fill_value=0).to_numpy().diagonal()
            said = pd.DataFrame({"loss": -np.log(chances.clip(1e-6))})
        else:
            said = scored(said, truth, tens(table, asked))
        tasks = asked[table.task].to_numpy()
        parts.append(said.assign(task=tasks, size=rows[table.task].value_counts()[tasks].to_numpy()))
    return pd.concat(parts, ignore_index=True).assign(shots=shots)
