"""Pretraining of an encoder with a cosine classifier over all training classes at once."""

from typing import final

import numpy as np
import torch
from torch import Tensor, nn

from taskwise.compute.devices import upload
from taskwise.compute.precision import in_precision
from taskwise.compute.randomness import derive, generator, integers, seeded
from taskwise.config import Config
from taskwise.data.pool import AnyPool, Pool
from taskwise.errors import TaskwiseError
from taskwise.models.metalearner import MetaLearner
from taskwise.training.ranks import Ranks
from taskwise.training.views import augmented, turned

_SCALE = 10.0  # the factor that turns cosine similarities into logits


@final
class WholeSet(nn.Module):
    """The pretraining loss: ordinary cross-entropy over all training classes, on batches of images.

    Each image is compared with a learned centre of every class, where an episode has only a few classes.
    A feature map is averaged first.

    If the encoder joins the features of an image's four quarter turns, each turn of a class is a class of its
    own, with its own centre (Lee, Hwang and Shin, 2020). Telling which way up an image is needs features that
    the classes alone do not, and those carry over to new classes.
    """

    def __init__(self, pool: AnyPool, meta: MetaLearner, config: Config) -> None:
        super().__init__()
        if not isinstance(pool, Pool) or pool.rows.targets is not None or not list(meta.encoder.parameters()):
            raise TaskwiseError(
                "Pretraining needs data that is split by classes and a shared encoder with weights. "
                "Turn it off with --set training.pretrain=0."
            )
        self._pool, self._config, self._descriptors = pool, config, meta.problem.descriptors
        self._turns = 4 if config.encoder.turns else 1
        self._rows = np.concatenate(list(pool.members.values()))
        self._classes = np.repeat(np.arange(len(pool.members)), [len(rows) for rows in pool.members.values()])
        self._orders: dict[int, np.ndarray] = {}
        with seeded(config.seed, "whole set"):
            self.centres = nn.Linear(
                meta.problem.features // self._descriptors, len(pool.members), bias=False
            ).weight

    def forward(self, encoder: nn.Module, index: int, ranks: Ranks) -> Tensor:
        """Return this rank's part of the loss of step `index`. The parts sum to the batch's mean loss."""
        training, device = self._config.training, self.centres.device
        positions = ranks.share(np.arange(training.pretrain_batch)) + index * training.pretrain_batch
        picks = self._shuffled(positions)
        keys = derive(self._config.seed, "augment whole set", positions)
        kinds = set(training.augment) - {"rotations", "mirrors"}  # these are for episodes
        images = augmented(self._pool, torch.from_numpy(self._rows[picks]), kinds, keys, keys, device)
        is_square = len(set(images.shape[2:])) == 1  # other shapes cannot share a batch with their turns
        turns = integers(keys, "turn", 0, self._turns - 1) * is_square
        with in_precision(training.mixed_precision, images.shape[1:], device):
            features = encoder(turned(images, turns))
        # In training, the encoder repeats an image's features once for each turn.
        features = features.unflatten(1, (self._turns, -1, self._descriptors)).mean((1, 3))
        centres = self.centres.view(-1, features.shape[1])
        logits = _SCALE * nn.functional.normalize(features) @ nn.functional.normalize(centres).T
        classes = upload(torch.from_numpy(self._classes[picks] * self._turns + turns), device)
        return nn.functional.cross_entropy(logits, classes, reduction="sum") / training.pretrain_batch

    def _shuffled(self, positions: np.ndarray) -> np.ndarray:
        """Map positions in the endless stream of training images to indices into `_rows`.

        Each epoch visits every image once, in its own random order. Only the orders in use are cached.
        """
        epochs, offsets = np.divmod(positions, len(self._rows))
        seed, count, cached = self._config.seed, len(self._rows), self._orders
        self._orders = {
            epoch: cached[epoch] if epoch in cached else generator(seed, "epoch", epoch).permutation(count)
            for epoch in np.unique(epochs).tolist()
        }
        return np.array([self._orders[epoch][place] for epoch, place in zip(epochs, offsets, strict=True)])
