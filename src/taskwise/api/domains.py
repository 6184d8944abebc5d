"""`fit_domains`: train on some domains, and score on others that training never sees."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from taskwise.api.domain_results import DomainResults
from taskwise.api.run import Run
from taskwise.api.training_data import TrainingData
from taskwise.candidates.restoring import Loading
from taskwise.compute.devices import pick_device
from taskwise.config import merge
from taskwise.config.options import Overrides, data_config, from_flags, overrides, require_one_budget
from taskwise.data.reading import fingerprint
from taskwise.domains.methods import METHODS
from taskwise.domains.reading import read_domains
from taskwise.errors import TaskwiseError, choose, unknown
from taskwise.fitting.domains import DomainTrainer
from taskwise.training import Ranks
from taskwise.training.workspace import Workspace, workspace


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
    """Train on all domains but the held-out ones, and score on those.

    >>> import numpy as np
    >>> labels, domains = np.arange(90) % 3, np.repeat(["a", "b", "c"], 30)
    >>> list(fit_domains((np.eye(3)[labels], labels, domains), method="agg", holdout="c", steps=8).targets)
    ['c']

    Args:
        data: `domain/class/image` folders, PACS, the Visual Decathlon, or `(inputs, labels, domains)`.
        method: `agg`, `reptile`, `crossgrad`, `metareg`, `metareg-fl` or `feature-critic`.
        holdout: One domain; several, as a list or joined by commas; or `all`, for each in turn, which
            writes a run for each inside `out`.
        out: The folder for the run and its checkpoints. Without it, nothing is written.
        encoder: The encoder's name.
        regularizer: `tanh`, `l2sp` or both.
        image_size: The side that images are resized to.
        steps: Train each run for this many steps.
        minutes: Take as many steps as fit into this time for each run.
        seed: The same seed and number of steps give the same run.
        device: `auto`, `cpu`, `cuda` or `mps`.
        set: Any settings, as in `{"training.rate": 0.01}`. They win over all other arguments.
        resume: Go on from the last checkpoint in `out`.
    """
    require_one_budget(minutes, steps)
    choose("method", method, METHODS)
    flags = from_flags(
        regularizer, method=method, encoder=encoder, image_size=image_size, steps=steps, seed=seed
    )
    given = merge(flags, overrides(set))
    place = pick_device(device, second_order=method.startswith(("feature-critic", "metareg")))
    ranks, domains = Ranks.join(place), read_domains(data, data_config(given))
    in_turn = holdout == "all" and "all" not in domains.names
    groups = [[name] for name in domains.names] if in_turn else [held_out_domains(holdout, domains.names)]
    request, runs = {**given, "holdout": "all" if in_turn else ",".join(groups[0]), "minutes": minutes}, {}
    with workspace(out, {**request, "data": fingerprint(domains.data)}, resume, ranks) as space:
        trainer = DomainTrainer(domains, given, place, minutes)
        for targets in groups:
            within = space.within(Path(targets[0]).name) if in_turn else space
            runs[",".join(targets)] = domain_run(trainer, targets, within)
    return DomainResults(runs, ranks.writes)


def domain_run(trainer: DomainTrainer, targets: list[str], space: Workspace) -> Run:
    """Train and store the run that holds out these targets, or load it if `space` has it already."""
    if space.folder is not None and space.holds("run.json"):
        run = Run.load(space.folder, Loading(trainer.device, allow_import=True))
    else:
        data, request = trainer.domains.data, {**trainer.given, "holdout": ",".join(targets)}
        run = Run(trainer.train(targets, space), TrainingData(data.origin, fingerprint(data)), request)
        space.finish(run.write)
    run._record.outcome.report_divergence()
    return run


def held_out_domains(holdout: str | Iterable[str], names: list[str]) -> list[str]:
    """Return the sorted names that `holdout` lists, after checking them against all domains' `names`."""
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
