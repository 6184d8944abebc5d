"""A table with several targets, and the table with one target that each target's model is shown."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from taskwise.config import DataConfig
from taskwise.config.layers import validated
from taskwise.data.benchmarks import locate
from taskwise.data.collection import Collection
from taskwise.data.reading import read
from taskwise.data.tables.cells import as_text, header_key, is_typed
from taskwise.data.tables.collect import task_ids
from taskwise.data.tables.files import is_parquet_folder, read_table
from taskwise.data.tables.format import TableFormat
from taskwise.data.tables.frames import is_frame, plain_frame
from taskwise.data.tables.headers import Headers, named_columns
from taskwise.data.tables.trials import finished_trials
from taskwise.data.task_keys import TaskKeys
from taskwise.errors import TaskwiseError, listing, quietly, warn
from taskwise.joint.roles import Roles
from taskwise.likelihoods import likelihood_for
from taskwise.likelihoods.number import Numeric
from taskwise.models.trained import Trained


@dataclass(frozen=True)
class JointTable:
    """A table in which any target's cell may be empty.

    Attributes:
        frame: The table, with a label of its own for each row.
        targets: The names of the targets. A later table need not have them all.
        path: The file that it was read from.
        goals: In a search, the goal of each objective. An empty cell of one is a failed trial.
    """

    frame: pd.DataFrame
    targets: Sequence[str]
    path: str | None = None
    goals: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def read(cls, given: Any, targets: Sequence[str], config: DataConfig) -> Self:
        """Read a data frame or a file."""
        expected, path = [*named_columns(config), *targets], None
        if isinstance(given, str | os.PathLike) and (
            (file := locate(given)).is_file() or is_parquet_folder(file)
        ):
            given, path = read_table(file, expected), str(file)
        if not is_frame(given):
            raise TaskwiseError(
                f"Several targets are columns of one table. Pass a file or a frame with {listing(targets)}."
            )
        return cls.of_frame(plain_frame(given, expected), targets, path)

    @classmethod
    def labelled(cls, given: Any, configs: Iterable[DataConfig]) -> Self:
        """Read later examples for the runs that have these settings, one for each target."""
        first, *others = configs
        roles = Roles.of([first, *others])
        return cls.read(given, roles.targets, first)._of_trials(roles.goals, first)

    @classmethod
    def for_training(
        cls, given: Any, targets: Sequence[str], config: DataConfig, goals: Mapping[str, str] | None = None
    ) -> Self:
        """Read a table, and refuse before any training whatever several targets cannot be fitted to."""
        table = cls.read(given, targets, config)._of_trials(goals or {}, config)
        table._require_roles(config)
        table.require_values()
        for target in targets:
            own = {"target": target, "goal": table.goals.get(target)}
            validated(DataConfig, own, "data.")
            table._require_numbers(
                config.model_copy(update=own | {"problem": "regression"} if goals else own)
            )
        return table

    @classmethod
    def of_frame(cls, frame: pd.DataFrame, targets: Sequence[str], path: str | None = None) -> Self:
        """Number the rows anew if their labels repeat, as they do in tables that were concatenated."""
        return cls(frame if frame.index.is_unique else frame.reset_index(drop=True), targets, path)

    @property
    def has_any(self) -> pd.Series:
        """Which rows have a value of any target."""
        return pd.concat(map(self.filled, self.targets), axis=1).any(axis=1)

    def filled(self, target: str) -> pd.Series:
        """Say which rows have a value of this target."""
        if (header := Headers(self.frame).find(target)) is None:
            return pd.Series(False, self.frame.index)
        if target in self.goals:
            return pd.Series(True, self.frame.index)
        cells = self.frame[header]
        return (cells if is_typed(cells) else as_text(cells)).notna()

    def of(self, target: str) -> pd.DataFrame:
        """Return the rows that have this target, without the other targets, so that none can be an input."""
        return self.without_others(target)[self.filled(target)]

    def without_others(self, target: str | None = None) -> pd.DataFrame:
        """Return all rows, with the column of no target but this one."""
        others = [Headers(self.frame).find(other) for other in self.targets if other != target]
        return self.frame.drop(columns=others, errors="ignore")

    def examples(self, target: str, reading: DataConfig) -> Collection | None:
        """Read this target's rows as a later table of its run. The result is None if it has none."""
        return read(self.of(target), reading, training=False) if self.filled(target).any() else None

    def positions(self, examples: Collection) -> np.ndarray:
        """Find the row of each of the `examples`."""
        return self.frame.index.get_indexer(examples.inputs.index)

    def values(self, target: str, trained: Trained) -> Tensor:
        """Read this target's cell in each of some queries, as a support's would be, or NaN if it is empty."""
        values, form = np.full(len(self.frame), np.nan), trained.format
        assert isinstance(form, TableFormat)
        if not trained.likelihood.is_comparable:  # a score on its task's own scale informs nothing else
            return torch.from_numpy(values)
        # Unlike a support, queries may have any other columns, and may ask about one time twice.
        used = {*map(header_key, [*form.names, *trained.config.data.task_columns, target])}
        queries = replace(self, frame=self.frame.loc[:, [header_key(name) in used for name in self.frame]])
        if (data := queries.examples(target, trained.reading(order=None, forecast=False))) is not None:
            trained.likelihood.encode(data.labels)  # which refuses what is impossible
            values[self.positions(data)] = data.labels
        return torch.from_numpy(values)

    def features(self, trained: Trained) -> Tensor:
        """Encode every row's inputs as this model does, whichever targets the row has."""
        with quietly():  # the rows have been read before, with their targets
            inputs = trained.format.queries(self.frame, trained.config.data).inputs
            return torch.from_numpy(trained.preprocessing.encode_inputs(inputs).features)

    def settings(self, trained: Trained) -> pd.DataFrame:
        """Return the settings of a search's trials, as plain values. Any other table gives no columns."""
        if not self.goals:
            return pd.DataFrame(index=range(len(self.frame)))
        assert isinstance(trained.format, TableFormat)
        with quietly():
            inputs = trained.format.queries(self.frame, trained.config.data).inputs
        cells = inputs.convert_dtypes().astype(object).where(inputs.notna(), None).to_numpy().tolist()
        return pd.DataFrame(json.loads(json.dumps(cells, default=str)), columns=trained.format.names)

    def require_values(self) -> None:
        """Refuse a table in which no target has a value, and name the rows that have none."""
        if not (known := self.has_any).any():
            raise TaskwiseError(f"No row has a value in any of {listing(self.targets)}. Fill one of them.")
        if not known.all():
            warn(f"Left out rows that have none of their targets: {listing(self.frame.index[~known])}.")

    def _of_trials(self, goals: Mapping[str, str], config: DataConfig) -> Self:
        """With goals, return the table of the trials that have ended. It must have every objective."""
        if not goals:
            return self
        for objective in goals:
            Headers(self.frame).require(objective)
        return replace(self, frame=finished_trials(self.frame, config, self.targets), goals=goals)

    def _require_roles(self, config: DataConfig) -> None:
        roles = [*self.targets, *named_columns(config), *config.drop, *config.text, *config.categorical]
        for target in self.targets:
            Headers(self.frame).require(target)
            if list(map(header_key, roles)).count(header_key(target)) > 1:
                raise TaskwiseError(
                    f"The target {target!r} is named twice. Give it one role, and name it once."
                )
        if config.target is not None:
            raise TaskwiseError("data.target names one target, and several are given. Drop that setting.")
        if config.goal is not None:
            raise TaskwiseError("data.goal is for one target. Give --goal for each of these instead.")
        if config.weight is not None:
            raise TaskwiseError("Several targets take no weights. Fit each by itself, or drop --weight.")
        if not config.task_columns:
            raise TaskwiseError("Several targets need --task, the column that names each row's task.")

    def _require_numbers(self, config: DataConfig) -> None:
        """Refuse a target that holds classes or, unless this is a search, that some task lacks altogether."""
        target = str(config.target)
        ids = self.frame[list(map(Headers(self.frame).require, config.task_columns))]
        by_task = self.filled(target).groupby(TaskKeys.of(task_ids(ids, config.task_columns))).any()
        if not by_task.any():
            raise TaskwiseError(f"The column {target!r} is empty. Fill it, or leave it out.")
        if not (by_task.all() or self.goals):
            raise TaskwiseError(
                f"The target {target!r} is empty in these whole tasks: {listing(by_task.index[~by_task])}. "
                "Leave them out of training, or fit each target by itself. Only a support may lack a target."
            )
        with quietly():  # its own fit will warn
            data = read(self.of(target), config)
        if not issubclass(likelihood_for(data.labels, data.tasks, config), Numeric):
            raise TaskwiseError(
                f"Several targets must all be numbers, and {target!r} is read as classes. Fit it by itself "
                "or, if it does hold numbers, pass --problem regression."
            )
