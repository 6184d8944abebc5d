"""The tensors that `adapt` fitted for each of a model's tasks, and prediction from them."""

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
from taskwise.likelihoods.prediction import KNOTS
from taskwise.models.method import BATCH_NUMBERS
from taskwise.models.trained import Trained
from taskwise.storage.folders import under
from taskwise.uncertainty.novelty import strangeness


@dataclass(frozen=True)
class Adapted:
    """The fitted state of every task of a model.

    Attributes:
        tasks: The tasks' keys.
        tensors: Each task's `shots`, its class `centres`, and its predictor's tensors under the prefix
            `fit.`. The first dimension is the task. If it has one more entry than `tasks`, that entry is the
            prior, which answers for a task without examples.
        support: The examples that the tasks were fitted to, or None if the model was stored without them.
        choice: How a task of new classes was fitted, if there were several ways to. It is not stored.
    """

    tasks: list[str]
    tensors: dict[str, Tensor]
    support: Support | None = None
    choice: Choice | None = None

    @torch.no_grad()
    def predictor(self, trained: Trained) -> Predictor:
        """Rebuild the tasks' predictor.

        Only its tensors are stored, so an empty task is fitted to get a predictor of the right type, and the
        stored tensors replace that one's.
        """
        method, classes = trained.method, trained.likelihood.classes
        targets = torch.zeros(1, 1, dtype=torch.long if classes else torch.float32)
        inputs = torch.zeros(1, 1, *trained.feature_shape)
        empty = Examples.of(inputs, targets, mask=targets > 0, ways=len(classes or ())).to(method.device)
        return replace(method.fit(empty), tensors=under("fit", self.tensors), converged=None)

    @torch.no_grad()
    def predict(
        self,
        trained: Trained,
        predictor: Predictor,
        features: Tensor,
        tasks: np.ndarray,
        times: Tensor | None,
    ) -> tuple[Prediction, Tensor]:
        """Predict n queries from their (n, ...) `features`, the indices of their `tasks`, and any `times`.

        Returns:
            The prediction in float64, and each query's strangeness, which is 0 for numbers.
        """
        count, device, classes = len(features), trained.method.device, trained.likelihood.classes
        means = torch.zeros(count, trained.likelihood.ways, dtype=torch.float64)
        spreads, distances = torch.zeros(count, dtype=torch.float64), torch.zeros(count)
        shapes = torch.zeros(count, len(KNOTS)) if trained.method.has_shape else None
        max_rows = max(1, BATCH_NUMBERS // max(trained.method.memory(1, features[0].numel()), 32))
        present, codes = np.unique_inverse(tasks)
        by_task = group_rows(codes, len(present))
        pieces = [rows[n : n + max_rows] for rows in by_task for n in range(0, len(rows), max_rows)]
        for _, rows, mask in padded(pieces, lambda length: max_rows // length):
            batch_tasks, inputs = torch.from_numpy(tasks[rows[:, 0]]).to(device), features[rows]
            inputs[~mask] = 0
            inputs = inputs.to(device)
            batch_times = None if times is None else times[rows].to(device)
            prediction = _predict_batch(predictor[batch_tasks], inputs, batch_times)
            means[rows[mask]] = prediction.mean.cpu()[mask].double()
            if prediction.spread is not None:
                spreads[rows[mask]] = prediction.spread.cpu()[mask].double()
            if shapes is not None and prediction.shape is not None:
                shapes[rows[mask]] = prediction.shape.cpu()[mask]
            if classes and trained.calibration is not None:
                centres, contrast = self.tensors["centres"][batch_tasks], trained.calibration.contrast
                distances[rows[mask]] = strangeness(centres, inputs, contrast).cpu()[mask]
        if not (means.isfinite().all() and spreads.isfinite().all()):
            raise TaskwiseError("Some predictions are not finite. Check the inputs for huge values.")
        return Prediction(means, spreads if prediction.spread is not None else None, shapes), distances


def _predict_batch(predictor: Predictor, features: Tensor, times: Tensor | None) -> Prediction:
    """Predict a batch. A linear head runs in float64, so its result does not vary with the batch's size."""
    if predictor.head is None:
        return predictor.distribution(features, times)
    tensors = {name: precise(tensor) for name, tensor in predictor.tensors.items()}
    return replace(predictor, tensors=tensors).distribution(precise(features))
