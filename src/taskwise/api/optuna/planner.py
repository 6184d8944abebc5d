"""Choosing all of a trial's parameters together, as one row of the run's table."""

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
from taskwise.encoders.history import History
from taskwise.errors import quietly
from taskwise.inference.support import features_of
from taskwise.likelihoods.ranks import SIGNS, failed_score, normal_ranks
from taskwise.models.trained import Trained
from taskwise.search.state import SearchState
from taskwise.search.trials import search

_CANDIDATES = 1500
_BEST_TRIALS = 5  # a third of the candidates are drawn near this many of the study's best trials
_MOST_BRANCHES = 12  # a column with more distinct values is not taken for a parent parameter
_MOST_TRIALS = 400  # a longer study is cut to its best and its latest trials, half of this number each


@dataclass(frozen=True)
class Planner:
    """Draws candidates for a trial, and lets the run's search choose among them.

    Optuna learns a trial's parameters only as the objective asks for them. So each candidate begins as a
    row that an earlier study tried, which shows which parameters go together, and is then perturbed.

    Attributes:
        trained: A run that was fitted for `goal`, on a table that `table` reads.
        goal: `maximise` or `minimise`.
        table: The run's format, which has a column for each parameter.
        history: The run's encoder, which keeps rows that the earlier studies tried.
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
        """Choose the best row. An empty cell is a parameter that the trial is not expected to use.

        Args:
            space: The parameters that are known so far, and that the run can choose.
            asked: The parameter that the objective is waiting for. Its cell is always an allowed value.
            fixed: The values that the trial has already.
            ended: The trials that are complete, pruned or failed.
            pending: The rows of the trials that are running.
            random: The generator that the candidates are drawn with.
        """
        scores = [t.value if t.state == TrialState.COMPLETE else failed_score(self.goal) for t in ended]
        ranks = normal_ranks(torch.tensor(scores, dtype=torch.float64)).float()
        best_first = (-SIGNS[self.goal] * ranks).argsort(stable=True).numpy()
        kept = np.union1d(best_first[: _MOST_TRIALS // 2], np.arange(len(ended))[-_MOST_TRIALS // 2 :])
        tried = as_table([trial.params for trial in ended], self.table)

        rows = self._candidates(space, fixed, tried, best_first[:_BEST_TRIALS], random)
        column = column_of(asked, self.table)
        assert column is not None
        if (is_empty := rows[column.name].isna().to_numpy()).any():
            filled = varied(rows[column.name], column, space[asked], np.zeros(len(rows), bool), random)
            rows = rows.assign(**{column.name: rows[column.name].where(~is_empty, filled)})
        state = SearchState(
            self.trained.method, self._features(rows), self._features(tried.iloc[kept]), ranks[kept]
        )
        with torch.no_grad():
            pick = next(search(state, self.goal, self._features(pending)), None)
        return rows.iloc[0 if pick is None else pick.position]  # a small grid may have nothing untried

    @cached_property
    def _past_rows(self) -> pd.DataFrame:
        return decoded(self.history.anchors.cpu().numpy(), self.table)

    @cached_property
    def _parent_columns(self) -> set[str]:
        """The columns whose value decides whether another is used, as an SVM's kernel does for its degree.

        They are not perturbed, because a row would then lack a parameter that it needs, or have a spare one.
        """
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
        best_trials: np.ndarray,
        random: np.random.Generator,
    ) -> pd.DataFrame:
        """Draw candidate rows that lie in `space` and agree with the `fixed` values.

        A third take new random values, a third lie near rows of earlier studies, and a third lie near this
        study's `best_trials`, which are positions in `tried`.
        """
        past, given = self._past_rows, as_table([fixed], self.table).iloc[0].dropna()
        starts = [past.sample(_CANDIDATES * 2 // 3, replace=True, random_state=random)]
        if len(best_trials):
            starts.append(tried.iloc[random.choice(best_trials, _CANDIDATES // 3)])
        rows = pd.concat(starts, ignore_index=True)
        afresh = np.arange(len(rows)) < _CANDIDATES // 3
        is_conditional = past.isna().any()
        for name, distribution in space.items():
            column = column_of(name, self.table)
            assert column is not None
            cells = rows[column.name]
            if (
                column.name in self._parent_columns
                and (is_kept := allowed(cells, column, distribution)).any()
            ):
                rows, afresh = rows[is_kept], afresh[is_kept]
            else:
                moved = varied(cells, column, distribution, afresh, random)
                is_used = cells.notna() | (not is_conditional[column.name])
                rows = rows.assign(**{column.name: moved.where(is_used)})
        if len(tried):  # an unconditional column that this study does not tune keeps its latest value
            chosen = {column.name for name in space if (column := column_of(name, self.table))}
            untuned = [name for name in rows if name not in chosen and not is_conditional[name]]
            rows = rows.assign(**tried[untuned].iloc[-1].to_dict())
        for name, cell in given.items():
            alike = rows[name] == cell if isinstance(cell, str) else rows[name].notna()
            rows = (rows[alike] if alike.any() else rows).assign(**{name: cell})
        return rows

    def _features(self, rows: pd.DataFrame) -> Tensor:
        if not len(rows):
            return torch.zeros(0, *self.trained.feature_shape)
        with quietly():
            return features_of(self.trained, self.table.encode(rows).rows)
