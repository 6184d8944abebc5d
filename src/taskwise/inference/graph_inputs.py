"""What a model's graph takes: its format's inputs, and each row's time, weight and task."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from taskwise.data.base import GraphInput
from taskwise.data.graph.dates import Dates
from taskwise.data.graph.names import Tasks
from taskwise.data.tables.cells import header_key
from taskwise.data.tables.format import TableFormat
from taskwise.data.task_keys import ONE_TASK
from taskwise.data.text.format import TextFormat
from taskwise.errors import TaskwiseError
from taskwise.inference.answering import Answerer
from taskwise.scenarios import Forecast
from taskwise.scenarios.calendar import require_periods


class Roles(NamedTuple):
    """The tensors of the inputs that are not the format's. Each is None if the graph does not take it."""

    order: Tensor | None = None
    weight: Tensor | None = None
    task: Tensor | None = None


@dataclass(frozen=True)
class Inputs:
    """The traced inputs of one model. Several may come from one column, and then have the same name.

    Attributes:
        features: The format's inputs.
        others: The rest, by their names in `Roles`.
        needs_time: Whether a row without a time gets no answer.
        until: The last time that gets an answer, if a horizon was stated.
    """

    features: list[GraphInput]
    others: dict[str, GraphInput]
    needs_time: bool
    until: float | None

    @classmethod
    def of(cls, answerer: Answerer, horizon: int | None) -> Self:
        """List a model's inputs. A forecast answers for `horizon` periods after its latest row."""
        trained, tasks = answerer.trained, answerer.adapted.tasks
        until = None if horizon is None else _last_time(answerer, horizon)
        features, data, others = trained.format.graph_inputs(), trained.config.data, {}
        if isinstance(trained.format, TextFormat):  # whose one input is not named after its column
            column = data.text[0] if len(data.text) == 1 else "text"
            features = [replace(given, metadata={"column": column} | given.metadata) for given in features]
        headers = {header_key(given.name): given.name for given in features}

        def header(column: str) -> str:
            return headers.get(header_key(column), column)

        if data.order is not None and isinstance(trained.format, TableFormat):
            others["order"] = numbers(header(data.order), "the row's time")
            if (dates := _order_dates(answerer, header(data.order), until)) is not None:
                others["order"] = replace(others["order"], metadata={}, reader=dates.times)
                features = [
                    replace(given, reader=dates.clock)
                    if given.name == dates.column and given.example.is_floating_point()
                    else given
                    for given in features
                ]
        if data.weight is not None and not trained.likelihood.classes:
            others["weight"] = numbers(data.weight, "the row's weight")
        columns = list(map(header, data.task_columns)) or ["task"]
        if trained.likelihood.is_shared and tasks not in ([], [ONE_TASK]):
            others["task"] = GraphInput(columns[0], torch.zeros(3).long(), {}, reader=Tasks(columns, tasks))
        elif not (features or others):  # some input must say how many rows there are
            others["rows"] = GraphInput(columns[0], torch.zeros(3).long(), {}, reader=Tasks(columns[:1], []))
        return cls(features, others, trained.scenario.extrapolates, until)

    @property
    def traced(self) -> list[GraphInput]:
        """All of them, in the order in which the module takes them."""
        return [*self.features, *self.others.values()]

    def by_role(self, inputs: Sequence[Tensor]) -> Roles:
        """Pick the `others` from the module's arguments."""
        given = dict(zip(self.others, inputs[len(self.features) :], strict=True))
        return Roles(*map(given.get, Roles._fields))

    def problems(self, inputs: Sequence[Tensor]) -> dict[str, Tensor]:
        """Mark the rows whose cells Python would refuse, under each reason."""
        problems, given = {}, self.by_role(inputs)
        for described, cells in zip(self.traced, inputs, strict=True):
            if not cells.is_floating_point():
                continue
            if described.reader is not None:
                reason = "is no date that the graph takes; its metadata says which those are"
                problems[f"{described.name!r} {reason}"] = cells.isinf()
            else:  # a cell may be missing, but no entry of an array
                is_bad = cells.isinf() if cells.ndim == 1 else ~cells.isfinite().flatten(1).all(1)
                problems[f"{described.name!r} is not finite"] = is_bad
        if given.weight is not None:
            problems["the weight is negative"] = given.weight < 0
        if self.needs_time and given.order is not None:
            problems[f"a forecast needs a time, and {self.others['order'].name!r} is empty"] = (
                given.order.isnan()
            )
        if self.until is not None and given.order is not None:
            is_late = (given.order > given.order.new_tensor(self.until + 1e-9)) & ~given.order.isinf()
            problems["it lies past the horizon that the graph was exported for"] = is_late
        return problems


def numbers(column: str, about: str) -> GraphInput:
    """Describe a column of numbers that is not one of the format's."""
    metadata = {"column": column, "about": f"{about}; NaN if it is not known"}
    return GraphInput(column, torch.ones(3, dtype=torch.float64), metadata)


def _last_time(answerer: Answerer, horizon: int) -> float:
    """Return the time that lies so many periods after the latest row of any task, or of training."""
    scenario, calendar = answerer.trained.scenario, answerer.trained.calendar
    if not isinstance(scenario, Forecast):
        raise TaskwiseError("This model is no forecast, so it has no horizon. Leave out --horizon.")
    ends = answerer.latest[np.isfinite(answerer.latest)]
    latest, periods = ends.max() if len(ends) else scenario.origin, require_periods(horizon)
    if calendar is None or calendar.period is None:
        return float(latest + periods * scenario.step)
    return float(calendar.after(latest, periods)[-1])


def _order_dates(answerer: Answerer, column: str, until: float | None) -> Dates | None:
    """Describe the order column, if it holds dates. A forecast takes only the times of its calendar."""
    if (calendar := answerer.trained.calendar) is None:
        return None
    dates = Dates.around_training(column, calendar)
    if not answerer.trained.scenario.extrapolates or calendar.period is None:
        return dates
    usual = max(dates.end, answerer.latest.max() + dates.end - (calendar.last or 0))
    return replace(dates, end=usual if until is None else until, regular_only=True)
