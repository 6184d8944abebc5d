"""Pretraining: a cosine classifier over all training classes at once."""

from typing import final

import numpy as np
import torch
from torch import Tensor, nn

from taskwise.compute.devices import upload
from taskwise.compute.precision import in_precision
from taskwise.compute.randomness import derive, generator, seeded
from taskwise.config import Config
from taskwise.data.pool import AnyPool, Pool
from taskwise.errors import TaskwiseError
from taskwise.models.metalearner import MetaLearner
from taskwise.training.ranks import Ranks
from taskwise.training.views import augmented

_SCALE = 10.0


@final
class WholeSet(nn.Module):
    """Every image is compared with every class, where an episode compares it with a few."""

    def __init__(self, pool: AnyPool, meta: MetaLearner, config: Config) -> None:
        super().__init__()
        if not isinstance(pool, Pool) or pool.targets is not None or not list(meta.encoder.parameters()):
            raise TaskwiseError(
                "Pretraining needs data that is split by classes and a shared encoder with weights. "
                "Turn it off with --set training.pretrain=0."
            )
        self._pool, self._config = pool, config
        self._rows = np.concatenate(list(pool.members.values()))
        self._classes = np.repeat(np.arange(len(pool.members)), [len(rows) for rows in pool.members.values()])
        self._orders: dict[int, np.ndarray] = {}
        with seeded(config.seed, "whole set"):
            self.centres = nn.Linear(meta.problem.features, len(pool.members), bias=False).weight

    def forward(self, encoder: nn.Module, index: int, ranks: Ranks) -> Tensor:
        """This rank's share of step `index`'s loss."""
        training, device = self._config.training, self.centres.device
        numbers = ranks.share(np.arange(training.pretrain_batch)) + index * training.pretrain_batch
        picks = self._shuffled(numbers)
        keys = derive(self._config.seed, "augment whole set", numbers)
        kinds = set(training.augment) - {"rotations", "mirrors"}  # these would make classes that it lacks
        images = augmented(self._pool, torch.from_numpy(self._rows[picks]), kinds, keys, keys, device)
        with in_precision(training.mixed_precision, images.shape[1:], device):
            features = encoder(images)
        logits = _SCALE * nn.functional.normalize(features) @ nn.functional.normalize(self.centres).T
        classes = upload(torch.from_numpy(self._classes[picks]), device)
        return nn.functional.cross_entropy(logits, classes, reduction="sum") / training.pretrain_batch

    def _shuffled(self, numbers: np.ndarray) -> np.ndarray:
        """Each epoch visits every image once, in an order of its own."""
        epochs, places = np.divmod(numbers, len(self._rows))
        seed, count, known = self._config.seed, len(self._rows), self._orders
        self._orders = {
            epoch: known[epoch] if epoch in known else generator(seed, "epoch", epoch).permutation(count)
            for epoch in np.unique(epochs).tolist()
        }
        return np.array([self._orders[epoch][place] for epoch, place in zip(epochs, places, strict=True)])
