"""Scoring a trained classifier on its target domains. This happens only after model selection."""

import itertools
import warnings
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import Tensor, nn

from taskwise.domains.reading import Domains
from taskwise.domains.training import Setup
from taskwise.domains.transfer import classify, few_of_each
from taskwise.errors import TaskwiseError, listing, warn
from taskwise.evaluation import estimate
from taskwise.solvers.plain_logistic import PlainLogistic
from taskwise.theory import measures, shu

_SAMPLE = 400  # the most examples of a domain that the linear probe and the discrepancy use


@dataclass(frozen=True)
class Scored:
    """The results on one target domain.

    Attributes:
        rows: The examples that were scored.
        right: For taskwise and for each baseline, whether each of those was classified correctly.
        few_shot: If the target's classes are new, the accuracy's `mean` and `ci95` at each number of shots.
    """

    rows: np.ndarray
    right: dict[str, np.ndarray]
    few_shot: dict[int, dict[str, float]]


@dataclass(frozen=True)
class TargetScorer:
    """Scores a trained classifier and its baselines on target domains, and measures the transfer bound.

    Attributes:
        domains: The examples of all domains, sources and targets alike.
        sources: The names of the source domains.
        setup: The classifier and its inputs.
        initial: A copy of the extractor from before training, for the untrained baseline and the bound.
    """

    domains: Domains
    sources: list[str]
    setup: Setup
    initial: nn.Module

    def features(self, rows: np.ndarray, extractor: nn.Module | None = None) -> Tensor:
        """Return these examples' features under `extractor`, which by default is the trained one."""
        phase = self.setup.phase
        extractor = phase.classifier.extractor if extractor is None else extractor
        return phase.sources.features(self.setup.pool_rows[rows], extractor)

    @torch.no_grad()
    def logits(self, features: Tensor) -> Tensor:
        """Return the shared head's logits for these features, on the CPU."""
        return self.setup.phase.classifier.head(0)(features.to(self.setup.phase.sources.device)).cpu()

    def head_covers(self, target: str) -> bool:
        """Return whether a shared head's classes cover at least half of the target's examples."""
        labels, classes = self.domains.data.labels[self.domains.rows(target)], self.setup.classes
        return len(classes) == 1 and np.isin(labels, classes[0]).mean() >= 0.5

    def cost(self, targets: list[str]) -> float:
        """Estimate the time that scoring these targets takes, as a multiple of one validation check.

        The estimate compares the numbers of examples that the two encode.
        """
        phase = self.setup.phase
        passes = 2 if phase.config.protocol.probe else 1
        samples = sum(len(self._sample(name)) for name in [*self.sources * passes, *targets])
        scored = sum(len(self.domains.rows(name)) for name in targets)
        return 1 + (samples + passes * scored) / max(sum(len(part.rows) for part in phase.sources.val), 1)

    def score(self, target: str) -> Scored:
        """Score a target with the shared head or, if its classes are new, with one fitted to its features."""
        return self._score_with_head(target) if self.head_covers(target) else self._score_by_refit(target)

    def _score_with_head(self, target: str) -> Scored:
        """Score the target's test examples. The baselines are fitted to a sample of the source domains."""
        labels, classes = self.domains.data.labels, self.setup.classes[0]
        rows = self.domains.rows(target, "test")
        if len(unknown := np.setdiff1d(labels[rows], classes)):
            warn(f"No source has {listing(unknown)}, so those examples of {target} count as wrong.")
        seen = np.concatenate([self._sample(name, "train") for name in self.sources])
        answers = {"majority class": np.full(len(rows), pd.Series(labels[seen]).mode()[0])}
        if self.setup.phase.config.protocol.probe:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", UserWarning)  # the solver may stop just short of converging
                probe = make_pipeline(StandardScaler(), PlainLogistic(100.0))
                probe.fit(self.features(seen, self.initial).numpy(), labels[seen])
            answers["untrained probe"] = probe.predict(self.features(rows, self.initial).numpy())
        answers["taskwise"] = classes[self.logits(self.features(rows)).argmax(1).numpy()]
        return Scored(rows, {name: answer == labels[rows] for name, answer in answers.items()}, {})

    def _score_by_refit(self, target: str) -> Scored:
        """Fit a classifier to the features of the target's training split, and score its validation split."""
        protocol, labels = self.setup.phase.config.protocol, self.domains.data.labels
        train, rows = (self.domains.rows(target, part) for part in ("train", "val"))
        if len(np.unique(labels[train])) < 2 or not len(rows):
            raise TaskwiseError(
                f"The classes of {target} are new, so it needs two, with two examples of each."
            )
        right, few_shot = {"majority class": labels[rows] == pd.Series(labels[train]).mode()[0]}, {}
        extractors = {"untrained probe": self.initial} if protocol.probe else {}
        for name, extractor in {**extractors, "taskwise": None}.items():
            support, queries = (self.features(part, extractor).numpy() for part in (train, rows))
            right[name] = classify(protocol.classifier, support, labels[train], queries) == labels[rows]
        for shots in protocol.shots:
            draws = (few_of_each(labels[train], shots, draw) for draw in range(protocol.draws))
            answers = (classify(protocol.classifier, support[i], labels[train][i], queries) for i in draws)
            score = estimate(np.array([(answer == labels[rows]).mean() for answer in answers]))
            few_shot[shots] = {"mean": score.mean, "ci95": score.ci95}
        return Scored(rows, right, few_shot)

    def theory(self, targets: list[str]) -> dict[str, Any]:
        """Return each pair of domains' discrepancy on the learned features, and Shu's bound (section 7.1).

        If the domains do not share their classes, every example is given the same one of two labels. The
        discrepancy then measures how well a linear head can tell two domains apart.
        """
        classifier, labels = self.setup.phase.classifier, self.domains.data.labels
        shared, samples = all(map(self.head_covers, targets)), {}
        for name in [*self.sources, *targets]:
            rows = self._sample(name)
            positions = (
                pd.Index(self.setup.classes[0]).get_indexer(labels[rows]) if shared else np.ones_like(rows)
            )
            samples[name] = self.features(rows[positions >= 0]), torch.from_numpy(positions[positions >= 0])
        heads = [head.get_parameter("weight").detach().cpu() for head in classifier.heads]
        norm = max(float(head.norm()) for head in heads)
        pairs = {
            pair: measures.discrepancy(samples[pair[0]], samples[pair[1]], norm)
            for pair in itertools.combinations(samples, 2)
        }
        among = [d for (first, second), d in pairs.items() if first in self.sources and second not in targets]
        across = [d for (first, second), d in pairs.items() if first in self.sources and second in targets]
        size = int(np.mean([len(part.rows) for part in self.setup.phase.sources.train]))
        pool = self.setup.phase.sources.views[0]
        inputs = pool.load(torch.from_numpy(pool.used[:100]), torch.device("cpu"))
        parts = shu.Ingredients(
            tasks=len(self.sources),
            shots=size,
            queries=size,
            ways=max(map(len, heads)),
            radius=float(inputs.flatten(1).norm(dim=1).max()),
            features=classifier.features,
            feature_norm=max(float(features.norm(dim=1).max()) for features, _ in samples.values()),
            head_norm=norm,
            diversity=shu.diversity(torch.cat(heads)[..., None].numpy()),
            **measures.layer_sizes(classifier.extractor, self.initial),
        )
        bound = shu.classification_transfer(parts, shu.Loss(1.0, 1.0), fmean(among or [0]), fmean(across))
        return {
            "discrepancy": [[*pair, d] for pair, d in pairs.items()],
            "bound": float(bound) if np.isfinite(bound) else None,
        }

    def _sample(self, domain: str, part: str | None = None) -> np.ndarray:
        """Return up to `_SAMPLE` evenly spaced examples of a domain, or of one of its splits."""
        rows = self.domains.rows(domain, part)
        return rows[np.unique(np.linspace(0, len(rows) - 1, _SAMPLE).astype(int))]
