"""Reading a table of past trials, in which a row without a score is a failed trial and is kept."""

import re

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


def finished_trials(frame: pd.DataFrame, config: DataConfig) -> pd.DataFrame:
    """A table from Optuna's `trials_dataframe` as settings and scores. Any other table stays as it is.

    Trials that have not ended are left out. A pruned trial counts as failed, as its score is partial.
    """
    if not any(str(name).startswith(PARAMETER_PREFIX) for name in frame.columns):
        return frame
    named = {header_key(name) for name in (config.task, config.target, *config.drop)}
    if "state" in frame.columns and "state" not in named:
        states = frame["state"].astype(str).str.upper().to_numpy()
        stopped = np.isin(states, ["PRUNED", "FAIL"])
        targets = [name for name in frame.columns if header_key(name) == header_key(config.target)]
        frame = frame.assign(**{name: frame[name].mask(stopped) for name in targets})
        frame = frame[~np.isin(states, ["RUNNING", "WAITING"])]
    unused = [n for n in frame.columns if _BOOKKEEPING.fullmatch(str(n)) and header_key(n) not in named]
    return frame.drop(columns=unused)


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
