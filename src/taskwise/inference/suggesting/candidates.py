"""The inputs that `suggest` chooses among."""

from collections.abc import Sized
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from taskwise.data.base import Encoded, Queries
from taskwise.data.pool import Pool
from taskwise.data.task_keys import TaskKeys
from taskwise.episodes.members import group_rows
from taskwise.errors import TaskwiseError, listing, warn
from taskwise.evaluation.features import embedded
from taskwise.inference.suggesting.situation import Pick
from taskwise.inference.support import features_of
from taskwise.models.trained import Trained


@dataclass(frozen=True)
class Candidates:
    """The inputs to choose among.

    Attributes:
        queries: As they were read.
        encoded: As numbers, with those that could not be read.
        features: Each input's features.
        ids: Each input's task id, or None where they name no task.
    """

    queries: Queries
    encoded: Encoded
    features: Tensor
    ids: Any

    @classmethod
    def read(cls, trained: Trained, given: Any, tasks: Any = None) -> Self:
        """Read whatever `predict` takes. `tasks` stands in for a table's task column."""
        require_candidates(given)
        queries = trained.format.queries(given, trained.config.data)
        require_candidates(queries.shown)
        if tasks is not None and len(tasks) != len(queries.shown):
            raise TaskwiseError(f"There are {len(queries.shown)} candidates. Give `tasks` an id for each.")
        encoded = trained.format.encode(queries.inputs)
        if encoded.unreadable:
            named = (
                f"{trained.format.name(queries.inputs, n)} ({why})" for n, why in encoded.unreadable.items()
            )
            warn(f"Passed over unreadable {trained.format.noun}: {listing(named)}.")
        ids = queries.tasks if tasks is None else tasks
        return cls(queries, encoded, _features(trained, encoded), ids if trained.targets.outputs else None)

    def by_task(self) -> dict[str, np.ndarray]:
        """The readable candidates of each task, in the order in which the tasks first appear."""
        readable = self.encoded.readable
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


def _features(trained: Trained, encoded: Encoded) -> Tensor:
    """Labelling meets one large pool again and again, so inputs that are cached get their features cached."""
    if not isinstance(encoded.rows, np.memmap):
        return features_of(trained, encoded)
    pool = Pool(encoded.rows, trained.format, {"": np.arange(len(encoded.rows))})
    return torch.tensor(embedded(pool, trained.meta.encoder, trained.meta.device).rows)


def require_candidates(given: Any) -> None:
    """Refuse an empty list, array or table."""
    if given is None or (isinstance(given, Sized) and not len(given)):
        raise TaskwiseError("There are no candidates. Pass the rows, images or texts to choose among.")
