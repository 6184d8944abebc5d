"""The inputs that `suggest` chooses among."""

from collections.abc import Mapping, Sized
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from taskwise.data.base import Queries
from taskwise.data.pool import Pool
from taskwise.data.rows import Rows
from taskwise.data.task_keys import TaskKeys
from taskwise.episodes.members import group_rows
from taskwise.errors import TaskwiseError, listing, warn
from taskwise.evaluation.features import embedded
from taskwise.inference.answering import query_rows
from taskwise.inference.support import features_of
from taskwise.models.trained import Trained
from taskwise.search.state import Pick


@dataclass(frozen=True)
class Options:
    """The candidate inputs of `suggest`, read and encoded.

    Attributes:
        queries: The inputs as they were read.
        rows: Their rows, which hold the encoder's features, and say why any input cannot be used.
        ids: Each input's task id, or None where they name no task.
    """

    queries: Queries
    rows: Rows
    ids: Any

    @classmethod
    def read(cls, trained: Trained, given: Any, tasks: Any = None) -> Self:
        """Read whatever `predict` takes. `tasks` stands in for a table's task column."""
        require_candidates(given)
        queries = trained.format.queries(given, trained.config.data)
        require_candidates(queries.shown)
        if tasks is not None and len(tasks) != len(queries.shown):
            raise TaskwiseError(f"There are {len(queries.shown)} candidates. Give `tasks` an id for each.")
        rows = query_rows(trained, queries)
        if rows.problems:
            named = (f"{trained.format.name(queries.inputs, n)} ({why})" for n, why in rows.problems.items())
            warn(f"Passed over {trained.format.noun} that cannot be used: {listing(named)}.")
        ids = queries.tasks if tasks is None else tasks
        rows = rows.with_features(_features(trained, rows.features))
        return cls(queries, rows, ids if trained.likelihood.is_shared else None)

    @property
    def features(self) -> Tensor:
        """Each input's features."""
        return torch.from_numpy(self.rows.features)

    def by_task(self) -> dict[str, np.ndarray]:
        """Return the positions of each task's usable candidates, with tasks in order of first appearance."""
        usable = self.rows.usable
        if self.ids is None:
            return {"": usable}
        codes, names = pd.factorize(TaskKeys.of(self.ids).fillna(""))
        groups = group_rows(codes[usable], len(names))
        return {name: usable[rows] for name, rows in zip(names, groups, strict=True)}

    def shown(self, picks: list[Pick], predictions: dict[str, np.ndarray]) -> pd.DataFrame:
        """Tabulate the picked inputs with these predictions and the picks' reasons, indexed by position."""
        positions = pd.Index([pick.position for pick in picks], name="position")
        reasons = {"reason": [pick.reason for pick in picks], "reason_score": [pick.score for pick in picks]}
        return with_answers(self.queries.shown.iloc[positions].set_axis(positions), predictions | reasons)


def with_answers(inputs: pd.DataFrame, answers: Mapping[str, Any]) -> pd.DataFrame:
    """Append these columns. An input that has the name of one gets the prefix `input_`."""
    renamed = inputs.rename(columns={name: f"input_{name}" for name in answers})
    return pd.concat([renamed, pd.DataFrame(answers, inputs.index)], axis=1)


def _features(trained: Trained, inputs: np.ndarray) -> np.ndarray:
    """Run the encoder. Inputs that are cached on disk get their features cached, for the next round."""
    if not isinstance(inputs, np.memmap):
        return features_of(trained, inputs).numpy()
    pool = embedded(Pool.of_inputs(inputs, trained.format), trained.method.encoder, trained.method.device)
    return np.array(pool.rows.features)


def require_candidates(given: Any) -> None:
    """Refuse an empty list, array or table."""
    if given is None or (isinstance(given, Sized) and not len(given)):
        raise TaskwiseError("There are no candidates. Pass the rows, images or texts to choose among.")
