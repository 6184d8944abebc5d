"""The stages of `fit_domains` for one set of held-out domains: prepare, train, score and calibrate."""

import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from taskwise.compute.console import note
from taskwise.config import Config, Part, Settings
from taskwise.data.formats import format_of
from taskwise.data.pool import Pool
from taskwise.data.preprocessing import Preprocessing
from taskwise.data.splits import Split
from taskwise.defaults.candidates import domain_config
from taskwise.domains.config import DomainConfig
from taskwise.domains.reading import Domains
from taskwise.domains.record import DomainFindings, DomainRecord, SharedHead
from taskwise.domains.scoring import Scored, TargetScorer
from taskwise.domains.training import Setup, train_method
from taskwise.encoders import Embedding
from taskwise.episodes import Examples
from taskwise.evaluation import Evaluation
from taskwise.evaluation.tally import OURS
from taskwise.learners import Prediction
from taskwise.likelihoods import NewClasses
from taskwise.models.assembly import assemble
from taskwise.models.trained import Trained
from taskwise.scenarios import Classes
from taskwise.training import Ranks
from taskwise.training.timing import Allowance, Budget
from taskwise.training.workspace import Workspace
from taskwise.uncertainty.calibration import Calibration, Errors
from taskwise.uncertainty.novelty import held_out_strangeness


@dataclass(frozen=True)
class DomainTrainer:
    """Trains and scores one model for each set of held-out domains (the targets) that it is given.

    Attributes:
        domains: The examples of all domains.
        given: The settings that the user gave.
        device: Where to train.
        minutes: The time allowed for each training, or None to go by a number of steps.
    """

    domains: Domains
    given: Settings
    device: torch.device
    minutes: float | None = None

    def train(self, targets: list[str], space: Workspace) -> DomainRecord:
        """Train on every domain but the targets, and then score on those."""
        budget = Budget.from_now(self.minutes) if self.minutes else None
        sources = [name for name in self.domains.names if name not in targets]
        source_rows = np.sort(np.concatenate([self.domains.rows(name) for name in sources]))
        config = domain_config(self.domains.data[source_rows], self.given)
        trained, domains, setup = self.prepared(config, sources, space.ranks)
        if steps := space.fixed_steps():
            config, budget = config.with_steps(steps), None
            setup = replace(setup, phase=replace(setup.phase, config=config))
        length = f"{self.minutes:g} minutes" if budget else f"{config.training.steps:,} steps"
        note(
            f"Training {config.encoder.name} with {config.method.name} for {length}, "
            f"without {', '.join(targets)}."
        )
        scorer = TargetScorer(domains, sources, setup, copy.deepcopy(setup.phase.classifier.extractor))
        allowance = Allowance(budget, 1, scorer.cost(targets)) if budget else None
        outcome = train_method(setup.phase, space, allowance)
        config = config.with_steps(outcome.step) if budget else config

        scores = {name: scorer.score(name) for name in targets}
        head, head_tensors = _shared_head(scorer) if len(setup.classes) == 1 else (None, {})
        findings = DomainFindings(
            config=config,
            steps=outcome.step,
            validation_accuracy=1 - outcome.lowest[0],
            targets={name: _summary(name, scored, domains) for name, scored in scores.items()},
            head=head,
            **scorer.theory(targets),
        )
        right = torch.from_numpy(np.concatenate([scored.right[OURS] for scored in scores.values()]))
        trained = replace(trained, split=Split(sources, [], targets))
        return DomainRecord(trained, outcome, findings, right, head_tensors)

    def prepared(
        self, config: DomainConfig, sources: list[str], ranks: Ranks
    ) -> tuple[Trained, Domains, Setup]:
        """Return the metalearner, the examples that could be read, and the classifier's training setup.

        The metalearner and the classifier share one encoder, so training the classifier trains both.
        """
        data = self.domains.data
        preprocessing = Preprocessing(inputs=format_of(data).fit(data, config.data), targets=NewClasses())
        encoded = preprocessing.encode(data)
        adapting = Config(
            seed=config.seed,
            data=config.data,
            encoder=config.encoder,
            learner=Part(name="prototype"),
            regularizers=config.regularizers,
        )
        meta = assemble(adapting, preprocessing.inputs.shape, None).to(self.device)
        assert isinstance(meta.encoder, Embedding)
        domains = self.domains[encoded.usable]
        pool = Pool(encoded, preprocessing.inputs, {"": encoded.usable})
        setup = Setup.of(domains, sources, pool, meta.encoder, config, ranks)
        return Trained(adapting, preprocessing, Classes(), meta), domains, setup


def _summary(target: str, scored: Scored, domains: Domains) -> dict[str, Any]:
    """Return a target's evaluation as JSON values, with its few-shot scores."""
    labels = domains.data.labels[scored.rows].astype(str)
    setting = f"{len(labels):,} examples of the unseen domain {target}"
    few_shot = {str(shots): score for shots, score in scored.few_shot.items()}
    return Evaluation.of_examples(scored.right, labels, setting).to_dict() | {"few_shot": few_shot}


def _shared_head(scorer: TargetScorer) -> tuple[SharedHead, dict[str, Tensor]]:
    """Return the shared head's classes and calibration, and its tensors as those of an adapted model.

    It is calibrated on the sources' validation splits, so that nothing of a target reaches the model.
    """
    domains, classes = scorer.domains, scorer.setup.classes[0]
    rows = np.concatenate([domains.rows(name, "val") for name in scorer.sources])
    rows = rows if len(rows) else domains.rows(scorer.sources[0])
    features = scorer.features(rows)
    truths = torch.from_numpy(pd.Index(classes).get_indexer(domains.data.labels[rows]))
    examples = Examples.of(features[None], truths[None], ways=len(classes))
    errors = Errors.of(Prediction(scorer.logits(features)), truths, held_out_strangeness(examples)[0])
    layer = scorer.setup.phase.classifier.head(0)
    tensors = {
        "shots": torch.ones(1),
        "centres": examples.class_centres(),
        "fit.weight": layer.get_parameter("weight").detach().T[None],
        "fit.bias": layer.get_parameter("bias").detach()[None],
    }
    calibration = Calibration.of([{(1, len(classes)): errors}])
    return SharedHead(classes=classes.tolist(), calibration=calibration), tensors
