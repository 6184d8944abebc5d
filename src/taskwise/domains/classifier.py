"""The network that domain methods train, and the source domains' examples that it trains on."""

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
    """This rank's part of a batch of examples from one source domain.

    Attributes:
        inputs: The extractor's inputs.
        classes: Each example's class, as an index into the outputs of its domain's head.
        domain: The index of the source domain.
        share: The fraction of the whole batch that this rank holds. Its mean loss is multiplied by this, so
            that the sum over ranks is the whole batch's mean.
    """

    inputs: Tensor
    classes: Tensor
    domain: int
    share: float = 1.0


@final
class Classifier(nn.Module):
    """A feature extractor with one linear head for all domains, or one for each.

    Args:
        extractor: The network that maps inputs to features.
        features: The number of features.
        classes: The number of classes of each head.
        gain: The scale of the heads' random initial weights.
        mixed: Whether the extractor runs in mixed precision.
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
        """Return the head that classifies this source domain's examples."""
        return self.heads[domain % len(self.heads)]

    def trainable(self) -> dict[str, Tensor]:
        """Return the extractor's trainable weights by name."""
        return {name: weight for name, weight in self.extractor.named_parameters() if weight.requires_grad}

    def extract(self, batches: Sequence[Batch], weights: Mapping[str, Tensor] | None = None) -> list[Tensor]:
        """Return each batch's features, from one forward pass over all of them.

        If `weights` is given, the pass is *virtual*: those tensors stand in for the extractor's own of the
        same names, and its running statistics are left unchanged.
        """
        inputs = torch.cat([batch.inputs for batch in batches])
        with in_precision(self.mixed, inputs.shape[1:], inputs.device):
            features = self.extractor(inputs) if weights is None else self._virtual_forward(inputs, weights)
        return list(features.split([len(batch.inputs) for batch in batches]))

    def _virtual_forward(self, inputs: Tensor, weights: Mapping[str, Tensor]) -> Tensor:
        tensors = {name: buffer.clone() for name, buffer in self.extractor.named_buffers()} | dict(weights)
        places = places_of_tensors(self.extractor).items()
        placed = {place: tensors[name] for place, name in places if name in tensors}
        return functional_call(self.extractor, placed, (inputs,), tie_weights=False)

    def losses(self, batches: Sequence[Batch], features: Sequence[Tensor]) -> Tensor:
        """Return each batch's mean cross-entropy under its domain's head."""
        pairs = zip(batches, features, strict=True)
        return torch.stack([nn.functional.cross_entropy(self.head(b.domain)(f), b.classes) for b, f in pairs])

    def loss(self, batches: Sequence[Batch], weights: Mapping[str, Tensor] | None = None) -> Tensor:
        """Return this rank's share of the sum of the batches' mean losses. `weights` is as for `extract`."""
        return self.losses(batches, self.extract(batches, weights)).sum() * batches[0].share


@dataclass(frozen=True)
class LabelledRows:
    """Row numbers in a pool, and each row's class as an index into the outputs of its domain's head."""

    rows: np.ndarray
    classes: np.ndarray


@dataclass(frozen=True)
class Sources:
    """The source domains' examples, which are all that training uses. No target label is in here.

    Attributes:
        views: The extractor's inputs: the original images first, then any fixed transformations of them.
        train: The training split of each source domain.
        val: The validation split of each source domain.
        augment: The kinds of random augmentation to apply to training batches.
        mixed: Whether the extractor runs in mixed precision.
    """

    views: Sequence[Pool]
    train: Sequence[LabelledRows]
    val: Sequence[LabelledRows]
    augment: Sequence[str]
    device: torch.device
    ranks: Ranks
    mixed: bool = False

    def features(self, rows: np.ndarray, extractor: nn.Module) -> Tensor:
        """Return the extractor's features of these rows of the first view, in the order of `rows`."""
        ascending = encode_rows(
            replace(self.views[0], members={"": rows}), extractor, self.device, self.mixed
        )
        return torch.from_numpy(ascending[np.argsort(np.argsort(rows))])

    def batch(self, domain: int, size: int, *key: int | str) -> Batch:
        """Draw `size` training examples of one domain from one random view, and return this rank's part.

        The draw depends only on `key` and `domain`. Examples repeat only if the domain has fewer than `size`.
        """
        examples, keys = self.train[domain], derive(*key, domain)
        drawn = distinct(keys, "rows", len(examples.rows), size)[0]
        positions = self.ranks.share(np.arange(size))
        picks = np.resize(drawn[drawn >= 0], size)[positions]
        pool = self.views[int(integers(keys, "view", 0, len(self.views) - 1)[0])]
        row_keys = derive(keys, positions)
        rows, classes = torch.from_numpy(examples.rows[picks]), torch.from_numpy(examples.classes[picks])
        inputs = augmented(pool, rows, self.augment, row_keys, row_keys, self.device)
        return Batch(inputs, upload(classes, self.device), domain, len(picks) / size)
