"""`fit`: from data to a run."""

import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from torch import nn

from taskwise.api.options import Overrides, data_config, from_flags, overrides, require_one_budget
from taskwise.api.run import Origin, Run
from taskwise.assembly import OWN_MODULE
from taskwise.config import Config, Settings, from_file, merge
from taskwise.console import note
from taskwise.data.collection import Collection, warn_if_small
from taskwise.data.images.duplicates import warn_of_duplicates
from taskwise.data.pool import Pool
from taskwise.data.reading import is_family, read
from taskwise.data.splits import FEWEST_CLASSES, hold_out, too_few, usable
from taskwise.data.tables.identifiers import warn_of_identifiers
from taskwise.defaults.candidates import candidates
from taskwise.devices import pick_device
from taskwise.errors import TaskwiseError, warn
from taskwise.fitting.choosing import Selected, Trainer
from taskwise.fitting.preparing import Prepared
from taskwise.trained import Loading
from taskwise.training import Ranks
from taskwise.training.workspace import workspace


def fit(
    data: Any,
    *,
    out: str | Path | None = None,
    task: str | None = None,
    target: str | None = None,
    drop: str | Iterable[str] = (),
    order: str | None = None,
    problem: str | None = None,
    image_size: int | None = None,
    encoder: str | nn.Module | None = None,
    learner: str | None = None,
    policy: str | None = None,
    regularizer: str | Iterable[str] = (),
    strategy: str | None = None,
    ways: int | None = None,
    shots: int | None = None,
    queries: int | None = None,
    tasks: int | None = None,
    steps: int | None = None,
    minutes: float | None = None,
    seed: int | None = None,
    device: str = "auto",
    recipe: str | None = None,
    config: str | Path | None = None,
    set: Overrides = (),
    resume: bool = False,
) -> Run:
    """Meta-train on many small tasks. The arguments are the flags of `taskwise fit`.

    >>> run = fit("sine", steps=20)
    >>> run.adapt(([0.0, 1.0, 2.0], [0.0, 0.8, 0.9])).predict([0.5, 1.5]).shape
    (2,)

    Args:
        data: A table or a DataFrame, a folder of images, an `.npz` file, a benchmark's or a family's name,
            a PyTorch data set, or `(inputs, labels)` with perhaps `tasks` as a third.
        out: The folder for the run and its checkpoints. Without it, nothing is written until `Run.save`.
        encoder: A name, or your own module, which is copied.
        tasks: Freeze this many training episodes and replay them.
        minutes: Take as many steps as fit into this time, reading and calibration included.
        set: Any settings, as in `{"training.rate": 0.01}`. They win over all other arguments.
    """
    deadline = time.monotonic() + 60 * minutes if minutes else None
    require_one_budget(minutes, steps)
    if recipe and config:
        raise TaskwiseError("--recipe and --config both replace the defaults. Give one, and --set the rest.")
    network = encoder if isinstance(encoder, nn.Module) else None
    flags = from_flags(
        regularizer,
        **{"task": task, "target": target, "drop": drop, "order": order, "problem": problem},
        **{"encoder": encoder if network is None else OWN_MODULE, "learner": learner, "policy": policy},
        **{"strategy": strategy, "ways": ways, "shots": shots, "queries": queries, "tasks": tasks},
        **{"image_size": image_size, "steps": steps, "seed": seed},
    )
    given = merge(from_file(config) if config else {}, flags, overrides(set))
    place = pick_device(device)
    ranks = Ranks.join(place)
    whole = None if is_family(data) else read(data, data_config(given))
    request = {**given, "recipe": recipe, "minutes": minutes}
    origin = Origin(data, data) if whole is None else Origin(whole.origin, whole.fingerprint)
    with workspace(out, {**request, "data": origin.fingerprint}, resume, ranks) as space:
        if out is not None and space.holds("run.json"):
            return Run.load(Path(out), Loading(place, network, allow_import=True))
        trainer = Trainer(space, place, network, deadline)
        collection = None if whole is None else usable(whole)
        configs = space.decided("candidates", lambda: _candidates(collection, given, recipe, ranks))
        selected = _select(
            trainer, {n: Config.model_validate(c) for n, c in configs.items()}, collection, data
        )
        run = Run(
            selected, origin, {key: value for key, value in request.items() if value is not None}, collection
        )
        _conclude(selected)
        space.finish(run.write)
    return run


def _candidates(data: Collection | None, given: Settings, recipe: str | None, ranks: Ranks) -> dict[str, Any]:
    if data is not None and data.kind == "table":
        warn_of_identifiers(data, given.get("data.order"))
    if data is not None and data.kind == "images" and data.tasks is None and "episodes.shots" not in given:
        if len(data.units) < 2 * FEWEST_CLASSES and max(map(len, data.units.values())) <= 6:
            raise too_few(data, len(data.units))
        if "encoder.name" not in given and recipe is None:
            note("Training from scratch. For photos, --encoder timm:resnet18.a1_in1k is quicker and better.")
    found = {name: config.model_dump(mode="json") for name, config in candidates(data, given, recipe).items()}
    for config in found.values():
        if "training.batch" not in given and recipe is None:
            config["training"]["batch"] = max(config["training"]["batch"], ranks.count)
        if config["training"]["batch"] < ranks.count:
            warn(
                f"A step has fewer episodes than the {ranks.count} ranks, so some idle. Raise training.batch."
            )
    return found


def _select(trainer: Trainer, configs: dict[str, Config], data: Collection | None, name: Any) -> Selected:
    config = next(iter(configs.values()))
    note(config.summary(timed=trainer.deadline is not None))
    if len(configs) > 1:
        note(f"Choosing on held-out tasks among: {'; '.join(configs)}.")
    if data is None:
        return trainer.held_out(configs, Prepared.of_family(name))
    if config.data.folds:
        if data.tasks is None:
            raise TaskwiseError(
                "data.folds cross-validates over tasks, and this data has classes only. Drop it."
            )
        note(f"{len(data.units)} tasks: cross-validating over them, then training on all.")
        _warn_if_small(data, config)
        return trainer.cross_validated(configs, data)
    split = hold_out(data, config.data.held_out, config.seed)
    note(f"{len(split.train)} {data.noun} to train, {len(split.val)} to validate, {len(split.test)} to test.")
    prepared = Prepared.of(data, split, config.data)
    _warn_if_small(data, config)
    if data.kind == "images" and isinstance(prepared.pools.train, Pool):
        warn_of_duplicates(data, prepared.pools.train.rows, split)
    return trainer.held_out(configs, prepared)


def _warn_if_small(data: Collection, config: Config) -> None:
    warn_if_small(data.units, data.noun, (config.episodes if data.tasks is None else config.validation).shots)


def _conclude(selected: Selected) -> None:
    outcome = selected.outcome
    if selected.errors:
        ranked = sorted(selected.errors.items(), key=lambda item: item[1])
        note("Held-out loss, best first: " + "; ".join(f"{name} {error:.4g}" for name, error in ranked) + ".")
    if outcome.diverged[0]:
        warn(outcome.divergence())
    elif outcome.step:
        note(f"Trained for {outcome.step:,} steps, and kept the weights of step {outcome.chosen[0]:,}.")
