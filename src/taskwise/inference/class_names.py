"""A class's name as one more example of it."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from taskwise.inference.support import Support, features_of
from taskwise.models.trained import Trained

_LEAST_AGREEMENT = 0.7  # names that mean nothing score 0.5, and those of intents and topics over 0.9


@dataclass(frozen=True)
class ClassNames:
    """The names that the encoder can read.

    Attributes:
        features: Each name's features.
        codes: Each name's class.
    """

    features: Tensor
    codes: Tensor

    @classmethod
    def of(cls, trained: Trained, support: Support) -> Self | None:
        """Encode the names of the support's classes. The result is None unless two or more are words."""
        encoded = trained.format.class_names(support.likelihood.classes or [])
        if encoded is None or len(encoded.readable) < 2:
            return None
        codes = torch.from_numpy(encoded.readable)
        return cls(features_of(trained, encoded.rows)[codes], codes)

    def fit_examples(self, support: Support) -> bool:
        """Whether examples are mostly nearer to their own class's name than to another's.

        This needs no second example of a class, as leaving one out would.
        """
        is_own = support.codes[:, None] == self.codes
        features, is_own = support.features[is_own.any(1)], is_own[is_own.any(1)]
        similarities = (features - features.mean(0)) @ self.features.T
        beaten = (similarities < similarities[is_own][:, None]).sum(1) / (len(self.codes) - 1)
        return bool(beaten.mean() >= _LEAST_AGREEMENT)
