"""An extractor with its heads, and the labelled inputs that it trains on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import final

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call

from taskwise.compute.devices import upload
from taskwise.compute.precision import in_precision
from taskwise.compute.randomness import derive, distinct, integers
from taskwise.data.pool import Pool
from taskwise.evaluation.features import encode_rows
from taskwise.networks.per_task import places_of_tensors
from taskwise.training import Ranks
from taskwise.training.views import augmented


@dataclass(frozen=True)
class Batch:
    """`share` is this rank's part of the whole batch, by which its mean loss is scaled."""

    inputs: Tensor
    classes: Tensor
    domain: int
    share: float = 1.0


@final
class Classifier(nn.Module):
    """One linear head for all domains, or one for each.

    Args:
        extractor: Maps inputs to features.
        features: How many features it makes.
        classes: The number of classes of each head.
        gain: Scales the heads' random start.
        mixed: As `training.mixed_precision`.
    """

    def __init__(
        self,
        extractor: nn.Module,
        features: int,
        classes: Sequence[int],
        gain: float = 1.0,
        mixed: bool = False,
    ) -> None:
        super().__init__()
        self.extractor, self.features, self.mixed = extractor, features, mixed
        heads = [nn.Linear(features, count) for count in classes]
        for head in heads:
            nn.init.xavier_uniform_(head.weight, gain)
            nn.init.constant_(head.bias, 0.01)
        self.heads = nn.ModuleList(heads)

    def head(self, domain: int) -> nn.Module:
        """The head that this domain's examples go to."""
        return self.heads[domain % len(self.heads)]

    def trainable(self) -> dict[str, Tensor]:
        """The extractor's weights that training changes, by name."""
        return {name: weight for name, weight in self.extractor.named_parameters() if weight.requires_grad}

    def extract(self, batches: Sequence[Batch], weights: Mapping[str, Tensor] | None = None) -> list[Tensor]:
        """Each batch's features, from one pass. With `weights` it is virtual, and changes no statistics."""
        inputs = torch.cat([batch.inputs for batch in batches])
        with in_precision(self.mixed, inputs.shape[1:], inputs.device):
            features = self.extractor(inputs) if weights is None else self._virtual(inputs, weights)
        return list(features.split([len(batch.inputs) for batch in batches]))

    def _virtual(self, inputs: Tensor, weights: Mapping[str, Tensor]) -> Tensor:
        tensors = {name: buffer.clone() for name, buffer in self.extractor.named_buffers()} | dict(weights)
        places = places_of_tensors(self.extractor).items()
        placed = {place: tensors[name] for place, name in places if name in tensors}
        return functional_call(self.extractor, placed, (inputs,), tie_weights=False)

    def losses(self, batches: Sequence[Batch], features: Sequence[Tensor]) -> Tensor:
        """Each batch's mean cross-entropy."""
        pairs = zip(batches, features, strict=True)
        return torch.stack([nn.functional.cross_entropy(self.head(b.domain)(f), b.classes) for b, f in pairs])

    def loss(self, batches: Sequence[Batch], weights: Mapping[str, Tensor] | None = None) -> Tensor:
        """This rank's share of the batches' summed losses. `weights` is as for `extract`."""
        return self.losses(batches, self.extract(batches, weights)).sum() * batches[0].share


@dataclass(frozen=True)
class Labelled:
    """Some rows of a pool, and their class positions."""

    rows: np.ndarray
    classes: np.ndarray


@dataclass(frozen=True)
class Sources:
    """All that training may see. No target's row or label is in here.

    Attributes:
        views: The extractor's inputs: the plain view first, then any other fixed views of the same rows.
        mixed: As `training.mixed_precision`.
    """

    views: Sequence[Pool]
    train: Sequence[Labelled]
    val: Sequence[Labelled]
    augment: Sequence[str]
    device: torch.device
    ranks: Ranks
    mixed: bool = False

    def features(self, rows: np.ndarray, extractor: nn.Module) -> Tensor:
        """The extractor's features of these rows of the plain view, in their order."""
        ascending = encode_rows(
            replace(self.views[0], members={"": rows}), extractor, self.device, self.mixed
        )
        return torch.from_numpy(ascending[np.argsort(np.argsort(rows))])

    def batch(self, domain: int, size: int, *key: int | str) -> Batch:
        """This rank's share of `size` training examples of one domain, drawn by `key`."""
        examples, keys = self.train[domain], derive(*key, domain)
        drawn = distinct(keys, "rows", len(examples.rows), size)[0]
        places = self.ranks.share(np.arange(size))
        picks = np.resize(drawn[drawn >= 0], size)[places]
        pool, each = self.views[int(integers(keys, "view", 0, len(self.views) - 1)[0])], derive(keys, places)
        inputs = augmented(
            pool, torch.from_numpy(examples.rows[picks]), self.augment, each, each, self.device
        )
        return Batch(
            inputs, upload(torch.from_numpy(examples.classes[picks]), self.device), domain, len(picks) / size
        )
