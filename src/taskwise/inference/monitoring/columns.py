"""Comparing the columns of new rows with those of training and of the support."""

from collections.abc import Iterator

import numpy as np

from taskwise.data.tables.cells import header_key
from taskwise.data.tables.format import TableFormat
from taskwise.data.variables import Variable
from taskwise.inference.monitoring.checks import Check, Remedy
from taskwise.inference.monitoring.shifts import Placed, Shift
from taskwise.inference.support import Support
from taskwise.models.trained import Trained
from taskwise.uncertainty.profile import MOST_COLUMNS, ColumnProfile, Gauge
from taskwise.uncertainty.variation import Variation

_TOLERANCE = 0.2  # in standard deviations of a row
_LEAST_SHARE = 0.02  # a share may always move by this much
_LEAST_SPREAD = 0.25  # the least variance of a score's size, which a column of two values would lack
_FEW_VALUES = 10  # a column with no more knots may jump in one task, and is not tested task by task
_USUAL_TASKS = 20  # an older run is taken to have measured its means on this many tasks
_SHARES = {
    "empty": "is empty",
    "unknown": "is empty or holds a category that training lacked",
    "outside": "lies outside its training range",
}


def has_columns(trained: Trained) -> bool:
    """Whether this model's inputs are compared column by column."""
    is_table = isinstance(trained.format, TableFormat) and len(trained.format.columns) <= MOST_COLUMNS
    return trained.profile is not None or is_table


class ColumnWatch:
    """Tests every aspect of every column.

    Args:
        trained: The model, for which `has_columns` holds.
        support: Its examples, if it holds them.
        encoded: The new rows.
        placed: Their tasks and times.
        names: The tasks' keys, by number.
    """

    def __init__(
        self, trained: Trained, support: Support | None, encoded: np.ndarray, placed: Placed, names: list[str]
    ) -> None:
        self._trained, self._encoded, self._placed, self._names = trained, encoded, placed, names
        self._known, self._known_placed = encoded[:0], Placed(placed.tasks[:0])
        if support is not None and (rows := np.isin(support.tasks, placed.tasks)).any():
            times = support.times(trained)
            self._known = support.columns[rows]
            self._known_placed = Placed(support.tasks[rows], None if times is None else times[rows])

    def checks(self) -> Iterator[Check]:
        """Yield the tests, which are not yet corrected for their number."""
        profile = self._trained.profile
        for variable in self._trained.format.variables():
            column = self._assumed(variable) if profile is None else profile.columns[variable.name]
            new, known = (column.gauge.aspects(variable, rows) for rows in (self._encoded, self._known))
            for aspect, usual in column.aspects.items():
                if not (self._is_expected_to_move(variable, aspect) or np.isnan(new[aspect]).all()):
                    yield from self._tested(variable, column.gauge, aspect, usual, new[aspect], known[aspect])

    def _tested(
        self,
        variable: Variable,
        gauge: Gauge,
        aspect: str,
        usual: Variation,
        new: np.ndarray,
        known: np.ndarray,
    ) -> Iterator[Check]:
        if new.dtype == bool:  # a share that was nil had no variance, so take that of the share halfway
            halfway = (new.mean() + usual.mean) / 2
            tolerance = max(_TOLERANCE * (usual.mean * (1 - usual.mean)) ** 0.5, _LEAST_SHARE)
            usual = usual.at_least(halfway * (1 - halfway))
        else:  # a number's scores are standardised, and a text's features are not
            tolerance = _TOLERANCE * (1 if variable.unit else usual.total**0.5)
            usual = usual.at_least(_LEAST_SPREAD) if aspect == "spread" else usual
        shift = Shift.of(usual, new, self._placed, (known, self._known_placed))
        check = self._described(variable, gauge, aspect, new, shift)
        # Later rows differ from a task's first ones. That is no drift if they are like training's.
        if self._placed.times is not None and np.sign(shift.size) * shift.plain <= tolerance:
            yield check
        else:
            yield check.tested(shift, tolerance, 1 if aspect in _SHARES else 2, self._names)
        if aspect == "level" and len(gauge.knots) > _FEW_VALUES and np.count_nonzero(shift.shots) > 1:
            text = f"Column {variable.name!r} has moved far from the support of some tasks"
            yield check.of_single_tasks(shift, shift.shots > 0, self._names, text)

    def _is_expected_to_move(self, variable: Variable, aspect: str) -> bool:
        """Time goes on, a forecast's columns trend to new extremes, and a search narrows on purpose."""
        scenario = self._trained.scenario
        is_order = header_key(variable.name) == header_key(self._trained.config.data.order)
        if scenario.extrapolates and aspect in ("outside", "spread"):
            return True
        if aspect == "outside":
            return False
        return is_order or (aspect != "unknown" and not scenario.on_episodes)

    def _described(
        self, variable: Variable, gauge: Gauge, aspect: str, values: np.ndarray, shift: Shift
    ) -> Check:
        observed, name = float(np.nanmean(values)), f"Column {variable.name!r}"
        expected = observed - shift.size
        if values.dtype == bool:
            expected = float(np.clip(expected, 0, 1))
            state = _SHARES.get(aspect, f"is {aspect[1:]!r}")
            text = f"{name} {state} in {observed:.0%} of the rows, where {expected:.0%} was expected"
        elif aspect == "level":
            text = f"{name} has moved by {shift.size:+.1f} standard deviations"
            typical = np.interp([observed, expected], gauge.scores, gauge.knots)
            observed, expected = self._in_units(variable, typical)
            text += f": typically {observed:.4g}, where {expected:.4g} was expected" * (not variable.dated)
        elif aspect == "spread":
            text = f"{name} lies {'further from' if shift.size > 0 else 'nearer to'} its middle than it did"
        else:
            text = f"{name} is about other things than it was"
        family = "levels" if aspect == "level" else "columns"
        remedy: Remedy = "fit" if aspect in _SHARES else "update"
        return Check(variable.name, aspect, observed, expected, text, family, remedy)

    def _in_units(self, variable: Variable, standardised: np.ndarray) -> list[float]:
        rows = np.zeros((len(standardised), self._encoded.shape[1]))
        rows[:, variable.span.start] = standardised
        axes = self._trained.format.axes(rows)
        return axes.get(variable.name, axes.get(variable.name.removeprefix("log "), standardised)).tolist()

    def _assumed(self, variable: Variable) -> ColumnProfile:
        """An older run kept only each column's mean and variance. The rows at hand say how that divides."""
        gauge = Gauge(knots=[-9, -8, 8, 9], scores=[-9, -8, 8, 9], has_average=True)
        shares = {f"={name}": 1 - float(code[n]) for n, (name, code) in enumerate(variable.levels.items())}
        moments = {"level": (0.0, 1.0)} if variable.unit else {n: (p, p * (1 - p)) for n, p in shares.items()}
        sides = (self._encoded, self._placed), (self._known, self._known_placed)
        measured = [(gauge.aspects(variable, rows), placed) for rows, placed in sides]
        aspects = {}
        for aspect, (mean, total) in moments.items():
            parts = [(values[aspect].astype(float), placed) for values, placed in measured]
            noise = [Variation.of(values, placed.tasks).noise for values, placed in parts]
            timeless = [Variation.of(values, placed.tasks, placed.times).noise for values, placed in parts]
            by_time, task = max(np.subtract(noise, timeless).max(), 0), max(total - max(noise), 0)
            error = total / _USUAL_TASKS**2 + task / _USUAL_TASKS + by_time
            aspects[aspect] = Variation(mean=mean, task=task, noise=max(noise), error=error)
        return ColumnProfile(gauge=gauge, aspects=aspects)
