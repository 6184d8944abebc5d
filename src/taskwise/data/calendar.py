"""Rolling origins: the times at which a forecast is tested on a table's own past."""

import numpy as np

from taskwise.episodes.origins import Window
from taskwise.errors import TaskwiseError

FEWEST_TIMES = 6
FEWEST_ORIGINS = 3


def rolling_windows(times: np.ndarray, count: int, horizon: float | None) -> list[Window]:
    """Evenly spaced origins, the last of which leaves one horizon of the table to test on.

    Args:
        times: Every row's place in time.
        count: How many origins. The first has two thirds of the last one's history.
        horizon: How far ahead to test. By default, the last quarter of the table's times.
    """
    distinct = np.unique(times)
    if len(distinct) < FEWEST_TIMES:
        raise TaskwiseError(
            f"A forecast is tested on the table's own past, which takes {FEWEST_TIMES} distinct times, and "
            f"the order column has {len(distinct)}. Add history, or pass --no-forecast."
        )
    horizon = horizon or float(distinct[-1] - distinct[round(0.75 * len(distinct)) - 1])
    last = int(np.sum(distinct <= distinct[-1] - horizon * (1 - 1e-9))) - 1
    if last < 2:
        raise TaskwiseError(
            f"The table spans {np.ptp(distinct):g} in its order column, which is too little history to test "
            f"a horizon of {horizon:g}. Add history, or lower data.horizon."
        )
    places = np.linspace(max(2, (2 * last - 1) / 3), last, count).round().astype(int)
    step = float(np.median(np.diff(distinct)))
    return [Window(origin=origin, horizon=horizon, step=step) for origin in distinct[places].tolist()]
