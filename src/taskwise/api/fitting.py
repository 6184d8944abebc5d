"""`fit`: from data to a run."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

from torch import nn

from taskwise.api.joint import JointRun
from taskwise.api.run import Run
from taskwise.api.training_data import TrainingData, for_training
from taskwise.candidates.restoring import Loading
from taskwise.compute.console import note
from taskwise.compute.devices import pick_device
from taskwise.config import Config, Settings, from_file, merge
from taskwise.config.options import Overrides, data_config, from_flags, overrides, require_one_budget
from taskwise.data.collection import Collection
from taskwise.data.reading import Data, fingerprint, read_data
from taskwise.defaults.candidates import candidates, defaults_for
from taskwise.encoders.own_module import input_settings
from taskwise.errors import TaskwiseError, warn
from taskwise.fitting.calibrating import calibrate
from taskwise.fitting.choosing import choose, train_chosen
from taskwise.fitting.preparing import prepare
from taskwise.fitting.record import EpisodicRecord
from taskwise.fitting.training import Trainer
from taskwise.joint.roles import Roles, goal_settings
from taskwise.joint.table import JointTable
from taskwise.models.assembly import OWN_MODULE
from taskwise.scenarios.calendar import horizon_settings, require_periods
from taskwise.training import Outcome, Ranks
from taskwise.training.timing import Budget
from taskwise.training.workspace import Workspace, workspace


def fit(
    data: Any,
    *,
    out: str | Path | None = None,
    task: str | Iterable[str] | None = None,
    target: str | Iterable[str] | None = None,
    weight: str | None = None,
    text: str | Iterable[str] = (),
    drop: str | Iterable[str] = (),
    order: str | None = None,
    forecast: bool | None = None,
    horizon: int | None = None,
    pretrained: str | None = None,
    problem: str | None = None,
    goal: str | Iterable[str] | None = None,
    measured: str | Iterable[str] = (),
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
    show_settings: bool = False,
) -> Run | Any:
    """Meta-train on many small tasks. Whatever is not given is chosen from what the data is like.

    >>> run = fit("sine", steps=20)
    >>> run.adapt(([0.0, 1.0, 2.0], [0.0, 0.8, 0.9])).predict([0.5, 1.5]).shape
    (2,)

    Args:
        data: A table or a DataFrame, a folder of images, an `.npz` file, a benchmark's or a family's name,
            a PyTorch data set, or `(inputs, labels)` with perhaps `tasks` as a third.
        out: The folder for the run and its checkpoints. Without it, nothing is written until `Run.save`.
        task: The table's column that names each row's task, or several that do so together.
        target: The table's column to predict. Several columns of numbers, which may have empty cells, give a
            run in which each informs the others: see docs/several-targets.md.
        weight: The table's column that says how much each row counts, such as its exposure.
        text: The table's columns that hold sentences. Without `task`, they alone are sorted into classes.
        drop: The table's columns to ignore.
        order: The column that says which rows are earlier. The support is then kept before the queries.
        forecast: Whether `order` is a calendar that all tasks share, and predictions lie after its end.
            Scores and intervals then come from rolling origins. By default it is so if `order` holds dates.
        horizon: How many periods ahead forecasts will look, which makes this a forecast.
        pretrained: A forecaster to download and add to the blend, such as `hf:amazon/chronos-2`.
        problem: `regression` or `classification`, where the target leaves that open.
        goal: `maximise` or `minimise`, for a table of past trials from which to find a new task's best row.
            Several targets take one each.
        measured: With `goal`, columns that are only known after a trial, and that a requirement may name.
        image_size: The side that images are resized to.
        encoder: An encoder's name, or your own module, which is copied.
        learner: The name of the method that fits each task.
        policy: `constant` gives all tasks the same hyperparameters, and `conditional` each its own.
        regularizer: One or more of `tanh`, `norm`, `diverse` and `l2sp`.
        strategy: What training is scored on: queries (`sq`), support examples left out in turn (`loo`), or
            the support itself (`traditional`).
        ways: The number of classes in an episode.
        shots: The number of support examples for each class, or for each task of a table.
        queries: The number of examples to predict, counted as the shots are.
        tasks: Freeze this many training episodes and replay them.
        steps: Train for this many steps.
        minutes: End after this time, reading and calibration included. The schedule follows the clock.
        seed: The same seed and number of steps give the same run.
        device: `auto`, `cpu`, `cuda` or `mps`.
        recipe: The name of a paper's settings, to use in place of the defaults.
        config: A TOML file of settings. The other arguments win over it.
        set: Any settings, as in `{"training.rate": 0.01}`. They win over all other arguments.
        resume: Go on from the last checkpoint in `out`.
        show_settings: Print the settings of each method that is tried and, if there are several, their
            losses.

    Returns:
        The run, which can be evaluated, adapted to new tasks and saved.
    """
    budget = Budget.from_now(minutes) if minutes else None
    require_one_budget(minutes, steps)
    if recipe and config:
        raise TaskwiseError("--recipe and --config both replace the defaults. Give one, and --set the rest.")
    if horizon is not None and forecast is False:
        raise TaskwiseError("--horizon asks for a forecast, and --no-forecast for none. Give one of them.")
    periods = None if horizon is None else require_periods(horizon)
    network = encoder if isinstance(encoder, nn.Module) else None
    roles = Roles.given(target, goal, measured)
    targets = roles.targets
    flags = from_flags(
        regularizer,
        task=task,
        target=targets[0] if len(targets) == 1 else None,
        weight=weight,
        text=text,
        drop=drop,
        order=order,
        forecast=forecast if horizon is None else True,
        pretrained=pretrained,
        problem=problem,
        image_size=image_size,
        encoder=encoder if network is None else OWN_MODULE,
        learner=learner,
        policy=policy,
        strategy=strategy,
        ways=ways,
        shots=shots,
        queries=queries,
        tasks=tasks,
        steps=steps,
        seed=seed,
    )
    flags |= goal_settings(goal, measured, roles)
    given = merge(from_file(config) if config else {}, flags, overrides(set))
    request = {**given, "recipe": recipe, "minutes": minutes} | ({"horizon": periods} if periods else {})
    place = pick_device(device, second_order="maml" in (given.get("learner.name") or recipe or ""))
    ranks = Ranks.join(place)
    if len(targets) > 1:
        table = JointTable.for_training(data, targets, data_config(given), roles.goals)
        each = minutes and minutes / len(targets)
        fit_one = partial(
            fit,
            encoder=network,
            horizon=periods,
            minutes=each,
            device=device,
            recipe=recipe,
            set=given,
            show_settings=show_settings,
        )
        with workspace(out, {**request, "targets": targets}, resume, ranks) as space:
            return JointRun.fit(table, fit_one, space)

    examples = read_data(data, data_config(given))
    origin = TrainingData(examples.origin, fingerprint(examples))
    with workspace(out, {**request, "data": origin.fingerprint}, resume, ranks) as space:
        if out is not None and space.holds("run.json"):
            run = Run.load(Path(out), Loading(place, network, allow_import=True))
            run._record.outcome.report_divergence()
            return run
        origin.held = examples = for_training(examples, data_config(given))
        if network is not None and isinstance(examples, Collection):
            given = input_settings(network, examples.inputs) | given
        if periods and isinstance(examples, Collection):
            given = given | horizon_settings(examples, data_config(given), periods)
        configs = _resumable_candidates(examples, given, recipe, space)
        if steps_of := space.fixed_steps():
            configs, budget = {name: c.with_steps(steps_of[name]) for name, c in configs.items()}, None
        shared = next(iter(configs.values()))
        if show_settings:
            _show_settings(configs, timed=budget is not None)
        trainer = Trainer(space, place, network, budget)

        preparation = prepare(examples, shared)
        choice = choose(trainer, configs, preparation)
        if show_settings and choice.losses:
            losses = (f"{name} {loss:.4g}" for name, loss in choice.losses.items())
            note(f"Held-out losses: {'; '.join(losses)}.")
        training = train_chosen(trainer, choice, preparation)
        trained = calibrate(training.trained, choice.cross_validation, preparation.final, budget)
        record = EpisodicRecord(trained, training.outcome, choice.losses, choice.cross_validation.folds)
        run = Run(record, origin, {key: value for key, value in request.items() if value is not None})
        space.finish(run.write)
    _conclude(record.outcome, is_blend=len(configs) > 1)
    return run


def _resumable_candidates(
    data: Data, given: Settings, recipe: str | None, space: Workspace
) -> dict[str, Config]:
    """The candidates are stored, so that a run resumes as it began even after the defaults have changed."""

    def decide() -> dict[str, Any]:
        if isinstance(data, Collection):
            defaults_for(data, given).advise(has_recipe=recipe is not None)
        configs = {name: c.model_dump(mode="json") for name, c in candidates(data, given, recipe).items()}
        for training in (config["training"] for config in configs.values()):
            if "training.batch" not in given and recipe is None:
                training["batch"] = max(training["batch"], space.ranks.count)
            if training["batch"] < space.ranks.count:
                warn(
                    f"A step has fewer episodes than the {space.ranks.count} ranks, so some idle. "
                    "Raise training.batch."
                )
        return configs

    return {
        name: Config.model_validate(stored) for name, stored in space.decided("candidates", decide).items()
    }


def _show_settings(configs: dict[str, Config], timed: bool) -> None:
    for name, config in configs.items():
        note(f"The settings of {name}:\n" * (len(configs) > 1) + config.summary(timed))


def _conclude(outcome: Outcome, is_blend: bool) -> None:
    outcome.report_divergence()
    if outcome.step and not outcome.diverged[0] and not is_blend:
        earlier = f" The weights of step {outcome.chosen[0]:,} are kept, as they validated better."
        note(f"Trained for {outcome.step:,} steps." + earlier * (outcome.chosen[0] < outcome.step))
