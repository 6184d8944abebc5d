"""Episodic meta-training: Shu's Algorithm 1, under any of Chen's three strategies.

The strategy says what a fitted task is scored on: its queries (`sq`), each support example left out in turn
(`loo`), or the support itself (`traditional`).
"""

from collections.abc import Callable, Mapping
from typing import Any, final

import numpy as np
import torch
from torch import Tensor, nn

from taskwise.compute.devices import upload
from taskwise.compute.precision import in_precision
from taskwise.compute.randomness import derive, seeded
from taskwise.config import Config, build_part
from taskwise.data.pool import AnyPool, Pool
from taskwise.episodes import Episodes, Examples, Stream
from taskwise.errors import TaskwiseError
from taskwise.likelihoods.losses import losses, masked, spread_score
from taskwise.likelihoods.prediction import Prediction
from taskwise.models.metalearner import MetaLearner
from taskwise.regularizers import L2SP, Diverse
from taskwise.solvers.diversity import reward
from taskwise.training.loop import Job
from taskwise.training.nested import NestedLoss
from taskwise.training.optimiser import Optimiser
from taskwise.training.ranks import ALONE, Ranks
from taskwise.training.views import augmented
from taskwise.training.whole_set import WholeSet

_EXAMPLES_PER_DRAW = 20_000  # the episodes of several steps are drawn together, up to about this size


@final
class Episodic(Job):
    """The job whose step i minimises the mean loss on episodes i · batch to (i + 1) · batch − 1.

    Args:
        meta: One metalearner, or a stack of R that train side by side.
        source: The training episodes. For a stack it gives R blocks of them.
        validation: Returns the figures of a validation check.
        without: For each run, the number of a frozen task whose loss is left out, or -1. Comparing runs with
            and without a task measures stability.
    """

    def __init__(
        self,
        meta: MetaLearner,
        config: Config,
        pool: AnyPool,
        source: Stream,
        validation: Callable[[], Mapping[str, Any]] = dict,
        ranks: Ranks = ALONE,
        without: np.ndarray | None = None,
    ) -> None:
        self.model = self._meta = meta
        self.runs, self.ranks = meta.runs, ranks
        self._config, self._pool, self._source, self._validation = config, pool, source, validation
        self._left_out_task, self._device = without, meta.device
        self._drawn: tuple[int, Episodes] | None = None
        self._aids = nn.ModuleDict(_aids(meta, config, pool)).to(self._device)
        body = list(meta.encoder.parameters())
        head = [*meta.policy.parameters(), *self._aids.parameters()]
        self._optimiser = Optimiser(body, head, config.training, ranks, self.runs)
        self.parts = {"aids": self._aids, "optimiser": self._optimiser}

    def step(self, index: int) -> Tensor:
        training = self._config.training
        if not self._meta.training:
            self._meta.train()
        with seeded(self._config.seed, "dropout", index, self.ranks.rank, device=self._device):
            if "whole_set" in self._aids and self.position(index) < training.pretrain * training.steps:
                loss = _backward(self._aids["whole_set"](self._meta.encoder, index, self.ranks))
            else:
                loss = self._backward_on_episodes(index)
        if "l2sp" in self._aids:
            _backward(self._aids["l2sp"](self._meta.network_weights()) / self.ranks.count)
        self._optimiser.step(self.position(index))
        self.ranks.average(self._meta.encoder.buffers())
        return loss

    def validate(self) -> Mapping[str, Any]:
        self._meta.eval()
        return self._validation()

    def _backward_on_episodes(self, index: int) -> Tensor:
        """Accumulate the gradients of this rank's episodes of a step, and return its share of the loss."""
        training, runs = self._config.training, self.runs or 1
        episodes, own = self._episodes(index), self.ranks.share(np.arange(training.batch))
        total, heads = torch.zeros(runs, device=self._device), []
        for part in np.array_split(own, min(training.accumulate, len(own))) if len(own) else ():
            chunk = episodes if len(part) == training.batch else episodes[part[0] : part[-1] + 1]
            episode_losses, fitted = self._losses(self._encoded(chunk, index * training.batch + part))
            episode_losses = episode_losses.view(runs, -1)
            if self._left_out_task is not None:
                frozen = np.inf if self._source.tasks is None else np.reshape(self._source.tasks, (-1, 1))
                kept = (index * training.batch + part) % frozen != self._left_out_task[:, None]
                episode_losses = episode_losses * torch.from_numpy(kept).to(self._device)
            total += _backward(episode_losses.sum(1) / training.batch)
            heads += fitted
        if "diverse" in self._aids:
            every = [head.to(self._device) for share in self.ranks.gather(heads) for head in share]
            self._diverse.remember(torch.cat(every))
        return total

    def _episodes(self, index: int) -> Episodes:
        """Return a step's episodes. Many steps' are drawn at once, since a draw's cost is mostly fixed."""
        batch, runs, shape = self._config.training.batch, self.runs or 1, self._config.episodes
        steps = min(max(_EXAMPLES_PER_DRAW // (batch * runs * (shape.shots + shape.queries)), 1), 64)
        block, offset = divmod(index, steps)
        if self._drawn is None or self._drawn[0] != block:
            drawn = self._source(np.arange(steps * batch) + block * steps * batch)
            by_step = torch.arange(len(drawn)).view(runs, steps, batch).transpose(0, 1).flatten()
            self._drawn = block, drawn[by_step]
        return self._drawn[1][offset * runs * batch : (offset + 1) * runs * batch]

    def _encoded(self, episodes: Episodes, indices: np.ndarray) -> Episodes:
        """Load, augment and encode episodes, whose `indices` seed the augmentation."""
        training = self._config.training
        if self._config.strategy != "sq":
            episodes = episodes.without_queries()
        if isinstance(self._pool, Pool):
            pool, both = self._pool, episodes.joined()
            keys, valid = derive(self._config.seed, "augment", indices)[:, None], both.mask.numpy()
            by_image = derive(keys, np.arange(valid.shape[1]))[valid]
            by_class = derive(keys, "class", both.targets.numpy())[valid]
            episodes = episodes.map(
                lambda rows: augmented(pool, rows, training.augment, by_image, by_class, self._device)
            )
        elif self._device.type != "cpu":
            episodes = episodes.with_inputs(upload(episodes.joined().inputs, self._device))
        # The masks move to the device only after encoding, as finding the padding there would block.
        with in_precision(training.mixed_precision, episodes.support.inputs.shape[2:], self._device):
            if training.joint or self._config.strategy != "sq":
                return self._meta.encode(episodes).to(self._device)
            return episodes.map_apart(self._meta.encoder).to(self._device)

    def _losses(self, episodes: Episodes) -> tuple[Tensor, list[Tensor]]:
        """Return each episode's loss, and the fitted linear heads if the Diverse regularizer needs them."""
        strategy = self._config.strategy
        if strategy == "loo":
            outputs, scored = self._meta.predict(episodes, strategy)
            return self._mean_loss(Prediction(outputs), scored), []
        if "nested" in self._aids:
            return self._aids["nested"](self._meta, episodes), []
        scored = episodes.query if strategy == "sq" else episodes.support
        if "diverse" not in self._aids:
            return self._mean_loss(self._meta.fit(episodes.support).distribution(scored.inputs), scored), []
        # Diverse rewards heads that differ from earlier ones. An iterative learner adds the reward to its
        # inner objective. A closed-form learner has none, so the reward is taken off the outer loss.
        setting = self._diverse.setting(len(episodes))
        inner = "diverse" in self._meta.learner.hyperparameters
        predictor = self._meta.fit(episodes.support, {"diverse": setting} if inner else None)
        heads = predictor.tensors["weight"]
        episode_losses = self._mean_loss(predictor.distribution(scored.inputs), scored)
        return episode_losses if inner else episode_losses - reward(heads, setting), [heads.detach()]

    def _mean_loss(self, prediction: Prediction, scored: Examples) -> Tensor:
        """Return each episode's mean loss. If the learner gives spreads, the loss scores those too."""
        each = losses(masked(prediction.mean, scored.classes), scored, self._config.training.smoothing)
        return scored.mean(each if prediction.spread is None else spread_score(each, prediction.spread))

    @property
    def _diverse(self) -> Diverse:
        return self._aids["diverse"]  # type: ignore[return-value]


def _backward(loss: Tensor) -> Tensor:
    """Backpropagate the sum of `loss`, if it depends on any weight, and return `loss` detached."""
    if loss.requires_grad:
        loss.sum().backward()
    return loss.detach()


def _aids(meta: MetaLearner, config: Config, pool: AnyPool) -> dict[str, nn.Module]:
    """Build the *aids*, the modules that training needs but the trained model does not.

    They are the nested loss, the classifier that pretrains the encoder on all classes at once, L2-SP's copy
    of the initial weights, and Diverse's memory of heads.
    """
    aids: dict[str, nn.Module] = {}
    options = config.regularizers
    if config.training.nested:
        aids["nested"] = NestedLoss(meta, config)
    if config.training.pretrain:
        aids["whole_set"] = WholeSet(pool, meta, config)
    if "l2sp" in options:
        aids["l2sp"] = build_part("regularizers.l2sp", L2SP, options["l2sp"], meta.network_weights())
    if "diverse" in options:
        if not ("diverse" in meta.learner.hyperparameters or meta.learner.has_exact_head):
            raise TaskwiseError(
                f"The {config.learner.name} learner cannot honour diverse, which spreads linear heads. "
                "Use --learner ridge, prototype, or bilevel with its linear head."
            )
        diverse = build_part("regularizers.diverse", Diverse, options["diverse"], meta.problem.features)
        for name, buffer in diverse.named_buffers() if meta.runs else ():
            setattr(diverse, name, torch.stack([buffer] * (meta.runs or 1)))
        aids["diverse"] = diverse
    return aids
