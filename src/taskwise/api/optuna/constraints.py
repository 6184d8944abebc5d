"""The chance that a trial meets an Optuna study's constraints, each of which holds at 0 or below."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from optuna.trial import FrozenTrial
from torch import Tensor

from taskwise.errors import quietly
from taskwise.inference.adapting import adapt_support
from taskwise.inference.answering import Answerer
from taskwise.inference.suggesting.limits import Limits
from taskwise.inference.support import Support
from taskwise.models.trained import Trained
from taskwise.search.requirements import Requirement
from taskwise.search.surrogates import Process

_KEY, _COLUMN = "constraints:", "system_attrs_constraints:"

LogChances = Callable[[pd.DataFrame], Tensor]


def constraint_values(trials: Sequence[FrozenTrial]) -> pd.DataFrame:
    """Return a column for each constraint, named as `trials_dataframe` names it."""
    rows = []
    for trial in trials:
        listed = dict(enumerate(trial.system_attrs.get("constraints") or ()))  # from a `constraints_func`
        named = {key.removeprefix(_KEY): v for key, v in trial.system_attrs.items() if key.startswith(_KEY)}
        rows.append({f"{_COLUMN}{name}": value for name, value in (listed | named).items()})
    return pd.DataFrame(rows, range(len(trials)), dtype=float)


def constraint_models(
    values: pd.DataFrame, tried: pd.DataFrame, first: Trained, measured: Mapping[str, Trained]
) -> list[LogChances]:
    """Return, for each constraint, what maps rows of cells to the logarithms of their chances of meeting it.

    Args:
        values: The trials' `constraint_values`.
        tried: Their cells.
        first: The model of the first objective, which encodes those.
        measured: The run's models of measured columns. One of a constraint has learned from past studies.
    """
    known = [name for name in measured if name.startswith(_COLUMN)]
    models = []
    for name, cells in values.reindex(columns=list(dict.fromkeys([*known, *values]))).items():
        rows, numbers = tried[cells.notna()], cells.dropna().to_numpy()
        models.append(
            _with_history(measured[name], rows, numbers) if name in known else _alone(first, rows, numbers)
        )
    return models


def _with_history(trained: Trained, tried: pd.DataFrame, values: np.ndarray) -> LogChances:
    support, is_finite = Support.empty(trained), np.isfinite(values)
    with quietly():
        if is_finite.any():
            rows = trained.preprocessing.encode_inputs(tried[is_finite])
            targets = trained.likelihood.encode(values[is_finite])
            support = Support.of_rows(
                trained, replace(rows, tasks=np.zeros(len(rows), int), targets=targets), 1
            )
        answerer = Answerer(*adapt_support(trained, support))
    limits = Limits([Requirement("", {"constraint": 1.0}, -np.inf, 0.0)], {"constraint": answerer})
    return lambda cells: limits.log_chances(cells, {}, task=0)


def _alone(trained: Trained, tried: pd.DataFrame, values: np.ndarray) -> LogChances:
    def features(cells: pd.DataFrame) -> Tensor:
        with quietly():
            return torch.from_numpy(trained.preprocessing.encode_inputs(cells).features)

    sizes = abs(values[np.isfinite(values) & (values != 0)])
    tamed = torch.from_numpy(np.arcsinh(values / (3 * np.median(sizes) if len(sizes) else 1)).clip(-5, 5))
    if not (values < 0).any():  # 0 then stands for "met", as it does when only violations are reported
        tamed = tamed.where(tamed > 0, -0.3)
    rows = features(tried)
    belief = Process.plain(rows.shape[1], sign=1).given_values(rows, tamed, rows[:0])
    return lambda cells: belief.predict(features(cells)).log_chance_below(0)
