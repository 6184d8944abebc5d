"""What a learner is, and what it returns."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from taskwise.episodes import Examples
from taskwise.errors import TaskwiseError
from taskwise.learners.hyperparameters import Hyperparameter, Psi
from taskwise.learners.prediction import Prediction
from taskwise.networks.functional import affine

ABSENT = -1e9
"""The logit of a class that a task does not have. It is finite so that 0 x ABSENT is 0."""


@dataclass(frozen=True)
class Problem:
    """What a learner is told when it is built.

    Attributes:
        features: The width of the features that it will get.
        outputs: 1 in regression; the number of classes where all tasks share them; None where each task
            brings its own classes.
    """

    features: int
    outputs: int | None

    @property
    def classification(self) -> bool:
        """Whether the targets are classes."""
        return self.outputs != 1

    def require_classes(self, learner: str) -> None:
        """Refuse regression, on behalf of the learner of this name."""
        if not self.classification:
            raise TaskwiseError(
                f"The {learner} learner only classifies, and this target is a number. "
                "Use --learner ridge, or --problem classification if the numbers name classes."
            )


@dataclass(frozen=True)
class Predictor:
    """The fitted models of B tasks: tensors, and a forward pass with no solver in it.

    Attributes:
        forward: Maps those tensors and (B, Q, ...) features to (B, Q, outputs) numbers or logits.
        tensors: Everything that was fitted, each with a leading task dimension.
        converged: (B,) whether each task's solver met its tolerance, or None if it does not iterate.
        joint: Maps the same tensors and features to means with spreads, or is None if there are no spreads.
    """

    forward: Callable[[dict[str, Tensor], Tensor], Tensor]
    tensors: dict[str, Tensor]
    converged: Tensor | None = None
    joint: Callable[[dict[str, Tensor], Tensor], Prediction] | None = None

    @classmethod
    def of(
        cls, joint: Callable[[dict[str, Tensor], Tensor], Prediction], tensors: dict[str, Tensor]
    ) -> "Predictor":
        """The predictor whose one function of `tensors` and features gives both a mean and a spread."""
        return cls(lambda tensors, features: joint(tensors, features).mean, tensors, joint=joint)

    def __call__(self, features: Tensor) -> Tensor:
        """The (B, Q, outputs) means for (B, Q, ...) features."""
        return self.forward(self.tensors, features)

    def distribution(self, features: Tensor) -> Prediction:
        """The means for (B, Q, ...) features, with their spreads if this predictor has any."""
        return Prediction(self(features)) if self.joint is None else self.joint(self.tensors, features)

    @property
    def head(self) -> Tensor | None:
        """The (B, d, outputs) weights of a predictor that `linear` made, and None of any other."""
        return self.tensors["weight"] if self.forward is _linear_forward else None

    def __getitem__(self, tasks: Tensor | slice) -> "Predictor":
        return replace(self, tensors={name: t[tasks] for name, t in self.tensors.items()}, converged=None)


def _linear_forward(tensors: dict[str, Tensor], features: Tensor) -> Tensor:
    return affine(features, tensors["weight"], tensors.get("bias"))


def linear(weight: Tensor, bias: Tensor | None = None, converged: Tensor | None = None) -> Predictor:
    """The predictor `features @ weight + bias`, with weight (B, d, outputs) and bias (B, outputs)."""
    tensors = {"weight": weight} if bias is None else {"weight": weight, "bias": bias}
    return Predictor(_linear_forward, tensors, converged)


def masked(outputs: Tensor, classes: Tensor | None) -> Tensor:
    """(B, Q, K) outputs with the classes that a task lacks ruled out."""
    return outputs if classes is None else outputs.masked_fill(~classes[:, None], ABSENT)


def losses(outputs: Tensor, examples: Examples, smoothing: float = 0.0) -> Tensor:
    """(B, N) squared errors or cross-entropies. Smoothing puts ε / (K − 1) on each wrong class."""
    if examples.classes is None:
        return (outputs[..., 0] - examples.targets).square()
    log_p = masked(outputs, examples.classes).log_softmax(2)
    of_truth = log_p.gather(2, examples.targets[..., None])[..., 0]
    if not smoothing:
        return -of_truth
    others = log_p.where(examples.classes[:, None], 0).sum(2) - of_truth
    return -torch.lerp(of_truth, others / (examples.classes.sum(1, keepdim=True) - 1).clamp_min(1), smoothing)


class Learner(ABC):
    """A learning method. It is built as `Learner(problem, **options)` and keeps nothing about any task.

    Attributes:
        hyperparameters: What it takes in ψ. Declaring `norm` says that it honours that regularizer.
        largest_support: The most support examples that one task may have.
        shares_encoder: False for a learner that takes the network as its second argument and fits it.
        has_spread: Whether its predictors give a spread beside each mean.
    """

    hyperparameters: dict[str, Hyperparameter]
    largest_support: int = 100_000
    shares_encoder: bool = True
    has_spread: bool = False

    @property
    def has_exact_head(self) -> bool:
        """Whether a fit is a linear head in closed form, through which an outer loss can reach."""
        return isinstance(self, ClosedFormLearner) and not self.has_spread

    def footprint(self, examples: int, width: int) -> int:
        """About how many numbers it takes to fit one task, from which batches of tasks are sized.

        Args:
            examples: The number of support examples.
            width: How many numbers each of them has.
        """
        return examples * width

    @abstractmethod
    def fit(self, support: Examples, psi: Psi) -> Predictor:
        """Fit every task of the batch. Padding must have no effect, and a task may be all padding."""


class ClosedFormLearner(Learner):
    """A learner that gets all of its leave-one-out predictions for the price of one fit."""

    @abstractmethod
    def leave_one_out(self, support: Examples, psi: Psi) -> Tensor:
        """(B, N, outputs): each support example's prediction by the fit to the others."""
