"""A model: adapted to one task or many, self-contained, and ready to predict."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from taskwise.candidates.restoring import Loading
from taskwise.config.options import Overrides, listed
from taskwise.data.base import Queries
from taskwise.data.rows import Rows
from taskwise.errors import TaskwiseError, listing, warn
from taskwise.evaluation import Evaluation
from taskwise.inference.adapted import Adapted
from taskwise.inference.adapting import adapt_support
from taskwise.inference.answering import Answerer, query_rows
from taskwise.inference.distribution import Distribution, RowDistribution
from taskwise.inference.distribution import probabilities as as_probabilities
from taskwise.inference.evaluating import evaluation_of
from taskwise.inference.explaining.rows import RowExplanation, explain_rows
from taskwise.inference.explaining.series import SeriesExplanation, explain_series
from taskwise.inference.explaining.tasks import ModelExplanation, explain_tasks
from taskwise.inference.explaining.what_if import WhatIfModel
from taskwise.inference.future import future_rows
from taskwise.inference.labels import read_labelled
from taskwise.inference.monitoring.result import Monitoring
from taskwise.inference.monitoring.watching import read_watched, watch
from taskwise.inference.notes import Notes
from taskwise.inference.scored import Scored
from taskwise.inference.suggesting.advising import Adviser
from taskwise.inference.support import Support
from taskwise.inference.table import Layout, answer_table, point_columns
from taskwise.inference.updating.revising import Revision, forgetting
from taskwise.likelihoods.distribution import ClassDistribution, NumberDistribution
from taskwise.models.trained import Trained
from taskwise.storage import atomic_folder, read_folder, write_folder
from taskwise.storage.folders import prefixed, under
from taskwise.uncertainty.calibration import Calibration


class Model:
    """Predicts for the tasks that it was adapted to. No prediction depends on the other queries.

    `Run.adapt` makes one, and `taskwise.load` opens one.

    >>> import taskwise
    >>> model = taskwise.fit("sine", steps=20).adapt(([0.0, 1.0, 2.0], [0.0, 0.8, 0.9]))
    >>> list(model.predict_table([0.5, 1.5]))
    ['row', 'prediction', 'lower', 'upper']
    """

    def __init__(self, trained: Trained, adapted: Adapted) -> None:
        self._trained, self._adapted, self._answerer = trained, adapted, Answerer(trained, adapted)

    @classmethod
    def of(cls, trained: Trained, support: Support) -> Self:
        """Adapt `trained` to each task of `support`. Users call `Run.adapt`."""
        return cls(*adapt_support(trained, support.without_copies(trained)))

    def update(
        self,
        support: Any = None,
        *,
        replace: bool | None = None,
        remove: Any = None,
        keep_last: int | None = None,
        set: Overrides = (),
    ) -> Self:
        """Give a new model, as if the run had been adapted to the examples that remain after these changes.

        This model stays as it is, and the files that it was adapted to are not needed. Rows are removed
        first, then added, and then expired. See docs/service.md.

        Args:
            support: More rows, tasks or classes, in any form that `Run.adapt` takes.
            replace: By default, an example that restates a known period, text or image replaces it, and any
                other is added. True also replaces rows with the same task and inputs, and False nothing.
            remove: The examples to take out, with or without their targets. A table with fewer columns
                removes all that match it, such as whole tasks, periods or classes.
            keep_last: Keep only this many of the latest examples of each task, or of each new class.
            set: As for `predict`.
        """
        revision, known = Revision(support, replace, remove, keep_last), self._answerer.support
        remaining = revision.applied(self._trained.with_read_options(set), known)
        return self.of(forgetting(self._trained, known.names, remaining.names), remaining)

    @cached_property
    def notes(self) -> Notes:
        """What the policy chose, which examples it distrusts, and the leave-one-out error."""
        support = self._adapted.support
        return Notes() if support is None else Notes.of(self._trained, support, self._adapted.choice)

    @property
    def classes_(self) -> np.ndarray:
        """The labels, in the order of `predict_proba`'s columns."""
        if self._trained.likelihood.classes is None:
            raise AttributeError("This model predicts numbers, so it has no classes.")
        return self._trained.likelihood.labels()

    @property
    def tasks_(self) -> list[str]:
        """The keys of the tasks that had support."""
        return list(self._adapted.tasks)

    def future(self, horizon: int) -> pd.DataFrame:
        """Give the rows of a forecast's next `horizon` periods, for each task, to pass to `predict`.

        They have the task and order columns, and any inputs that never change within a task. Add to them
        the inputs that do, such as a price.
        """
        return future_rows(self._answerer, horizon)

    def predict(self, inputs: Any, *, tasks: Any = None, set: Overrides = ()) -> np.ndarray:
        """Predict a number or a label for each input.

        A row that cannot be answered, such as a forecast's without a date, gets NaN and a warning that says
        why. Where labels are predicted it is an error. `predict_table` marks it in either case.

        Args:
            inputs: A DataFrame or a table's path; image paths, folders or PIL images; or an array.
            tasks: Each input's task id. A table's own task column makes this needless.
            set: How the data is spelled, where it leaves that open, as in `{"data.decimal": ","}`.
        """
        answer, _, rows = self._answer(inputs, tasks, set)
        predictions = point_columns(answer, self._trained.likelihood)["prediction"]
        if rows.problems:
            predictions[list(rows.problems)] = np.nan
        return predictions

    def predict_proba(self, inputs: Any, *, tasks: Any = None, set: Overrides = ()) -> np.ndarray:
        """Give (n, classes) calibrated probabilities. `inputs`, `tasks` and `set` are as for `predict`."""
        self._require_classes("predict_proba")
        return self._answer(inputs, tasks, set)[0].mean.numpy()

    def predict_distribution(self, inputs: Any, *, tasks: Any = None, set: Overrides = ()) -> Distribution:
        """Give the numbers' whole `Distribution`. `inputs`, `tasks` and `set` are as for `predict`."""
        self._require_numbers("predict_distribution")
        calibration = self._require_calibration()
        answer, queries, rows = self._answer(inputs, tasks, set)
        assert isinstance(answer, NumberDistribution)
        return RowDistribution(answer, calibration, rows, queries.tasks)

    def predict_interval(
        self, inputs: Any, level: float | Sequence[float] = 0.9, *, tasks: Any = None, set: Overrides = ()
    ) -> np.ndarray:
        """Give (n, 2) lower and upper bounds. `inputs`, `tasks` and `set` are as for `predict`.

        Args:
            level: The share of truths that such intervals held on held-out tasks, with as many missed on
                each side. Several levels give (levels, n, 2) bounds.
        """
        self._require_numbers("predict_interval")
        levels, answer = (
            as_probabilities(level, "level"),
            self.predict_distribution(inputs, tasks=tasks, set=set),
        )
        bounds = [answer.quantile([(1 - each) / 2, (1 + each) / 2]) for each in levels]
        return np.reshape(bounds, (*np.shape(level), -1, 2))

    def predict_table(
        self,
        inputs: Any,
        *,
        level: float | Sequence[float] = 0.9,
        sets: bool = False,
        abstain: bool = False,
        probabilities: bool = False,
        quantile: float | Sequence[float] = (),
        above: float | Sequence[float] = (),
        below: float | Sequence[float] = (),
        total_by: str | Sequence[str] = (),
        tasks: Any = None,
        set: Overrides = (),
    ) -> pd.DataFrame:
        """Give what `taskwise predict` writes: the inputs, `prediction`, and `confidence` or bounds.

        `inputs`, `tasks` and `set` are as for `predict`. A row that cannot be answered says why in `problem`.

        Args:
            level: The coverage of `lower` and `upper`, of sets and of abstaining. Any further levels add
                columns such as `lower_95`, `upper_95` or `set_95`.
            sets: Add `set`, the labels among which the truth is with probability `level`, joined by `|`.
            abstain: Answer "none of these" for an input that is further from every class than a share
                `level` of true members are.
            probabilities: Add a column such as `probability_cat` for each class.
            quantile: Add a column such as `quantile_95` for each of these probabilities.
            above: Add a column such as `above_2`, the chance of more than 2, for each of these values.
            below: Likewise `below_2`, the chance of less than 2.
            total_by: Answer for the sum of each group of rows that agree in these columns, in place of rows.
        """
        layout = Layout(
            as_probabilities(level, "level"),
            sets,
            abstain,
            probabilities,
            as_probabilities(quantile, "quantile") if np.size(quantile) else [],
            _thresholds(above, "--above"),
            _thresholds(below, "--below"),
            [total_by] if isinstance(total_by, str) else list(total_by),
        )
        if layout.needs_distribution:
            self._require_numbers("--quantile, --above, --below or --total-by")
        if sets or abstain or probabilities:
            self._require_classes("--sets, --abstain or --probabilities")
        if sets or abstain or layout.needs_distribution:
            self._require_calibration()
        return answer_table(self._answerer, *self._read(inputs, tasks, set), layout)

    def evaluate(
        self, data: Any, *, text: str | Iterable[str] = (), target: str | None = None, set: Overrides = ()
    ) -> Evaluation:
        """Score this very model on labelled examples, beside simple rules on the same support.

        Examples that it was adapted to are left out.

        Args:
            data: The examples, in any form that `Run.adapt` takes. The other arguments are as there.
        """
        trained = self._trained.with_columns(listed(text), target).with_read_options(set)
        return evaluation_of(Scored.of(self._answerer, read_labelled(trained, data)))

    def monitor(self, inputs: Any, *, set: Overrides = ()) -> Monitoring:
        """Compare new rows with what the model knows. The result says if they have `drifted`, and prints why.

        Args:
            inputs: Recent rows, texts or images, in any form that `predict` or `Run.adapt` takes. Where any
                have labels, the errors are compared with those that were promised.
            set: As for `predict`.
        """
        queries, labelled = read_watched(self._trained.with_read_options(set), inputs)
        return Monitoring.of([watch(self._answerer, queries, labelled)])

    def explain(
        self, inputs: Any = None, *, tasks: Any = None, set: Overrides = ()
    ) -> ModelExplanation | RowExplanation | SeriesExplanation:
        """Say how the tasks differ from the prior or, given `inputs`, why each got its prediction.

        For series it says what the policy chose, and splits forecasts into level, trend and season.
        The result prints as a few paragraphs, and has DataFrames as attributes. The arguments are as
        for `predict`.
        """
        what_if, are_series = WhatIfModel(self._answerer), self._trained.method.has_shape
        if inputs is None:
            return explain_series(what_if) if are_series else explain_tasks(what_if)
        queries, rows = self._read(inputs, tasks, set)
        self._require_answerable(queries, rows)
        names = [self._trained.format.name(queries.inputs, row) for row in range(len(rows))]
        return (explain_series if are_series else explain_rows)(what_if, rows, names)

    def suggest(
        self,
        candidates: Any,
        count: int = 1,
        *,
        goal: str | None = None,
        require: str | Iterable[str] = (),
        pending: Any = None,
        tasks: Any = None,
        set: Overrides = (),
    ) -> np.ndarray:
        """Choose the candidates to try or to label next, and give their positions, best first.

        Args:
            candidates: Inputs without labels. They, `tasks` and `set` are as for `predict`.
            count: How many to choose. With several tasks among the candidates, each gets so many in turn.
            goal: `maximise` or `minimise` seeks the best target among the rows not yet tried, and `learn`
                the labels that would teach the most. The default is the goal of `fit`, or else `learn`.
            require: Linear inequalities over the names of columns, such as `"impurity <= 0.5"`.
            pending: The trials that are still running, in the form of `candidates`.
        """
        adviser = Adviser.of([self._answerer], count, goal, require, pending, set)
        return np.array(adviser.suggestions(candidates, tasks).index)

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
        """Give what `taskwise suggest` writes, indexed by position. The arguments are as for `suggest`.

        The chosen inputs are followed by their predictions, the `reason`, the `reason_score` and, with
        requirements, the `chance` of meeting them.
        """
        return Adviser.of([self._answerer], count, goal, require, pending, set).suggestions(candidates, tasks)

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
        """Search a space for each task's next trials. The rest is as for `suggest_table`.

        Args:
            space: For each setting, a range such as `(20.0, 120.0)` or a list of choices; or a TOML file of
                them. See docs/tuning.md.
            seed: The same seed and trials give the same rows.
        """
        return Adviser.of([self._answerer], count, goal, require, pending, set).proposals(space, seed)

    def save(self, path: str | Path) -> None:
        """Write the model as a new folder at `path`, whole or not at all. It needs no run beside it.

        The folder holds the support in encoded form, so treat it as you would the examples themselves.
        """
        manifest = self._trained.manifest() | {"tasks": self._adapted.tasks, "notes": self.notes.model_dump()}
        tensors = prefixed("meta", self._trained.method.state_dict()) | prefixed(
            "tasks", self._adapted.tensors
        )
        tensors |= prefixed("format", self._trained.format.tensors())
        if self._adapted.support is not None:
            tensors |= prefixed("support", self._adapted.support.tensors())
        with atomic_folder(Path(path)) as partial:
            write_folder(partial, "model", manifest, tensors)

    def export(
        self,
        path: str | Path,
        *,
        quantile: float | Sequence[float] = (),
        level: float = 0.9,
        abstain: bool = False,
        horizon: int | None = None,
    ) -> None:
        """Write one ONNX file that predicts without taskwise or PyTorch. See docs/serving.md.

        Args:
            path: The new file.
            quantile: Add an output such as `quantile_95` for each of these probabilities.
            level: The coverage of `lower` and `upper`, of sets and of abstaining.
            abstain: Make `label` "none of these" where the output `abstain` is true.
            horizon: For a forecast, how many periods past its latest row the graph answers for.
        """
        from taskwise.inference.export import export

        quantiles = as_probabilities(quantile, "quantile") if np.size(quantile) else []
        if quantiles:
            self._require_numbers("--quantile")
            self._require_calibration()
        if abstain:
            self._require_classes("--abstain")
            self._require_calibration()
        export(self._answerer, Path(path), quantiles, level, abstain, horizon)

    @classmethod
    def load(cls, folder: Path, loading: Loading) -> Self:
        """Open a model's `folder`, rebuilding it as `loading` says. Users call `taskwise.load`."""
        manifest, tensors = read_folder(folder, "model")
        by_task = {name: tensor.to(loading.device) for name, tensor in under("tasks", tensors).items()}
        trained = loading.restore(manifest, tensors, "meta")
        if len(by_task["shots"]) != len(manifest["tasks"]) + trained.likelihood.is_shared:
            raise KeyError("its list of tasks does not match its weights")
        examples = under("support", tensors)
        support = Support.restored(trained, manifest["tasks"], examples) if examples else None
        model = cls(trained, Adapted(manifest["tasks"], by_task, support))
        model.notes = Notes.model_validate(manifest["notes"])
        return model

    def __str__(self) -> str:
        calibration, count = self._trained.calibration, len(self._adapted.tasks)
        what = f"{count:,} tasks" if count > 1 else "one task" if count else "no task yet"
        if classes := self._trained.likelihood.classes:
            what += f" with the classes {listing(classes, 8)}"
        how = "is not calibrated" if calibration is None else "is calibrated on held-out tasks"
        if calibration is not None and calibration.rough:
            how = "is rough: with no held-out tasks, it is calibrated on the support by leave-one-out"
        return f"Adapted to {what}.\n{self.notes}\nUncertainty {how}."

    def _require_classes(self, what: str) -> None:
        if self._trained.likelihood.classes is None:
            raise TaskwiseError(
                f"This model predicts numbers, and {what} is for classes. It gives intervals."
            )

    def _require_numbers(self, what: str) -> None:
        if self._trained.likelihood.classes is not None:
            raise TaskwiseError(f"This model predicts classes, and {what} is for numbers. Use predict_proba.")

    def _require_calibration(self) -> Calibration:
        if self._trained.calibration is None:
            raise TaskwiseError(
                "This needs calibration, for which there were too few examples. Give two of each."
            )
        return self._trained.calibration

    def _read(self, inputs: Any, ids: Any, set: Overrides) -> tuple[Queries, Rows]:
        """Return the queries as read, and as encoded with the position of each one's task."""
        queries = self._trained.format.queries(inputs, self._trained.with_read_options(set).config.data)
        if ids is None and queries.misnamed_tasks:
            raise TaskwiseError(queries.misnamed_tasks)
        queries = queries if ids is None else replace(queries, tasks=ids)
        rows = query_rows(self._trained, queries)
        return queries, replace(rows, tasks=self._answerer.routes(queries.tasks, len(rows)))

    def _problems(self, queries: Queries, rows: Rows) -> str:
        name = self._trained.format.name
        return listing((f"{name(queries.inputs, row)} ({why})" for row, why in rows.problems.items()), 3)

    def _require_answerable(self, queries: Queries, rows: Rows) -> None:
        if rows.problems:
            raise TaskwiseError(
                f"There is no answer for {self._problems(queries, rows)}. Correct it, leave it out, or use "
                "predict_table, which marks it."
            )

    def _answer(
        self, inputs: Any, ids: Any, set: Overrides
    ) -> tuple[NumberDistribution | ClassDistribution, Queries, Rows]:
        """Return the answers with what `_read` gives. A row with a problem has only a placeholder."""
        queries, rows = self._read(inputs, ids, set)
        if self._trained.likelihood.classes is not None:
            self._require_answerable(queries, rows)
        elif rows.problems:
            warn(f"These get no number: {self._problems(queries, rows)}.")
        return self._answerer.answer(rows).distribution, queries, rows


def _thresholds(given: Any, flag: str) -> list[float]:
    values = np.ravel(given)
    if values.dtype.kind not in "iuf" or np.isnan(values).any():
        raise TaskwiseError(f"{flag} takes a number in the target's units, and not {given}.")
    return values.astype(float).tolist()
