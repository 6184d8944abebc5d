"""A method: what a candidate is once it has been fitted, and all that scoring and adapting ask of it."""

import math
from abc import ABC, abstractmethod
from dataclasses import replace
from itertools import chain
from typing import Literal

import torch
from torch import Tensor, nn

from taskwise.episodes import Episodes, Examples
from taskwise.learners import Learner, Prediction, Predictor, Problem
from taskwise.learners.hyperparameters import Psi
from taskwise.likelihoods.losses import masked

Strategy = Literal["sq", "loo", "traditional"]

BATCH_NUMBERS = 2_000_000
"""About how many numbers one batch of tasks may hold, as `Method.memory` counts them."""


class Method(nn.Module, ABC):
    """Adapts to each task's support, and predicts that task's queries.

    `MetaLearner` is the usual method, and `Blend` combines several. A method need not be a function of one
    row's features: `fit` is given the whole support with its times, so it can read a series' history.
    Only `forward` and `encode` take raw inputs. The other methods take the encoder's features.

    Attributes:
        encoder: Maps a batch of inputs to a batch of features, for every task alike.
        problem: The width of the features, and what is predicted.
    """

    encoder: nn.Module
    problem: Problem

    @abstractmethod
    def fit(self, support: Examples) -> Predictor:
        """Adapt to every task of the batch. Padding must have no effect, and a task may be all padding."""

    @property
    def has_spread(self) -> bool:
        """Whether its predictors give a spread beside each mean."""
        return False

    @property
    def has_shape(self) -> bool:
        """Whether its predictors give quantiles too."""
        return False

    @property
    def has_closed_form(self) -> bool:
        """Whether leave-one-out costs one fit."""
        return False

    @property
    def shares_encoder(self) -> bool:
        """False if a whole network is fitted to each task, so that the features are the inputs themselves."""
        return True

    @property
    def largest_support(self) -> int:
        """The most support examples that one task may have."""
        return Learner.largest_support

    @property
    def chooses_by_task(self) -> bool:
        """Whether its hyperparameters depend on the task."""
        return False

    def hyperparameters(self, support: Examples) -> Psi:
        """Return what a policy may set and a report may show: each task's values, and examples' `weights`."""
        return {}

    def memory(self, examples: int, width: int) -> int:
        """Estimate how many numbers it takes to fit a task of so many examples, each of so many numbers."""
        return examples * width

    def forward(self, episodes: Episodes) -> Tensor:
        """Return (B, Q, outputs) predictions or logits for the queries."""
        return self.predict(self.encode(episodes))[0]

    def encode(self, episodes: Episodes) -> Episodes:
        """Return the episodes with features in place of inputs."""
        if self.runs:  # a stack tells its runs apart by position, so it needs the padding
            return episodes.with_inputs(self.encoder(episodes.joined().inputs))
        return episodes.map(self.encoder)

    def predict(self, episodes: Episodes, strategy: Strategy = "sq") -> tuple[Tensor, Examples]:
        """Return the predictions that a training strategy is scored on, and the examples that they are for.

        `sq` predicts the queries, `traditional` the support itself (Chen's equation 1), and `loo` each
        support example from the others (Chen's section 5).
        """
        if strategy == "loo":
            asked = replace(episodes.support, mask=self.predictable(episodes.support))
            return self.leave_one_out(episodes.support, asked.mask), asked
        asked = episodes.query if strategy == "sq" else episodes.support
        return masked(self.fit(episodes.support)(asked.inputs, asked.times), asked.classes), asked

    def distribution(self, episodes: Episodes) -> Prediction:
        """Return the queries' predictions, with their spreads if there are any."""
        query = episodes.query
        prediction = self.fit(episodes.support).distribution(query.inputs, query.times)
        return replace(prediction, mean=masked(prediction.mean, query.classes))

    def predictable(self, support: Examples) -> Tensor:
        """Return the (B, N) examples that can be left out. A new class's only example cannot."""
        if self.problem.shared_outputs:
            return support.mask
        sizes = (support.dense_targets() * support.mask[..., None]).sum(1)
        return support.mask & (sizes.gather(1, support.targets) > 1)

    def leave_one_out(self, support: Examples, asked: Tensor) -> Tensor:
        """Predict each example in `asked` (B, N) from its task's other examples, giving (B, N, outputs)."""
        folds = (torch.ones_like(asked) if self.runs else asked).nonzero()  # a stack's blocks must be equal
        outputs = support.inputs.new_zeros(*asked.shape, support.outputs)
        # Training keeps every fold's graph anyway, and a stack needs its runs' folds in one batch.
        whole = torch.is_grad_enabled() or self.runs
        size = len(folds) if whole else 10 * BATCH_NUMBERS // self.footprint(support)
        for chunk in folds.split(max(size, 1)) if len(folds) else ():
            task, row = chunk.T
            fold = support[task]
            kept = fold.mask & (torch.arange(asked.shape[1], device=row.device) != row[:, None])
            predictor = self.fit(replace(fold, mask=kept, keys=fold.keys + row.cpu()))
            times = None if support.times is None else support.times[task, row][:, None]
            left_out = predictor(support.inputs[task, row][:, None], times)[:, 0]
            outputs = outputs.index_put((task, row), left_out)
        return masked(outputs, support.classes)

    def footprint(self, support: Examples) -> int:
        """Estimate how many numbers it takes to fit one task of this batch."""
        return self.memory(support.mask.shape[1], math.prod(support.inputs.shape[2:]))

    @property
    def runs(self) -> int | None:
        """R, if this is a stack of that many independent runs."""
        return getattr(self.encoder, "runs", None)

    @property
    def device(self) -> torch.device:
        """Where the weights are."""
        return next(chain(self.parameters(), self.buffers()), torch.empty(0)).device
