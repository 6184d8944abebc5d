"""`fit_domains`: train for a domain that is never seen, and score on it."""

import copy
import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from taskwise.api.domain_results import DomainResults
from taskwise.api.options import Overrides, data_config, from_flags, overrides, require_one_budget
from taskwise.api.run import Origin, Run
from taskwise.assembly import assemble
from taskwise.config import Config, Part, Settings, merge
from taskwise.console import note
from taskwise.data.pool import Pool, Preprocessing, warn_of_unreadable
from taskwise.data.splits import Split
from taskwise.data.targets import Targets
from taskwise.defaults.domains import domain_config
from taskwise.devices import pick_device
from taskwise.domains.config import DomainConfig
from taskwise.domains.methods import METHODS
from taskwise.domains.reading import Domains, read_domains
from taskwise.domains.scoring import Examiner
from taskwise.domains.training import Setup, steps_by, train_method
from taskwise.encoders import Embedding
from taskwise.episodes import Examples
from taskwise.errors import TaskwiseError, choose, unknown, warn
from taskwise.evaluation import Calibration, Evaluation
from taskwise.fitting.choosing import Selected
from taskwise.fitting.preparing import input_format
from taskwise.trained import Loading, Trained
from taskwise.training import Ranks
from taskwise.training.workspace import Workspace, workspace
from taskwise.uncertainty.calibration import Errors, class_centres, held_out_strangeness


def fit_domains(
    data: Any,
    *,
    method: str,
    holdout: str | Iterable[str],
    out: str | Path | None = None,
    encoder: str | None = None,
    regularizer: str | Iterable[str] = (),
    image_size: int | None = None,
    steps: int | None = None,
    minutes: float | None = None,
    seed: int | None = None,
    device: str = "auto",
    set: Overrides = (),
    resume: bool = False,
) -> DomainResults:
    """Train on all domains but the held-out ones. The arguments are the flags of `taskwise domains`.

    Args:
        data: `domain/class/image` folders, PACS, the Visual Decathlon, or `(inputs, labels, domains)`.
        holdout: One domain; several, as a list or joined by commas; or `all`, for each in turn, which
            writes a run for each inside `out`.
        minutes: The time for each run.
    """
    require_one_budget(minutes, steps)
    choose("method", method, METHODS)
    flags = from_flags(
        regularizer, method=method, encoder=encoder, image_size=image_size, steps=steps, seed=seed
    )
    given, place = merge(flags, overrides(set)), pick_device(device)
    ranks, domains = Ranks.join(place), read_domains(data, data_config(given))
    each = holdout == "all" and "all" not in domains.names
    groups = [[name] for name in domains.names] if each else [held_out_domains(holdout, domains.names)]
    request, runs = {**given, "holdout": "all" if each else ",".join(groups[0]), "minutes": minutes}, {}
    with workspace(out, {**request, "data": domains.data.fingerprint}, resume, ranks) as space:
        for targets in groups:
            own = space.within(Path(targets[0]).name) if each else space
            runs[",".join(targets)] = DomainTrainer(domains, given, place, minutes).run(targets, own)
    return DomainResults(runs, ranks.writes)


def held_out_domains(holdout: str | Iterable[str], names: list[str]) -> list[str]:
    if isinstance(holdout, str):
        holdout = [holdout] if holdout in names else holdout.split(",")
    targets = sorted({str(name).strip() for name in holdout})
    for name in targets:
        if name not in names:
            raise unknown("domain", name, [*names, "all"])
    if len(targets) in (0, len(names)):
        raise TaskwiseError(
            "Hold out at least one domain, and leave one to train on. --holdout all takes each in turn."
        )
    return targets


@dataclass(frozen=True)
class DomainTrainer:
    domains: Domains
    given: Settings
    device: torch.device
    minutes: float | None = None

    def run(self, targets: list[str], space: Workspace) -> Run:
        if space.folder is not None and space.holds("run.json"):
            return Run.load(space.folder, Loading(self.device, allow_import=True))
        started, data = time.monotonic(), self.domains.data
        sources = [name for name in self.domains.names if name not in targets]
        config = domain_config(data[np.flatnonzero(np.isin(data.tasks, sources))], self.given)  # type: ignore[arg-type]
        trained, domains, setup = self.prepared(config, sources, space.ranks)
        if (minutes := self.minutes) is not None:
            steps = space.decided("steps", lambda: steps_by(started + 60 * minutes, setup.phase))
            config = config.model_copy(
                update={"training": config.training.model_copy(update={"steps": steps})}
            )
            setup = replace(setup, phase=replace(setup.phase, config=config))
        note(
            f"Holding out {', '.join(targets)}: {config.method.name} for {config.training.steps:,} steps, on "
            f"{config.encoder.name} with tune={config.encoder.tune}{' and a neck' * config.encoder.neck}."
        )
        examiner = Examiner(domains, sources, setup, copy.deepcopy(setup.phase.classifier.extractor))
        outcome = train_method(setup.phase, space)
        if outcome.diverged[0]:
            warn(outcome.divergence())
        record, tensors = _examined(examiner, targets)
        record |= {"config": config.model_dump(mode="json"), "steps": outcome.step}
        record["validation_accuracy"] = 1 - outcome.lowest[0]
        if len(setup.classes) == 1:
            record["head"], head = _head(examiner)
            tensors |= head
        trained = replace(trained, split=Split(sources, [], targets))
        request = {**self.given, "holdout": ",".join(targets)}
        run = Run(
            Selected(trained, outcome, domains=record, head=tensors),
            Origin(data.origin, data.fingerprint),
            request,
        )
        space.finish(run.write)
        return run

    def prepared(
        self, config: DomainConfig, sources: list[str], ranks: Ranks
    ) -> tuple[Trained, Domains, Setup]:
        """The metalearner whose encoder is trained, the readable examples, and the phase to train."""
        data = self.domains.data
        preprocessing = Preprocessing(inputs=input_format(data, config.data), targets=Targets(classes=[]))
        rows, unreadable = preprocessing.encode(data.inputs)
        if unreadable:
            warn_of_unreadable(data, unreadable)
        readable = np.setdiff1d(np.arange(len(data)), list(unreadable))
        shared = {name: getattr(config, name) for name in ("seed", "data", "encoder", "regularizers")}
        own = Config(learner=Part(name="prototype"), **shared)
        meta = assemble(own, preprocessing.inputs.shape, None).to(self.device)
        assert isinstance(meta.encoder, Embedding)
        domains, pool = self.domains[readable], Pool(rows, preprocessing.inputs, {"": readable})
        setup = Setup.of(domains, sources, pool, meta.encoder, config, ranks)
        return Trained(own, preprocessing, meta, Split([], [], [])), domains, setup


def _examined(examiner: Examiner, targets: list[str]) -> tuple[dict[str, Any], dict[str, torch.Tensor]]:
    """The record of each target, and which of its examples were right, for paired comparisons of runs."""
    found, right = {}, []
    for name in targets:
        scored = examiner.score(name)
        labels = examiner.domains.data.labels[scored.rows].astype(str)
        result = Evaluation.of_examples(
            scored.right, labels, f"{len(labels):,} examples of the unseen domain {name}"
        )
        found[name] = result.to_dict() | {
            "few_shot": {str(shots): own for shots, own in scored.few_shot.items()}
        }
        right.append(scored.right["taskwise"])
    return {"targets": found, **examiner.theory(targets)}, {"right": torch.from_numpy(np.concatenate(right))}


def _head(examiner: Examiner) -> tuple[dict[str, Any], dict[str, torch.Tensor]]:
    """The shared head as an adapted predictor, calibrated on the sources' validation splits."""
    domains, classes = examiner.domains, examiner.setup.classes[0]
    rows = np.concatenate([domains.rows(name, "val") for name in examiner.sources])
    rows = rows if len(rows) else domains.rows(examiner.sources[0])
    features, truths = (
        examiner.features(rows),
        torch.from_numpy(pd.Index(classes).get_indexer(domains.data.labels[rows])),
    )
    examples, head = (
        Examples.of(features[None], truths[None], ways=len(classes)),
        examiner.setup.phase.classifier.head(0),
    )
    errors = Errors(examiner.logits(features), truths, held_out_strangeness(examples)[0])
    calibration = Calibration.of([{(1, len(classes)): errors}])
    tensors = {
        "tasks.shots": torch.ones(1),
        "tasks.centres": class_centres(examples),
        "tasks.fit.weight": head.get_parameter("weight").detach().T[None],
        "tasks.fit.bias": head.get_parameter("bias").detach()[None],
    }
    return {"classes": classes.tolist(), "calibration": calibration and calibration.model_dump()}, tensors
