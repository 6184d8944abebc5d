"""Whether an order column is a calendar that all tasks share, or each task's own clock.

On a calendar, what happens at one time happens to every task. A model that has seen those times in other
tasks knows their shocks, so only a test on later times scores it honestly. On a task's own clock, such as age
or hours since a dose, the tasks share a curve, and learning it from other tasks is the point.

The two differ in shape. Curves of growth, decay and absorption may be steep or have kinks, but they change
between convex and concave at most twice. Common shocks make the tasks' mean curve do so again and again.
"""

import math
from dataclasses import dataclass
from itertools import combinations_with_replacement, product

import numpy as np
import pandas as pd
import scipy  # loads its slow subpackages only once they are used

from taskwise.config import DataConfig
from taskwise.data.collection import Collection
from taskwise.data.tables.cells import header_key

_KNOWN_RANGES = {"years": (1700, 2100), "Unix times": (6e8, 4e9), "Unix times in milliseconds": (6e11, 4e12)}
_CALENDAR_WORDS = {"year", "yr", "quarter", "date"}
_MOST_TASKS, _FEWEST_TASKS = 300, 3
_MOST_STEPS, _FEWEST_STEPS = 32, 4
_SIGNIFICANCE = 0.02
_SLIGHT_SHARE = 0.01


@dataclass(frozen=True)
class ClockEvidence:
    """How an order column is to be read, and why.

    Attributes:
        is_shared: Whether it is a calendar that all tasks share.
        reason: A clause about the column, such as "its values are years".
    """

    is_shared: bool
    reason: str


def clock_evidence(data: Collection, config: DataConfig) -> ClockEvidence:
    """Judge the order column of a table. If the data cannot tell, it is a calendar, the stricter reading."""
    assert data.times is not None
    if data.dated:
        return ClockEvidence(True, "its values are dates")
    for unit, (low, high) in _KNOWN_RANGES.items():
        if low <= data.times.min() and data.times.max() <= high:
            return ClockEvidence(True, f"its values are {unit}")
    words = set(header_key(config.order).split())
    if words & _CALENDAR_WORDS and "age" not in words and data.times.min() > 1:
        return ClockEvidence(True, "it is named like a calendar, and does not count from 0 or 1")
    spans = pd.Series(data.times).groupby(data.tasks).agg(["min", "max"])
    if (spans["max"] == data.times.max()).mean() >= 0.8 and (spans["min"] == data.times.min()).mean() <= 0.5:
        return ClockEvidence(True, "the tasks start at different times and end together")
    times, changes = _changes(_sampled(data), config)
    if changes.shape[1] < _FEWEST_STEPS:
        return ClockEvidence(True, "too few tasks overlap on it to show that it is each task's own")
    if _shock_p_value(times, changes) < _SIGNIFICANCE and not _is_steady_growth(times, changes[..., 0]):
        return ClockEvidence(True, "the tasks rise and fall together on it")
    return ClockEvidence(False, "the tasks share no more than a simple curve on it")


def _sampled(data: Collection) -> Collection:
    """Evenly spaced tasks of a large table."""
    names = list(data.units)
    return data.only(names[:: math.ceil(len(names) / _MOST_TASKS)])


def _changes(data: Collection, config: DataConfig) -> tuple[np.ndarray, np.ndarray]:
    """Put every task's curve on one grid of times, by linear interpolation within its own span.

    Long series are averaged in blocks, and of a long clock the stretch with the most tasks is used.

    Returns:
        The S + 1 times, and the (tasks, S, columns) changes between them, which are NaN outside a task's
        span. The first column is the target, and the others are inputs.
    """
    assert data.times is not None
    values = pd.DataFrame(np.column_stack([_target(data), _inputs(data, config)]))
    means = values.groupby([data.tasks, data.times]).mean()
    curves = [(rows.index.get_level_values(1), rows.to_numpy()) for _, rows in means.groupby(level=0)]
    grid = np.quantile(data.times, np.linspace(0, 1, 2000), method="nearest")
    grid = np.unique(data.times if len(np.unique(data.times)) <= len(grid) else grid)
    covered = np.array([(grid >= times[0]) & (grid <= times[-1]) for times, _ in curves])
    width = max(1, math.ceil(np.median(covered.sum(1)) / _MOST_STEPS))
    blocks = grid[: len(grid) // width * width].reshape(-1, width)
    levels = [
        [np.interp(blocks, times, column, np.nan, np.nan).mean(1) for column in rows.T]
        for times, rows in curves
    ]
    changes = np.diff(levels).transpose(0, 2, 1)
    steps = _busiest_stretch(np.isfinite(changes[..., 0]).sum(0))
    return blocks.mean(1)[steps.start : steps.stop + 1], changes[:, steps]


def _busiest_stretch(counts: np.ndarray) -> slice:
    """The run of steps with the most observations, among those in which every step has enough tasks."""
    enough = np.append(counts >= max(_FEWEST_TASKS, counts.max(initial=0) / 10), False)
    runs = [slice(at, at + min(_MOST_STEPS, int(enough[at:].argmin()))) for at in range(len(enough))]
    return max(runs, key=lambda run: counts[run].sum())


def _target(data: Collection) -> np.ndarray:
    """The target as numbers: a logarithm if tasks differ tenfold in size, or the commonest class as 1."""
    labels = pd.Series(data.labels)
    if data.labels.dtype.kind not in "iuf":
        return (labels == labels.value_counts().index[0]).to_numpy(float)
    small, large = labels.groupby(data.tasks).mean().quantile([0.1, 0.9])
    if labels.min() >= 0 and large > 10 * small:
        labels = np.log(labels + labels[labels > 0].quantile(0.01))
    return labels.to_numpy(float)


def _inputs(data: Collection, config: DataConfig) -> np.ndarray:
    """(rows, up to 2): the inputs that follow a common schedule most closely, as a protocol's doses do."""
    inputs = data.inputs.loc[:, [header_key(name) != header_key(config.order) for name in data.inputs]]
    amounts = inputs.select_dtypes("number", "timedelta").astype(float)
    levels = [pd.factorize(cells.astype(str))[0] for name, cells in inputs.items() if name not in amounts]
    switches = [codes for codes in levels if codes.max() == 1]
    numbers = pd.DataFrame(np.column_stack([amounts, *switches])).dropna(axis=1)
    numbers = numbers.loc[:, numbers.groupby(data.tasks).std().mean() > 1e-9 * numbers.std()]
    scheduled = numbers.groupby(data.times).transform("mean").var() / numbers.var()
    return numbers[scheduled[scheduled > 0.5].nlargest(2).index].to_numpy()


def _is_steady_growth(times: np.ndarray, changes: np.ndarray) -> bool:
    """Whether the mean curve never turns, and its wiggles are slight beside how far the tasks drift apart.

    Animals that are weighed on the same days share such wiggles. They are real, and too small to matter.
    """
    mean, gaps = np.nanmean(changes, 0), np.diff(times)
    wiggles = np.diff(mean / gaps) * gaps[1:] * gaps[:-1] / (gaps[1:] + gaps[:-1])  # distances from a chord
    drift = np.nan_to_num(changes - mean).cumsum(1).var(1).mean()
    return abs(np.sign(mean).sum()) == len(mean) and np.median(wiggles**2) < _SLIGHT_SHARE * drift


def _shock_p_value(times: np.ndarray, changes: np.ndarray) -> float:
    """Test that the tasks' mean curve is a simple one plus effects of the inputs, and give the p-value.

    A task's own noise may be independent from time to time, or may accumulate. Successive changes then have a
    correlation of -1/2 or 0. The test is valid with either as its weights, and most powerful with the right
    one, so both are tried.
    """
    counts = np.isfinite(changes[..., 0]).sum(0)
    target, *inputs = np.nanmean(changes, 0).T
    influences = np.nan_to_num(changes[..., 0] - target) / np.sqrt(counts * (counts - 1))
    errors = np.linalg.norm(influences, axis=0)
    errors += 0.1 * errors.mean() + 1e-6 * np.abs(target).mean() + 1e-100
    gaps, steps = np.diff(times), len(target)
    hinges, known = np.tri(steps, k=-1)[:, :-1] * gaps[:, None], np.transpose([gaps, *inputs[: steps // 8]])
    shapes = [(known, hinges, 2)]
    if steps < 10 and np.allclose(gaps, gaps[0]):
        # Two inflections fit nearly any short series, so it may have only one, and one peak or trough.
        shapes = [(known, hinges, 1), (known[:, 1:], np.eye(steps), 1)]
    p_values = []
    for correlation, (free, signed, flips) in product((-0.5, 0), shapes):
        covariance = np.eye(steps) + correlation * (np.eye(steps, k=1) + np.eye(steps, k=-1))
        whiten = np.linalg.inv(np.linalg.cholesky(covariance)) / errors
        beyond = _beyond_shape(whiten @ target, whiten @ free, whiten @ signed, flips) @ whiten
        p_values.append(_lack_of_fit(beyond @ target, influences @ beyond.T, float(np.median(counts))))
    return min(1.0, len(p_values) * min(p_values))


def _beyond_shape(target: np.ndarray, free: np.ndarray, signed: np.ndarray, flips: int) -> np.ndarray:
    """Fit the target under a constraint on its shape, and give an orthonormal basis of the residuals.

    The columns of `free` take any coefficients. Those of `signed` take a sequence that changes sign at most
    `flips` times, which for hinges counts a curve's inflections. Every placement of the flips is tried, and
    each is a non-negative least-squares problem.
    """
    signed, places = signed / np.linalg.norm(signed, axis=0), np.arange(signed.shape[1])
    rest = _complement(free)
    design, wanted = rest @ signed, rest @ target
    signs = [
        (-1) ** np.searchsorted(at, places, "right") for at in combinations_with_replacement(places, flips)
    ]
    fits = (scipy.optimize.nnls(design * s * way, wanted, maxiter=999) for s in signs for way in (1, -1))
    weights, _ = min(fits, key=lambda fit: fit[1])
    return _complement(np.column_stack([free, signed[:, weights > 0]]))


def _complement(columns: np.ndarray) -> np.ndarray:
    """Orthonormal rows that span what is orthogonal to these columns."""
    return np.linalg.qr(columns, mode="complete").Q[:, columns.shape[1] :].T


def _lack_of_fit(residuals: np.ndarray, influences: np.ndarray, tasks: float) -> float:
    """The p-value of a repeated-measures F test, with Huynh and Feldt's degrees of freedom.

    Args:
        residuals: (k,) the mean curve's distance from its fit.
        influences: (tasks, k) each task's part in that distance. Their Gram matrix is its covariance.
        tasks: How many tasks a typical time has.
    """
    if not len(residuals):
        return 1.0
    covariance = influences.T @ influences + 1e-6 * np.eye(len(residuals))
    naive = np.trace(covariance) ** 2 / np.sum(covariance**2)
    freedom = np.clip((tasks * naive - 2) / max(tasks - 1 - naive, 1e-9), 1, len(residuals))
    ratio = residuals @ residuals / np.trace(covariance)
    return float(scipy.special.fdtrc(freedom, freedom * (tasks - 1), ratio))
