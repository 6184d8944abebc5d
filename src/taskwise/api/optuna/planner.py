"""Choosing a whole row of settings for one trial, from a study's trials so far."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from optuna.distributions import BaseDistribution
from optuna.trial import FrozenTrial, TrialState
from torch import Tensor

from taskwise.api.optuna.space import allowed, as_table, column_of, decoded, varied
from taskwise.data.tables.format import TableFormat
from taskwise.data.trials import SIGNS, failed_score, normal_ranks
from taskwise.encoders.history import History
from taskwise.errors import quietly
from taskwise.inference.suggesting.search import search
from taskwise.inference.suggesting.situation import Situation
from taskwise.inference.support import features_of
from taskwise.models.trained import Trained

_CANDIDATES = 1500
_LEADERS = 5  # the study's best trials, around which a third of the candidates lie
_MOST_BRANCHES = 12
_MOST_TRIALS = 400  # of a longer study, the best and the latest make up this many


@dataclass(frozen=True)
class Planner:
    """Draws candidates for a trial, and lets the run's search choose among them.

    Optuna learns a trial's parameters only as the objective asks for them. So each candidate begins as a
    row that some task has tried, which shows which parameters go together, and its values are then varied.

    Attributes:
        trained: A run that was fitted for `goal`, on a table that `table` reads.
        history: Its encoder.
    """

    trained: Trained
    goal: str
    table: TableFormat
    history: History

    def plan(
        self,
        space: Mapping[str, BaseDistribution],
        asked: str,
        fixed: Mapping[str, Any],
        ended: Sequence[FrozenTrial],
        pending: pd.DataFrame,
        random: np.random.Generator,
    ) -> pd.Series:
        """The best row of cells. An empty cell is a parameter that the trial is not expected to use.

        Args:
            space: The parameters that are known so far, and that the run can choose.
            asked: The one of them that the objective is waiting for. Its cell is one that it allows.
            fixed: The values that the trial has already.
            ended: The trials that are complete, pruned or failed.
            pending: The rows of the trials that are running.
            random: The source of the candidates.
        """
        scores = [t.value if t.state == TrialState.COMPLETE else failed_score(self.goal) for t in ended]
        ranks = normal_ranks(torch.tensor(scores, dtype=torch.float64)).float()
        best_first = (-SIGNS[self.goal] * ranks).argsort(stable=True).numpy()
        kept = np.union1d(best_first[: _MOST_TRIALS // 2], np.arange(len(ended))[-_MOST_TRIALS // 2 :])
        tried = as_table([trial.params for trial in ended], self.table)

        rows = self._candidates(space, fixed, tried, best_first[:_LEADERS], random)
        column = column_of(asked, self.table)
        assert column is not None
        if (is_empty := rows[column.name].isna().to_numpy()).any():
            filled = varied(rows[column.name], column, space[asked], np.zeros(len(rows), bool), random)
            rows = rows.assign(**{column.name: rows[column.name].where(~is_empty, filled)})
        situation = Situation(
            self.trained.meta, self._features(rows), self._features(tried.iloc[kept]), ranks[kept]
        )
        with torch.no_grad():
            pick = next(search(situation, self.goal, self._features(pending)), None)
        return rows.iloc[0 if pick is None else pick.position]  # a small grid may have nothing untried

    @cached_property
    def _past_rows(self) -> pd.DataFrame:
        return decoded(self.history.anchors.cpu().numpy(), self.table)

    @cached_property
    def _switches(self) -> set[str]:
        """The columns that say whether another is used, as a kernel does. Varying one would part the two."""
        past = self._past_rows
        is_empty = past.isna().loc[:, past.isna().any()]
        return {
            name
            for name, cells in past.items()
            if cells.nunique() <= _MOST_BRANCHES
            and (is_empty.drop(columns=name, errors="ignore").groupby(cells, dropna=False).nunique() == 1)
            .all()
            .any()
        }

    def _candidates(
        self,
        space: Mapping[str, BaseDistribution],
        fixed: Mapping[str, Any],
        tried: pd.DataFrame,
        leaders: np.ndarray,
        random: np.random.Generator,
    ) -> pd.DataFrame:
        past, given = self._past_rows, as_table([fixed], self.table).iloc[0].dropna()
        starts = [past.sample(_CANDIDATES * 2 // 3, replace=True, random_state=random)]
        if len(leaders):
            starts.append(tried.iloc[random.choice(leaders, _CANDIDATES // 3)])
        rows = pd.concat(starts, ignore_index=True)
        afresh = np.arange(len(rows)) < _CANDIDATES // 3
        is_conditional = past.isna().any()
        for name, distribution in space.items():
            column = column_of(name, self.table)
            assert column is not None
            cells = rows[column.name]
            if column.name in self._switches and (is_kept := allowed(cells, column, distribution)).any():
                rows, afresh = rows[is_kept], afresh[is_kept]
            else:
                moved = varied(cells, column, distribution, afresh, random)
                is_used = cells.notna() | (not is_conditional[column.name])
                rows = rows.assign(**{column.name: moved.where(is_used)})
        if len(tried):  # a column that every past row fills, and this study never has, is not its to choose
            chosen = {column.name for name in space if (column := column_of(name, self.table))}
            idle = [name for name in rows if name not in chosen and not is_conditional[name]]
            rows = rows.assign(**tried[idle].iloc[-1].to_dict())
        for name, cell in given.items():
            alike = rows[name] == cell if isinstance(cell, str) else rows[name].notna()
            rows = (rows[alike] if alike.any() else rows).assign(**{name: cell})
        return rows

    def _features(self, rows: pd.DataFrame) -> Tensor:
        if not len(rows):
            return torch.zeros(0, *self.trained.feature_shape)
        with quietly():
            return features_of(self.trained, self.table.encode(rows))
