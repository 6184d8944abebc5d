"""Defaults for tables and arrays, and for any other inputs that are encoded as plain numbers."""

from functools import cached_property
from typing import final

from taskwise.candidates import Decisions
from taskwise.candidates.recipe import task_settings
from taskwise.config import Settings
from taskwise.config.options import data_config
from taskwise.data.formats import format_of
from taskwise.defaults.base import Defaults
from taskwise.defaults.classes import for_classes
from taskwise.defaults.domains import FROM_SCRATCH
from taskwise.defaults.tasks import table_methods
from taskwise.errors import quietly


@final
class RowDefaults(Defaults):
    """The encoder is chosen from the shape of one input."""

    @cached_property
    def _shape(self) -> tuple[int, ...]:
        with quietly():
            return format_of(self.data).fit(self.data, data_config(self.given)).shape

    def inputs(self) -> Settings:
        return {}

    def methods(self) -> dict[str, Settings]:
        shape, given = self._shape, self.given
        if self.data.tasks is not None:
            decisions = Decisions.of(self.data, given)
            return (
                table_methods(decisions)
                if len(shape) == 1
                else {"only": task_settings(decisions, given, "mlp")}
            )
        if len(shape) == 3 and min(shape[1:]) >= 16:
            return {"only": for_classes(given, "conv4", {"training.batch": 1, "training.rate": 3e-3})}
        embeddings = len(shape) == 1 and shape[0] >= 64 and given.get("learner.name") != "maml"
        training = {"training.batch": 4, "training.rate": 3e-3}
        return {"only": for_classes(given, "identity" if embeddings else "mlp", training)}

    def domains(self) -> Settings:
        return {"encoder.name": "mlp", "training.batch": 64} | FROM_SCRATCH

    def advise(self, has_recipe: bool) -> None:
        format_of(self.data).warn_of_inputs(self.data, data_config(self.given))
