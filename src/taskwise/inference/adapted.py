"""The fitted tensors of a model's tasks, and predicting with them."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from taskwise.compute.devices import precise
from taskwise.episodes import Examples
from taskwise.episodes.members import group_rows
from taskwise.errors import TaskwiseError
from taskwise.inference.batches import padded
from taskwise.inference.heads import Choice
from taskwise.inference.support import Support
from taskwise.learners import Prediction, Predictor
from taskwise.models.method import BATCH_NUMBERS
from taskwise.models.trained import Trained
from taskwise.storage.folders import under
from taskwise.uncertainty.novelty import strangeness


@dataclass(frozen=True)
class Adapted:
    """What adapting found for each task.

    Attributes:
        tasks: The tasks' keys.
        tensors: Each task's `shots`, its class `centres`, and under `fit.` its predictor's tensors. All lead
            with the task. Where there is one more than there are keys, that one is the prior.
        support: The examples that they were fitted to, unless the model was stored without them.
        choice: How a task with classes of its own was fitted, if there was a choice. It is not stored.
    """

    tasks: list[str]
    tensors: dict[str, Tensor]
    support: Support | None = None
    choice: Choice | None = None

    @torch.no_grad()
    def predictor(self, trained: Trained) -> Predictor:
        """Rebuild the tasks' predictor. Its code is not stored, so it is taken from a fit of nothing."""
        method, classes = trained.method, trained.likelihood.classes
        targets = torch.zeros(1, 1, dtype=torch.long if classes else torch.float32)
        nothing = Examples.of(
            torch.zeros(1, 1, *trained.feature_shape), targets, targets > 0, len(classes or ())
        )
        return replace(
            method.fit(nothing.to(method.device)), tensors=under("fit", self.tensors), converged=None
        )

    @torch.no_grad()
    def predict(
        self,
        trained: Trained,
        predictor: Predictor,
        features: Tensor,
        tasks: np.ndarray,
        times: Tensor | None,
    ) -> tuple[Prediction, Tensor]:
        """Predict each of the (n, ...) `features`, at its time, with the task at its position in `tasks`.

        Returns:
            The prediction in float64, and each query's strangeness, which is 0 for numbers.
        """
        count, device, classes = len(features), trained.method.device, trained.likelihood.classes
        means, distances = (
            torch.zeros(count, trained.likelihood.ways, dtype=torch.float64),
            torch.zeros(count),
        )
        spreads = torch.zeros(count, dtype=torch.float64)
        most = max(1, BATCH_NUMBERS // max(trained.method.memory(1, features[0].numel()), 32))
        present, codes = np.unique_inverse(tasks)
        pieces = [
            rows[n : n + most] for rows in group_rows(codes, len(present)) for n in range(0, len(rows), most)
        ]
        for _, rows, mask in padded(pieces, lambda length: most // length):
            which, inputs = torch.from_numpy(tasks[rows[:, 0]]).to(device), features[rows]
            inputs[~mask] = 0
            inputs = inputs.to(device)
            prediction = _precisely(
                predictor[which], inputs, None if times is None else times[rows].to(device)
            )
            means[rows[mask]] = prediction.mean.cpu()[mask].double()
            if prediction.spread is not None:
                spreads[rows[mask]] = prediction.spread.cpu()[mask].double()
            if classes and trained.calibration is not None:
                centres, contrast = self.tensors["centres"][which], trained.calibration.contrast
                distances[rows[mask]] = strangeness(centres, inputs, contrast).cpu()[mask]
        if not (means.isfinite().all() and spreads.isfinite().all()):
            raise TaskwiseError("Some predictions are not finite. Check the inputs for huge values.")
        return Prediction(means, spreads if prediction.spread is not None else None), distances


def _precisely(predictor: Predictor, features: Tensor, times: Tensor | None) -> Prediction:
    """A linear head costs little in double precision, where the size of the batch leaves no trace."""
    if predictor.head is None:
        return predictor.distribution(features, times)
    tensors = {name: precise(tensor) for name, tensor in predictor.tensors.items()}
    return replace(predictor, tensors=tensors).distribution(precise(features))
