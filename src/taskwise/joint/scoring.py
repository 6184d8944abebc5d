"""Evaluating and monitoring a model of several targets. A row's other targets are hidden from each answer."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from taskwise.config.options import Overrides
from taskwise.data.collection import Collection
from taskwise.errors import quietly
from taskwise.evaluation import Evaluation
from taskwise.inference.answering import Answers
from taskwise.inference.evaluating import evaluation_of
from taskwise.inference.model import Model
from taskwise.inference.monitoring.result import Monitoring
from taskwise.inference.monitoring.watching import read_watched, watch
from taskwise.inference.scored import Answering, Scored
from taskwise.joint.table import JointTable


@dataclass(frozen=True)
class Evaluations:
    """A model's `Evaluation` for each target that had values, as in `evaluations["albumin"]`."""

    by_target: dict[str, Evaluation]

    def __getitem__(self, target: str) -> Evaluation:
        return self.by_target[target]

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON values, by target."""
        return {target: each.to_dict() for target, each in self.by_target.items()}

    def __str__(self) -> str:
        return "\n\n".join(f"{target}: {each}" for target, each in self.by_target.items())


@dataclass(frozen=True)
class JointScorer:
    """Scores the coupled answers.

    Attributes:
        alone: Each target's own model.
        asked: Gives, for some inputs, each target's model with the coupled answers to them.
        set: How the data is spelled.
    """

    alone: Mapping[str, Model]
    asked: Callable[[Any, Any, Overrides], Mapping[str, Model]]
    set: Overrides

    def evaluate(self, data: Any) -> Evaluations:
        """Score each target on the rows that have it."""
        table, evaluations = self._table(data), {}
        table.require_values()
        for target, model in self.alone.items():
            reading = model._trained.with_read_options(self.set).reading()
            if (examples := table.examples(target, reading)) is not None:
                scored = Scored.of(model._answerer, examples, self._answering(table, target))
                evaluations[target] = evaluation_of(scored)
        return Evaluations(evaluations)

    def monitor(self, inputs: Any) -> Monitoring:
        """Compare the columns, and each target's errors."""
        table, parts = self._table(inputs), []
        for target, model in self.alone.items():
            trained = model._trained.with_read_options(self.set)
            queries, labelled = read_watched(trained, table.without_others(target))
            parts.append(watch(model._answerer, queries, labelled, self._answering(table, target)))
        return Monitoring.of(parts)

    def _table(self, given: Any) -> JointTable:
        return JointTable.read(given, list(self.alone), next(iter(self.alone.values()))._trained.config.data)

    def _answering(self, table: JointTable, target: str) -> Answering:
        def answer(examples: Collection) -> Answers:
            inputs = table.without_others().iloc[table.positions(examples)]
            with quietly():  # the rows have been read before
                model = self.asked(inputs, None, self.set)[target]
            return model._answerer.answer(model._read(inputs, None, self.set)[1])

        return answer
