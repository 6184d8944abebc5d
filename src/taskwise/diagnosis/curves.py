"""The data for a plot of one task: its rows, predictions and intervals against one input."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from taskwise.data.tables.cells import header_key
from taskwise.models.trained import Trained

_HORIZONS_SHOWN = 4  # of history before a forecast


@dataclass(frozen=True)
class Curve:
    """One task's fit along one input, in the user's units.

    Attributes:
        name: The task's name.
        axis: The label of x.
        dated: Whether x is a date, in days since 1970.
        support: The (x, y) of the support's rows.
        others: The (x, y) of the other rows whose targets are known.
        fit: The (x, prediction, lower, upper) of all rows, in order of x.
        is_function: Whether x is the only input that varies, so that the fit is a line.
    """

    name: str
    axis: str
    dated: bool
    support: np.ndarray
    others: np.ndarray
    fit: np.ndarray
    is_function: bool

    @classmethod
    def of(
        cls, name: str, trained: Trained, rows: np.ndarray, truths: np.ndarray, fit: np.ndarray, shots: int
    ) -> Self:
        """Choose the input to plot against, and arrange one task's rows along it.

        Args:
            name: The task's name.
            trained: The model whose format encoded the rows.
            rows: The encoded rows, of which the first `shots` are the support.
            truths: Each row's target, or NaN.
            fit: Each row's (prediction, lower, upper).
            shots: The size of the support.
        """
        axis, x = _best_axis(trained, rows, fit[:, 0])
        points, varying = np.column_stack([x, truths]), np.ptp(rows, axis=0) > 0
        variables = [variable for variable in trained.format.variables() if varying[variable.span].any()]
        return cls(
            name=name,
            axis=axis,
            dated=any(variable.dated and variable.name == axis for variable in variables),
            support=points[:shots],
            others=points[shots:][~np.isnan(truths[shots:])],
            fit=np.column_stack([x, fit])[np.argsort(x)],
            is_function=len(variables) == 1 and variables[0].name == axis,
        )

    @classmethod
    def of_forecast(cls, name: str, trained: Trained, history: np.ndarray, fit: np.ndarray) -> Self:
        """Arrange a forecast's `fit` after the end of its series' (time, value) `history`.

        Values of the history that lie within the forecast become the `others`.
        """
        history, fit = history[np.argsort(history[:, 0])], fit[np.argsort(fit[:, 0])]
        before = history[history[:, 0] < fit[0, 0]][-max(_HORIZONS_SHOWN * len(fit), 36) :]
        within = history[(history[:, 0] >= fit[0, 0]) & (history[:, 0] <= fit[-1, 0])]
        return cls(
            name, str(trained.config.data.order), trained.calendar is not None, before, within, fit, True
        )


def _best_axis(trained: Trained, rows: np.ndarray, predictions: np.ndarray) -> tuple[str, np.ndarray]:
    """Choose x: the order column, else the input most correlated with the predictions, else their rank."""
    axes = {name: values for name, values in trained.format.axes(rows).items() if len(np.unique(values)) > 2}
    for name, values in axes.items():
        if header_key(name) == header_key(trained.config.data.order):
            return name, values
    if not axes or np.ptp(predictions) == 0:
        return "rows, in order of prediction", np.argsort(np.argsort(predictions)).astype(float)
    return max(axes.items(), key=lambda item: abs(np.corrcoef(item[1], predictions)[0, 1]))
