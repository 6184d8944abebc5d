"""A model of several targets: one `Model` for each, whose answers the coupling conditions on the others."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import torch

from taskwise.candidates.restoring import Loading
from taskwise.config.options import Overrides, listed
from taskwise.data.base import Queries
from taskwise.data.rows import Rows
from taskwise.errors import TaskwiseError, counted
from taskwise.inference.answering import Answerer, Answers
from taskwise.inference.distribution import Distribution
from taskwise.inference.distribution import probabilities as as_probabilities
from taskwise.inference.explaining.rows import RowExplanation
from taskwise.inference.model import Model
from taskwise.inference.monitoring.result import Monitoring
from taskwise.inference.suggesting.advising import Adviser
from taskwise.inference.support import Support
from taskwise.inference.updating.revising import Revision, forgetting
from taskwise.joint import latent
from taskwise.joint.coupling import Cells, Coupling, Evidence
from taskwise.joint.front import TrialLog
from taskwise.joint.results import JointExplanation, correlation_table
from taskwise.joint.roles import Roles
from taskwise.joint.scoring import Evaluations, JointScorer
from taskwise.joint.support import JointSupport
from taskwise.joint.table import JointTable
from taskwise.likelihoods.distribution import NumberDistribution
from taskwise.models.trained import Trained
from taskwise.storage import atomic_folder, read_folder, write_folder
from taskwise.storage.folders import prefixed, under


class JointModel:
    """Predicts several targets, each in the light of what is known of the others.

    `adapt` makes one from a run with several targets, and `taskwise.load` opens one. The arguments of its
    methods are those of `Model`'s. On a row that is asked about, filled targets inform the empty ones.

    Attributes:
        alone: Each target's own `Model`, which knows nothing of the others.
    """

    def __init__(
        self, alone: Mapping[str, Model], coupling: Coupling, cells: Cells, settings: pd.DataFrame
    ) -> None:
        self.alone, self._coupling, self._cells = dict(alone), coupling, cells
        self._settings = settings.reindex(range(len(cells.tasks)))  # of a search's trials, as they were given

    @classmethod
    def prior(cls, trained: Mapping[str, Trained], coupling: Coupling) -> Self:
        """Make the model that has no support."""
        alone = {target: Model.of(each, Support.empty(each)) for target, each in trained.items()}
        return cls(alone, coupling, Cells.empty(coupling), pd.DataFrame())

    @property
    def targets_(self) -> list[str]:
        """The targets, in the order of `predict`'s columns."""
        return list(self.alone)

    @property
    def tasks_(self) -> list[str]:
        """The keys of the tasks that had support for any target."""
        return self._first.tasks_

    @property
    def goals_(self) -> dict[str, str]:
        """The goal of each objective. There are none unless the run was fitted for a search."""
        return dict(Roles.of(model._trained.config.data for model in self.alone.values()).goals)

    @property
    def correlations(self) -> pd.DataFrame:
        """As `JointRun.correlations`."""
        return correlation_table(self._coupling, self.targets_, self._first._trained.format)

    def update(
        self,
        support: Any = None,
        *,
        replace: bool | None = None,
        remove: Any = None,
        keep_last: int | None = None,
        set: Overrides = (),
    ) -> Self:
        """Give a new model with these changes. A target's cell that is empty leaves what is known of it."""
        reading = {target: model._trained.with_read_options(set) for target, model in self.alone.items()}
        supports = {target: model._answerer.support for target, model in self.alone.items()}
        known = JointSupport.of(reading, supports, self._cells, self._settings)
        remaining = known.revised(Revision(support, replace, remove, keep_last), self._coupling)
        alone = {
            target: Model.of(forgetting(self.alone[target]._trained, self.tasks_, own.names), own)
            for target, own in remaining.alone.items()
        }
        return type(self)(alone, self._coupling, remaining.cells, remaining.settings)

    def evaluate(
        self, data: Any, *, text: str | Iterable[str] = (), target: str | None = None, set: Overrides = ()
    ) -> Evaluations:
        """Score each target on the rows that have it, without the other targets of the same row."""
        if text or target:
            raise TaskwiseError("Several targets keep the names of their columns. Drop --text and --target.")
        return JointScorer(self.alone, self._asked, set).evaluate(data)

    def monitor(self, inputs: Any, *, set: Overrides = ()) -> Monitoring:
        """Compare new rows with what the model knows, and each target's errors with what was promised."""
        return JointScorer(self.alone, self._asked, set).monitor(inputs)

    def future(self, horizon: int) -> pd.DataFrame:
        """Give the rows of a forecast's next `horizon` periods, as `Model.future` does."""
        return self._first.future(horizon)

    def predict(self, inputs: Any, *, tasks: Any = None, set: Overrides = ()) -> np.ndarray:
        """Give the (n, targets) expected values."""
        return np.column_stack([each.predict(inputs) for each in self._asked(inputs, tasks, set).values()])

    def predict_distribution(
        self, inputs: Any, *, tasks: Any = None, set: Overrides = ()
    ) -> dict[str, Distribution]:
        """Give each target's `Distribution`, by name. Samples are joint over its rows, not over targets."""
        asked = self._asked(inputs, tasks, set)
        return {target: each.predict_distribution(inputs) for target, each in asked.items()}

    def predict_interval(
        self, inputs: Any, level: float | Sequence[float] = 0.9, *, tasks: Any = None, set: Overrides = ()
    ) -> np.ndarray:
        """Give (n, targets, 2) lower and upper bounds or, for several levels, (levels, n, targets, 2)."""
        asked = self._asked(inputs, tasks, set)
        return np.stack([each.predict_interval(inputs, level) for each in asked.values()], -2)

    def predict_table(
        self, inputs: Any, *, tasks: Any = None, set: Overrides = (), **options: Any
    ) -> pd.DataFrame:
        """Give the inputs, and then each target's columns, such as `albumin_prediction` and `albumin_lower`.

        The `options` are the other arguments of `Model.predict_table`.
        """
        parts = []
        for target, each in self._asked(inputs, tasks, set).items():
            table = each.predict_table(inputs, **options)
            first = list(table).index("prediction")
            parts.append(table.iloc[:, first:].add_prefix(f"{target}_"))
        clashes = {name: f"input_{name}" for part in parts for name in part}
        return pd.concat([table.iloc[:, :first].rename(columns=clashes), *parts], axis=1)

    def explain(self, inputs: Any = None, *, tasks: Any = None, set: Overrides = ()) -> JointExplanation:
        """Explain each target's own model and, given `inputs`, say what the other targets add to it."""
        alone = {target: model.explain(inputs, tasks=tasks, set=set) for target, model in self.alone.items()}
        if inputs is None:
            return JointExplanation(alone, self.correlations)
        parts = []
        for (target, own), final in zip(
            alone.items(), self.predict(inputs, tasks=tasks, set=set).T, strict=True
        ):
            assert isinstance(own, RowExplanation)
            before = own.rows["prediction"]
            amounts = {"alone": before, "other targets": final - before, "prediction": final}
            parts.append(own.rows[["row", "input", "task"]].assign(target=target, **amounts))
        return JointExplanation(
            alone, rows=pd.concat(parts).sort_values("row", kind="stable", ignore_index=True)
        )

    def suggest(self, candidates: Any, count: int = 1, **options: Any) -> np.ndarray:
        """Choose the candidates to try next, and give their positions. `options` are `suggest_table`'s."""
        return np.array(self.suggest_table(candidates, count, **options).index)

    def suggest_table(
        self,
        candidates: Any,
        count: int = 1,
        *,
        goal: str | None = None,
        require: str | Iterable[str] = (),
        pending: Any = None,
        tasks: Any = None,
        set: Overrides = (),
    ) -> pd.DataFrame:
        """Give the chosen candidates with each target's predictions, indexed by position."""
        adviser = Adviser.of(self._answerers.values(), count, goal, require, pending, set)
        return adviser.suggestions(candidates, tasks)

    def propose(
        self,
        space: Any,
        count: int = 1,
        *,
        goal: str | None = None,
        require: str | Iterable[str] = (),
        pending: Any = None,
        seed: int = 0,
        set: Overrides = (),
    ) -> pd.DataFrame:
        """Search a space for the trials that would most widen each task's Pareto front."""
        return Adviser.of(self._answerers.values(), count, goal, require, pending, set).proposals(space, seed)

    def front(self, require: str | Iterable[str] = ()) -> pd.DataFrame:
        """Give the Pareto front so far: the trials that no other beats in every objective.

        Each task's are sorted by the first objective, best first. The index is the order of arrival.

        Args:
            require: Count only the trials that are known to meet these requirements.
        """
        return self._log.front(listed(require))

    def export(
        self,
        path: str | Path,
        *,
        quantile: float | Sequence[float] = (),
        level: float = 0.9,
        abstain: bool = False,
        horizon: int | None = None,
    ) -> None:
        """Write one ONNX file, whose outputs have a column for each target. See docs/several-targets.md."""
        from taskwise.joint.export import export

        quantiles = as_probabilities(quantile, "quantile") if np.size(quantile) else []
        if abstain:
            self._first._require_classes("--abstain")
        export(self._answerers, self._coupling, self._evidence, Path(path), quantiles, level, horizon)

    def save(self, path: str | Path) -> None:
        """Write the model as a new folder at `path`, with a folder in it for each target's own model."""
        tensors = prefixed("coupling", vars(self._coupling)) | prefixed("cells", vars(self._cells))
        with atomic_folder(Path(path)) as partial:
            for number, model in enumerate(self.alone.values(), 1):
                model.save(partial / f"target{number}")
            settings = self._settings.astype(object).where(self._settings.notna(), None).to_dict("list")
            write_folder(partial, "joint-model", {"targets": self.targets_, "settings": settings}, tensors)

    @classmethod
    def load(cls, folder: Path, loading: Loading) -> Self:
        """Open a model's `folder`, rebuilding it as `loading` says. Users call `taskwise.load`."""
        manifest, tensors = read_folder(folder, "joint-model")
        alone = {
            target: Model.load(folder / f"target{number}", loading)
            for number, target in enumerate(manifest["targets"], 1)
        }
        coupling, cells = Coupling(**under("coupling", tensors)), Cells(**under("cells", tensors))
        return cls(alone, coupling, cells, pd.DataFrame(manifest.get("settings", {})))

    def __str__(self) -> str:
        lines = [f"Adapted to {counted(len(self.tasks_), 'task')}, for {len(self.alone)} targets."]
        return "\n".join(
            lines + [f"{target}, by itself: {model.notes}" for target, model in self.alone.items()]
        )

    @property
    def _first(self) -> Model:
        """The first target's model, whose features and positions of tasks the coupling uses."""
        return next(iter(self.alone.values()))

    @property
    def _answerers(self) -> dict[str, Answerer]:
        return {target: model._answerer for target, model in self.alone.items()}

    @property
    def _log(self) -> TrialLog:
        return TrialLog.of(self._answerers, self._settings, self._cells.tasks.numpy())

    @cached_property
    def _evidence(self) -> Evidence:
        return self._coupling.adapt(self._cells, len(self.tasks_) + 1)

    def _asked(self, inputs: Any, ids: Any, set: Overrides) -> dict[str, Model]:
        """Return, for each target, a model that gives its answers to these inputs given the other targets."""
        asked, answers, scores = {}, [], []
        for target, model in self.alone.items():
            queries, rows = asked[target] = model._read(inputs, ids, set)
            own, trained = model._answerer.answer(rows).distribution, model._trained.with_read_options(set)
            assert isinstance(own, NumberDistribution)
            values = JointTable.of_frame(queries.shown, self.targets_).values(target, trained)
            values[list(rows.problems)] = torch.nan
            answers.append(own)
            scores.append(latent.scores(own, values))
        _, rows = asked[self.targets_[0]]
        basis, tasks = self._coupling.basis(torch.from_numpy(rows.features)), torch.as_tensor(rows.tasks)
        deviations = torch.stack(list(map(latent.deviations, answers)), 1)
        shifts, factors = self._evidence.in_chunks(tasks, basis, torch.stack(scores, 1), deviations)
        return {
            target: _Asked(self.alone[target], *asked[target], latent.moved(own, shift, factor))
            for target, own, shift, factor in zip(asked, answers, shifts.T, factors.T, strict=True)
        }


@dataclass(frozen=True)
class _Answered(Answerer):
    """An answerer of one set of queries, whose answers are known."""

    known: NumberDistribution

    def answer(self, rows: Rows) -> Answers:
        return Answers(self.known, torch.zeros(len(rows)))


class _Asked(Model):
    """One target's model for the length of one call, so that `Model` lays out the coupled answers too."""

    def __init__(self, model: Model, queries: Queries, rows: Rows, answer: NumberDistribution) -> None:
        super().__init__(model._trained, model._adapted)
        self._queries, self._answerer = (queries, rows), _Answered(model._trained, model._adapted, answer)

    def _read(self, inputs: Any, ids: Any, set: Overrides) -> tuple[Queries, Rows]:
        return self._queries
