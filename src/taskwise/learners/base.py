"""What a learner is, and what it returns."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace

from torch import Tensor

from taskwise.episodes import Examples
from taskwise.errors import TaskwiseError
from taskwise.learners.hyperparameters import Hyperparameter, Psi
from taskwise.likelihoods.prediction import Prediction
from taskwise.networks.functional import affine


@dataclass(frozen=True)
class Problem:
    """What a learner is told when it is built.

    Attributes:
        features: The width of the features that it will get.
        outputs: 1 in regression; the number of classes where all tasks share them; None where each task
            brings its own classes.
        descriptors: Above 1, the features are a flattened (channels, positions) map with so many positions.
    """

    features: int
    outputs: int | None
    descriptors: int = 1

    @property
    def classification(self) -> bool:
        """Whether the targets are classes."""
        return self.outputs != 1

    @property
    def shared_outputs(self) -> int:
        """How many outputs mean the same in every task, and so can have a prior. New classes have none."""
        return self.outputs or 0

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
        timed: As `joint`, with the queries' (B, Q) times as well. It is None unless times are read.
    """

    forward: Callable[[dict[str, Tensor], Tensor], Tensor]
    tensors: dict[str, Tensor]
    converged: Tensor | None = None
    joint: Callable[[dict[str, Tensor], Tensor], Prediction] | None = None
    timed: Callable[[dict[str, Tensor], Tensor, Tensor | None], Prediction] | None = None

    @classmethod
    def of(
        cls, joint: Callable[[dict[str, Tensor], Tensor], Prediction], tensors: dict[str, Tensor]
    ) -> "Predictor":
        """Make a predictor from one function of `tensors` and features that gives means and spreads."""
        return cls(lambda tensors, features: joint(tensors, features).mean, tensors, joint=joint)

    @classmethod
    def over_time(
        cls,
        timed: Callable[[dict[str, Tensor], Tensor, Tensor | None], Prediction],
        tensors: dict[str, Tensor],
    ) -> "Predictor":
        """As `of`, from a function that takes the queries' times too, or None where there is no order."""
        return cls(lambda tensors, features: timed(tensors, features, None).mean, tensors, timed=timed)

    def __call__(self, features: Tensor, times: Tensor | None = None) -> Tensor:
        """Return the (B, Q, outputs) means for (B, Q, ...) features at (B, Q) times."""
        return self.distribution(features, times).mean if self.timed else self.forward(self.tensors, features)

    def distribution(self, features: Tensor, times: Tensor | None = None) -> Prediction:
        """Return the means for (B, Q, ...) features at (B, Q) times, with spreads if there are any."""
        if self.timed is not None:
            return self.timed(self.tensors, features, times)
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
    """Make the predictor `features @ weight + bias`, with weight (B, d, outputs) and bias (B, outputs)."""
    tensors = {"weight": weight} if bias is None else {"weight": weight, "bias": bias}
    return Predictor(_linear_forward, tensors, converged)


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
        """Estimate how many numbers are held in memory to fit one task. Batches of tasks are sized by it.

        Args:
            examples: The number of support examples.
            width: How many numbers each of them has.
        """
        return examples * width

    @abstractmethod
    def fit(self, support: Examples, psi: Psi) -> Predictor:
        """Fit every task of the batch. Padding must have no effect, and a task may be all padding."""

    def prior(self, empty: Examples, psi: Psi, features: Tensor) -> Tensor:
        """Return the (B, Q, outputs) means for (B, Q, ...) features, in tasks that are all padding."""
        return self.fit(empty, psi)(features)


class ClosedFormLearner(Learner):
    """A learner that gets all of its leave-one-out predictions for the price of one fit."""

    @abstractmethod
    def leave_one_out(self, support: Examples, psi: Psi) -> Tensor:
        """Predict each support example from its task's other examples, giving (B, N, outputs)."""

    def left_out(self, support: Examples, psi: Psi) -> Prediction:
        """As `leave_one_out`, with spreads if the learner has any."""
        return Prediction(self.leave_one_out(support, psi))
