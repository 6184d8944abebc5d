"""Encoder, policy and learner, joined."""

from functools import partial
from typing import final

import torch
from torch import Tensor, nn

from taskwise.episodes import Examples
from taskwise.errors import TaskwiseError
from taskwise.learners import ClosedFormLearner, Learner, Predictor, Problem
from taskwise.learners.hyperparameters import Psi
from taskwise.learners.maml import START
from taskwise.likelihoods.losses import masked
from taskwise.models.method import Method
from taskwise.models.task_scale import TaskScale
from taskwise.policies import Constant, Policy

_MOST_REFITTED = 32  # in a larger support, one example has next to no say in its task's units


@final
class MetaLearner(Method):
    """support → encoder → features → policy → ψ → learner → predictor → queries.

    >>> import torch
    >>> from taskwise import Episodes
    >>> from taskwise.learners import Ridge
    >>> problem = Problem(features=8, outputs=1)
    >>> meta = MetaLearner(nn.Linear(1, 8), Ridge(problem), problem)
    >>> support = Examples.of(torch.randn(4, 5, 1), torch.randn(4, 5))
    >>> query = Examples.of(torch.randn(4, 3, 1), torch.randn(4, 3))
    >>> meta(Episodes(support, query)).shape
    torch.Size([4, 3, 1])

    Only `forward` and `encode` take raw inputs; the other methods take features.

    Args:
        encoder: Maps a batch of inputs to a batch of features, for every task alike.
        learner: Fits each task's features.
        problem: The width of the features, and what is predicted.
        policy: Sets the learner's hyperparameters for each task. By default, all tasks get the same.

    Attributes:
        scale: Finds the units in which each task is fitted, or is None if all are fitted as they come.
            `fit` adds it after training.
    """

    scale: TaskScale | None

    def __init__(
        self, encoder: nn.Module, learner: Learner, problem: Problem, policy: Policy | None = None
    ) -> None:
        super().__init__()
        self.encoder, self.learner, self.problem = encoder, learner, problem
        self.policy = Constant(learner.hyperparameters, problem) if policy is None else policy
        self.scale = None

    def with_encoder(self, encoder: nn.Module) -> "MetaLearner":
        """Return a view that shares this one's learner and policy, for inputs that are partly encoded."""
        return MetaLearner(encoder, self.learner, self.problem, self.policy)

    def fit(self, support: Examples, extra: Psi | None = None) -> Predictor:
        """Fit each task with the hyperparameters ψ that the policy gives it, which is Shu's LM(D; h(D)).

        `extra` overrides part of ψ.
        """
        if support.mask.shape[1] > self.learner.largest_support:
            raise TaskwiseError(
                f"This learner takes at most {self.learner.largest_support:,} support examples for a task, "
                f"and got {support.mask.shape[1]:,}. Use fewer, or another learner."
            )
        fit = partial(self._fit_unscaled, extra=extra)
        return fit(support) if self.scale is None else self.scale.fit(fit, self.prior, support)

    def prior(self, features: Tensor) -> Tensor:
        """Return the (n,) means for (n, ...) features in a task without support, on the learner's scale."""
        nothing = features.new_zeros(1, 1)
        empty = Examples.of(torch.zeros_like(features[None, :1]), nothing, nothing > 0)
        return self.learner.prior(empty, self.psi(empty), features[None]).view(len(features))

    def _fit_unscaled(self, support: Examples, extra: Psi | None = None) -> Predictor:
        """As `fit`, on targets that are already on the learner's scale."""
        return self.learner.fit(support, self.psi(support) | (extra or {}))

    def leave_one_out(self, support: Examples, asked: Tensor) -> Tensor:
        """Predict each example in `asked` (B, N) from its task's other examples, giving (B, N, outputs)."""
        if not self.has_closed_form:
            return super().leave_one_out(support, asked)
        assert isinstance(self.learner, ClosedFormLearner)
        if self.scale is None:
            return masked(self.learner.leave_one_out(support, self.psi(support)), support.classes)
        converted, units = self.scale.converted(self.prior, support)
        outputs = self.scale.left_out(self.learner.left_out(converted, self.psi(converted)), support, units)
        leaks = (units["own_share"] > 0) & (support.mask.sum(1) <= _MOST_REFITTED)
        refitted = asked & leaks[:, None]
        return super().leave_one_out(support, refitted).where(refitted[..., None], outputs)

    def psi(self, support: Examples) -> Psi:
        """Return the policy's hyperparameters, in which the examples' own weights multiply the policy's."""
        psi = self.policy(support)
        if support.weights is None:
            return psi
        if "weights" not in psi:
            raise TaskwiseError("This learner cannot weigh its examples. Choose another, or drop --weight.")
        return psi | {"weights": psi["weights"] * support.weights.where(support.mask, 1)}

    def hyperparameters(self, support: Examples) -> Psi:
        support = support if self.scale is None else self.scale.converted(self.prior, support)[0]
        psi, declared = self.policy(support), self.learner.hyperparameters
        shown = [name for name, each in declared.items() if each.reach and not each.per_example]
        return {name: psi[name] for name in (*shown, "weights") if name in psi}

    def memory(self, examples: int, width: int) -> int:
        return self.learner.footprint(examples, width)

    @property
    def has_closed_form(self) -> bool:
        """Whether leave-one-out costs one fit. It does not if a held-out label could reach ψ."""
        return isinstance(self.learner, ClosedFormLearner) and not self.policy.reads_support

    @property
    def has_spread(self) -> bool:
        return self.learner.has_spread

    @property
    def shares_encoder(self) -> bool:
        return self.learner.shares_encoder

    @property
    def largest_support(self) -> int:
        return self.learner.largest_support

    @property
    def chooses_by_task(self) -> bool:
        return self.policy.reads_support

    def network_weights(self) -> dict[str, Tensor]:
        """Return the trained weights of whichever network is meta-learned: the encoder, or MAML's body."""
        body = (START + "body.").replace(".", "/")
        named = self.named_parameters()
        return {n: p for n, p in named if p.requires_grad and (n.startswith("encoder.") or body in n)}
