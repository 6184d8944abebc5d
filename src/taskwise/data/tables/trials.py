"""Reading a table of past trials, in which a row without a score is a failed trial and is kept."""

import re
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from taskwise.compute.console import note
from taskwise.config import DataConfig
from taskwise.data.tables.cells import Dialect, header_key, is_typed
from taskwise.data.wild import are_codes, warn_of_wild
from taskwise.errors import TaskwiseError, listing
from taskwise.likelihoods.ranks import SIGNS, failed_score

PARAMETER_PREFIX = "params_"
"""What Optuna's `trials_dataframe` puts before a parameter's name."""

_BOOKKEEPING = re.compile(
    r"number|state|duration|datetime_(start|complete)|values?(_.+)?"
    r"|(user_attrs|system_attrs|intermediate_values|distributions)(_.+)?"
)


def finished_trials(frame: pd.DataFrame, config: DataConfig, targets: Sequence[str] = ()) -> pd.DataFrame:
    """A table of trials as settings and scores, with any list as its text.

    Of a table from Optuna's `trials_dataframe`, trials that have not ended are left out. A pruned trial
    counts as failed, as its score is partial. `targets` are the table's, if it has several.
    """
    frame = (
        frame.apply(lambda cells: cells.map(as_cell) if cells.dtype == object else cells)
        if len(frame)
        else frame
    )
    if not any(str(name).startswith(PARAMETER_PREFIX) for name in frame.columns):
        return frame
    scores = {*map(header_key, targets or [str(config.target)])}
    named = scores | {*map(header_key, [*config.task_columns, *config.drop])}
    if "state" in frame.columns and "state" not in named:
        states = frame["state"].astype(str).str.upper().to_numpy()
        stopped = np.isin(states, ["PRUNED", "FAIL"])
        frame = frame.assign(**{n: frame[n].mask(stopped) for n in frame.columns if header_key(n) in scores})
        frame = frame[~np.isin(states, ["RUNNING", "WAITING"])]
    unused = [n for n in frame.columns if _BOOKKEEPING.fullmatch(str(n)) and header_key(n) not in named]
    return frame.drop(columns=unused)


def as_cell(value: Any) -> Hashable:
    """A setting's value as a cell. A list, such as the sizes of layers, or any other object is its text."""
    if pd.api.types.is_scalar(value):
        return value
    return str(value.tolist() if isinstance(value, np.ndarray) else value)


def trial_scores(cells: pd.Series, dialect: Dialect, config: DataConfig, training: bool) -> pd.Series:
    """The scores as numbers. An empty cell, an infinity, or a word such as `diverged` is a failed trial."""
    assert config.goal is not None
    cells = cells.infer_objects()
    if is_typed(cells):
        failed = ~np.isfinite(cells.to_numpy(np.float64, na_value=np.nan))
    else:
        failed = ~cells.astype("str").str.contains(r"\d", na=False).to_numpy(bool)
    if training and failed.all():
        raise TaskwiseError(
            f"A goal needs a target that holds numbers, and {cells.name!r} holds "
            f"{listing(cells.unique(), 3) or 'nothing'}. Check --target, or drop --goal."
        )
    scores = np.full(len(cells), failed_score(config.goal))
    if not failed.all():
        scores[~failed] = dialect.numbers(cells[~failed])
    if (codes := _codes_that_would_win(scores, config.goal)).any() and not config.keep_wild:
        named = cells[codes].rename("row {}".format)
        warn_of_wild(f"Column {cells.name!r}", named, "Those trials count as failed.")
        scores[codes] = failed_score(config.goal)
    if failed.any():
        note(f"Trials without a score count as worse than any other: {failed.sum():,} of {len(cells):,}.")
    return pd.Series(scores, cells.index)


def _codes_that_would_win(scores: np.ndarray, goal: str) -> np.ndarray:
    """Which scores are codes such as -999 that would pass for the best. Bad ones do no harm."""
    suspects = (SIGNS[goal] * scores >= 999) & are_codes(scores, 0, 0)
    others = np.append(scores[np.isfinite(scores) & ~suspects], 0)
    if len(others) == 1 and goal == "maximise":  # by itself, 999 may well be a score
        return np.zeros(len(scores), bool)
    return suspects & are_codes(scores, others.min(), others.max())
