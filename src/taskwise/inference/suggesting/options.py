"""The inputs that `suggest` chooses among."""

from collections.abc import Sized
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
from taskwise.search.situation import Pick


@dataclass(frozen=True)
class Options:
    """The inputs to choose among.

    Attributes:
        queries: As they were read.
        rows: With the encoder's features, and the problems of those that cannot be used.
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
        ids, rows = (
            queries.tasks if tasks is None else tasks,
            rows.with_features(_features(trained, rows.features)),
        )
        return cls(queries, rows, ids if trained.likelihood.is_shared else None)

    @property
    def features(self) -> Tensor:
        """Each input's features."""
        return torch.from_numpy(self.rows.features)

    def by_task(self) -> dict[str, np.ndarray]:
        """The readable candidates of each task, in the order in which the tasks first appear."""
        readable = self.rows.usable
        if self.ids is None:
            return {"": readable}
        codes, names = pd.factorize(TaskKeys.of(self.ids).fillna(""))
        return dict(
            zip(names, (readable[rows] for rows in group_rows(codes[readable], len(names))), strict=True)
        )

    def shown(self, picks: list[Pick], predictions: dict[str, np.ndarray]) -> pd.DataFrame:
        """The chosen inputs with these columns and their reasons, indexed by their positions."""
        positions = pd.Index([pick.position for pick in picks], name="position")
        reasons = {"reason": [pick.reason for pick in picks], "reason_score": [pick.score for pick in picks]}
        added = pd.DataFrame(predictions | reasons, positions)
        inputs = self.queries.shown.iloc[positions].rename(columns={n: f"input_{n}" for n in added.columns})
        return pd.concat([inputs.set_axis(positions), added], axis=1)


def _features(trained: Trained, inputs: np.ndarray) -> np.ndarray:
    """Labelling meets one large pool again and again, so inputs that are cached get their features cached."""
    if not isinstance(inputs, np.memmap):
        return features_of(trained, inputs).numpy()
    pool = embedded(Pool.of_inputs(inputs, trained.format), trained.method.encoder, trained.method.device)
    return np.array(pool.rows.features)


def require_candidates(given: Any) -> None:
    """Refuse an empty list, array or table."""
    if given is None or (isinstance(given, Sized) and not len(given)):
        raise TaskwiseError("There are no candidates. Pass the rows, images or texts to choose among.")
