"""Using the name of a class of texts as one more example of that class."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from taskwise.inference.support import Support, features_of
from taskwise.models.trained import Trained

_MIN_AGREEMENT = 0.7  # meaningless names score 0.5, and the names of intents and topics over 0.9


@dataclass(frozen=True)
class ClassNames:
    """The encoded names of those classes whose names are words that the encoder can read.

    Attributes:
        features: Each name's features.
        codes: The index of each name's class.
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

    def match_examples(self, support: Support) -> bool:
        """Return whether the examples are mostly more similar to their own class's name than to others.

        An example's agreement is the share of the other names that are less similar to it than its own.
        Unlike cross-validation, this test works with one example of each class.
        """
        is_own = support.codes[:, None] == self.codes
        features, is_own = support.features[is_own.any(1)], is_own[is_own.any(1)]
        similarities = (features - features.mean(0)) @ self.features.T
        agreement = (similarities < similarities[is_own][:, None]).sum(1) / (len(self.codes) - 1)
        return bool(agreement.mean() >= _MIN_AGREEMENT)
