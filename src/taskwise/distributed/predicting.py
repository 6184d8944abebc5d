"""Adapting and predicting in each partition of a Dask frame."""

import math
import threading
import uuid
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import dask
import dask.dataframe as dd
import distributed
import pandas as pd

from taskwise.config.options import Overrides
from taskwise.data.tables.cells import as_text
from taskwise.data.tables.headers import Headers, named_columns
from taskwise.distributed.frames import INDEX, PLACE, as_before, as_dask, by_task, in_batches
from taskwise.errors import TaskwiseError, TaskwiseWarning, listing, quietly, warn
from taskwise.inference.model import Model
from taskwise.joint.model import JointModel
from taskwise.models.trained import Trained

ROWS_AT_ONCE = 100_000
"""About the most rows, of support and queries together, that a worker adapts to and answers at a time."""

_FEWEST_PARTITIONS = 16  # so that a few large files still make pieces that are small, and spread evenly
_ONE_AT_A_TIME = threading.Lock()


@dataclass(frozen=True)
class Job:
    """What every partition is to do. It goes to each worker once.

    Attributes:
        model: The model that answers or, if partitions bring a support, the prior that is updated with it.
        options: The arguments of `Model.predict_table`.
        set: How the data is spelled.
        template: An empty table of answers. Dask needs their columns and types before any is computed.
    """

    model: Model | JointModel
    options: dict[str, Any]
    set: Overrides
    template: pd.DataFrame

    @classmethod
    def of(
        cls, model: Model | JointModel, queries: dd.DataFrame, options: dict[str, Any], set: Overrides
    ) -> "Job":
        """Answer one row of empty cells, which also refuses missing columns and bad options at once."""
        if options.get("total_by") or options.get("tasks") is not None:
            raise TaskwiseError(
                "Partitions are answered one by one, each row under its own task column, so there is no "
                "--total-by or `tasks`. Use predict_table on a table that fits in memory."
            )
        empty = pd.DataFrame(None, [0], queries.columns, object)
        with quietly():
            answers = model.predict_table(empty, set=set, **options)
        shown = queries._meta.set_axis(answers.columns[: empty.shape[1]], axis=1)
        types = _answer_types(model, answers.iloc[:, empty.shape[1] :], bool(options.get("abstain")))
        return cls(model, options, set, shown.assign(**{n: pd.Series(dtype=t) for n, t in types.items()}))

    def answer(self, model: Model | JointModel, queries: pd.DataFrame) -> pd.DataFrame:
        """Answer some queries, in the columns and types of the `template`."""
        table = model.predict_table(queries, set=self.set, **self.options)
        added = self.template.dtypes.iloc[queries.shape[1] :]
        answers = table.iloc[:, queries.shape[1] :].reindex(columns=added.index).astype(added)
        return pd.concat(
            [queries.set_axis(self.template.columns[: queries.shape[1]], axis=1), answers], axis=1
        )

    def adapted(self, support: pd.DataFrame, queries: pd.DataFrame) -> Model | JointModel:
        """Adapt to one batch's support. If it has none, say so as a model does of any task without one."""
        config, headers = first_trained(self.model).config.data, Headers(support)
        targets = self.model.targets_ if isinstance(self.model, JointModel) else [config.target]
        cells = (support[header] for header in map(headers.find, targets) if header is not None)
        if any(as_text(each.dropna().drop_duplicates()[:100]).notna().any() for each in cells):
            return self.model.update(support, set=self.set)
        ids = queries[list(map(Headers(queries).require, config.task_columns))].drop_duplicates()
        names = (" / ".join(map(str, parts)) for parts in ids.itertuples(index=False))
        warn(f"These tasks had no examples, so they are predicted as a typical task: {listing(names)}.")
        return self.model


def predict_partitioned(
    prior: Model | JointModel, support: Any, queries: Any, set: Overrides = (), **options: Any
) -> dd.DataFrame:
    """Do `Run.predict_partitioned`, given the run's model without support."""
    trained = first_trained(prior)
    require_independent_tasks(trained)
    config = trained.config.data
    support, queries = (as_dask(each, named_columns(config)) for each in (support, queries))
    job, count = Job.of(prior, queries, options, set), partition_count(support, queries)
    if not isinstance(prior, JointModel):
        Headers(support._meta).require(str(config.target))
    known = by_task(support, config.task_columns, count, "support's rows")
    asked = by_task(queries, config.task_columns, count, "queries")
    meta = job.template.assign(**{PLACE: 0, INDEX: queries._meta.index}).reset_index(drop=True)
    answers = dd.map_partitions(
        _adapt_and_answer,
        asked,
        known,
        shipped(job),
        meta=meta,
        align_dataframes=False,
        clear_divisions=True,
    )
    return as_before(answers, queries)


def predict_in_place(
    model: Model | JointModel, queries: Any, set: Overrides = (), **options: Any
) -> dd.DataFrame:
    """Answer each partition where it lies, with a model that is adapted already and goes to every worker."""
    if (trained := first_trained(model)).format.kind == "images":
        raise TaskwiseError("Dask shares out tables, and this model takes images. Leave out --scheduler.")
    queries = as_dask(queries, named_columns(trained.config.data))
    job = Job.of(model, queries, options, set)
    return queries.map_partitions(_answer, shipped(job), meta=job.template)


def partition_count(*frames: dd.DataFrame) -> int:
    """How many partitions of whole tasks to shuffle these frames into."""
    return max(sum(frame.npartitions for frame in frames), _FEWEST_PARTITIONS)


def batch_count(rows: int) -> int:
    """How many batches to work through a partition of so many rows in."""
    return max(1, math.ceil(rows / ROWS_AT_ONCE))


def shipped(job: object) -> Any:
    """Wrap something that holds a model as one node of Dask's graph, without hashing its weights."""
    return dask.delayed(job, name=f"taskwise-{uuid.uuid4().hex}", traverse=False)


def first_trained(model: Model | JointModel) -> Trained:
    """The fitted method of a model, or of its first target."""
    return (model._first if isinstance(model, JointModel) else model)._trained


def require_independent_tasks(trained: Trained) -> None:
    """Refuse a run whose answers would depend on which tasks share a partition."""
    if trained.format.kind != "table":
        raise TaskwiseError("Only a table of tasks can be shared out by task. Use adapt, and then predict.")
    if trained.calibration is None or trained.calibration.rough:
        raise TaskwiseError(
            "This run had too few held-out tasks to calibrate on, so each partition would get intervals of "
            "its own. Fit on more tasks."
        )


@contextmanager
def reporting() -> Iterator[None]:
    """Send a worker's warnings to its clients. Python's filters are global, so one thread works at a time."""
    with _ONE_AT_A_TIME:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", TaskwiseWarning)
            yield
        for message in {str(each.message): each.message for each in caught}.values():
            distributed.warn(message)


def _adapt_and_answer(asked: pd.DataFrame, known: pd.DataFrame, job: Job) -> pd.DataFrame:
    count = batch_count(len(asked) + len(known))
    parts = [job.template.assign(**{PLACE: asked[PLACE].to_numpy()[:0], INDEX: asked[INDEX].array[:0]})]
    with reporting():
        for queries, support in zip(in_batches(asked, count), in_batches(known, count), strict=True):
            if len(queries):
                places = queries.pop(PLACE).to_numpy()
                answers = job.answer(job.adapted(support.drop(columns=PLACE), queries), queries)
                parts.append(answers.assign(**{PLACE: places, INDEX: queries.index}))
    return pd.concat(parts[1:] or parts, ignore_index=True)


def _answer(queries: pd.DataFrame, job: Job) -> pd.DataFrame:
    with reporting():
        starts = range(0, len(queries), ROWS_AT_ONCE)
        parts = [job.answer(job.model, queries.iloc[start : start + ROWS_AT_ONCE]) for start in starts]
    return pd.concat(parts or [job.template])


def _answer_types(model: Model | JointModel, answers: pd.DataFrame, abstain: bool) -> dict[str, Any]:
    """Give each column of answers one type that can hold a missing value, and put every `problem` last."""
    prefixes = [f"{target}_" for target in model.targets_] if isinstance(model, JointModel) else [""]
    problems = dict.fromkeys((f"{prefix}problem" for prefix in prefixes), "string")
    types: dict[str, Any] = {name: float for name in answers.columns if name not in problems}
    if isinstance(model, Model) and model._trained.likelihood.classes:
        types |= {name: "string" for name in types if name == "set" or name.startswith("set_")}
        labels = pd.Series(model.classes_).convert_dtypes().dtype
        types["prediction"] = "string" if abstain or labels == "object" else labels
    return types | problems
