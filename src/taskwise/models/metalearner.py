"""Encoder, policy and learner, joined."""

import math
from dataclasses import replace
from typing import Literal, final

import torch
from torch import Tensor, nn

from taskwise.episodes import Episodes, Examples
from taskwise.errors import TaskwiseError
from taskwise.learners import ClosedFormLearner, Learner, Prediction, Predictor, Problem
from taskwise.learners.base import masked
from taskwise.learners.hyperparameters import Psi
from taskwise.learners.maml import START
from taskwise.policies import Constant, Policy

Strategy = Literal["sq", "loo", "traditional"]

_FOLD_NUMBERS = 20_000_000  # how many input numbers the folds of one evaluation chunk may hold


@final
class MetaLearner(nn.Module):
    """support → encoder → features → policy → ψ → learner → predictor → queries.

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
    """

    def __init__(
        self, encoder: nn.Module, learner: Learner, problem: Problem, policy: Policy | None = None
    ) -> None:
        super().__init__()
        self.encoder, self.learner, self.problem = encoder, learner, problem
        self.policy = Constant(learner.hyperparameters, problem) if policy is None else policy

    def forward(self, episodes: Episodes) -> Tensor:
        """(B, Q, outputs) predictions or logits for the queries."""
        return self.predict(self.encode(episodes))[0]

    def encode(self, episodes: Episodes) -> Episodes:
        """The episodes with features in place of inputs."""
        if self.runs:  # a stack tells its runs apart by position, so it needs the padding
            return episodes.with_inputs(self.encoder(episodes.joined().inputs))
        return episodes.map(self.encoder)

    def with_encoder(self, encoder: nn.Module) -> "MetaLearner":
        """A view that shares this one's learner and policy, for inputs that are partly encoded already."""
        return MetaLearner(encoder, self.learner, self.problem, self.policy)

    def fit(self, support: Examples, extra: Psi | None = None) -> Predictor:
        """Shu's LM(D; h(D)). `extra` overrides part of ψ."""
        if support.mask.shape[1] > self.learner.largest_support:
            raise TaskwiseError(
                f"This learner takes at most {self.learner.largest_support:,} support examples for a task, "
                f"and got {support.mask.shape[1]:,}. Use fewer, or another learner."
            )
        return self.learner.fit(support, self.policy(support) | (extra or {}))

    def predict(self, episodes: Episodes, strategy: Strategy = "sq") -> tuple[Tensor, Examples]:
        """The predictions that a training strategy is scored on, and the examples that they are for.

        `sq` predicts the queries, `traditional` the support itself (Chen's equation 1), and `loo` each
        support example from the others (Chen's section 5).
        """
        if strategy == "loo":
            asked = replace(episodes.support, mask=self.predictable(episodes.support))
            return self.leave_one_out(episodes.support, asked.mask), asked
        asked = episodes.query if strategy == "sq" else episodes.support
        return masked(self.fit(episodes.support)(asked.inputs), asked.classes), asked

    def distribution(self, episodes: Episodes) -> Prediction:
        """The queries' predictions, with their spreads if the learner has any."""
        prediction = self.fit(episodes.support).distribution(episodes.query.inputs)
        return replace(prediction, mean=masked(prediction.mean, episodes.query.classes))

    def predictable(self, support: Examples) -> Tensor:
        """(B, N): the examples that can be left out. A new class's only example cannot."""
        if self.problem.outputs is not None:
            return support.mask
        sizes = (support.dense_targets() * support.mask[..., None]).sum(1)
        return support.mask & (sizes.gather(1, support.targets) > 1)

    def leave_one_out(self, support: Examples, asked: Tensor) -> Tensor:
        """(B, N, outputs): the examples in `asked` (B, N), each predicted from its task's other examples."""
        if self.has_closed_form:
            assert isinstance(self.learner, ClosedFormLearner)
            return masked(self.learner.leave_one_out(support, self.policy(support)), support.classes)
        folds = (torch.ones_like(asked) if self.runs else asked).nonzero()  # a stack's blocks must be equal
        outputs = support.inputs.new_zeros(*asked.shape, support.outputs)
        # Training keeps every fold's graph anyway, and a stack needs its runs' folds in one batch.
        whole = torch.is_grad_enabled() or self.runs
        size = len(folds) if whole else _FOLD_NUMBERS // self.footprint(support)
        for chunk in folds.split(max(size, 1)) if len(folds) else ():
            task, row = chunk.T
            fold = support[task]
            kept = fold.mask & (torch.arange(asked.shape[1], device=row.device) != row[:, None])
            predictor = self.fit(replace(fold, mask=kept, keys=fold.keys + row.cpu()))
            outputs = outputs.index_put((task, row), predictor(support.inputs[task, row][:, None])[:, 0])
        return masked(outputs, support.classes)

    def footprint(self, support: Examples) -> int:
        """About how many numbers it takes to fit one task of this batch."""
        return self.learner.footprint(support.mask.shape[1], math.prod(support.inputs.shape[2:]))

    @property
    def has_closed_form(self) -> bool:
        """Whether leave-one-out costs one fit. It does not if a held-out label could reach ψ."""
        return isinstance(self.learner, ClosedFormLearner) and not self.policy.reads_support

    @property
    def runs(self) -> int | None:
        """R, if this is a stack of that many independent runs."""
        return getattr(self.encoder, "runs", None)

    @property
    def device(self) -> torch.device:
        """Where the weights are."""
        return next(iter(self.state_dict().values()), torch.empty(0)).device

    def network_weights(self) -> dict[str, Tensor]:
        """The trained weights of whichever network is meta-learned: the encoder, or MAML's body."""
        body = (START + "body.").replace(".", "/")
        named = self.named_parameters()
        return {n: p for n, p in named if p.requires_grad and (n.startswith("encoder.") or body in n)}
