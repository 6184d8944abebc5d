"""The commands `fit` and `evaluate`."""

import json as jsonlib
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import taskwise
from taskwise.cli import flags


def fit(
    data: flags.Data,
    out: flags.Out,
    task: flags.Task = None,
    target: flags.Targets = None,
    weight: flags.Weight = None,
    text: flags.Text = None,
    drop: flags.Drop = None,
    order: flags.Order = None,
    forecast: flags.Forecast = None,
    horizon: Annotated[int | None, Option(metavar="N", help="Forecast up to N periods ahead.")] = None,
    pretrained: flags.Pretrained = None,
    problem: flags.Problem = None,
    goal: Annotated[
        list[str] | None, Option(help="maximise or minimise, for each target of a table of past trials.")
    ] = None,
    measured: Annotated[
        list[str] | None, Option(metavar="COL", help="An outcome of trials, for --require; may repeat.")
    ] = None,
    image_size: Annotated[int | None, Option(help="The side that images are resized to.")] = None,
    encoder: flags.Encoder = None,
    learner: Annotated[
        str | None,
        Option(
            help="What fits each task: prototype, gaussian, reconstruction, ridge, svm, logistic, gp, "
            "bilevel or maml."
        ),
    ] = None,
    policy: Annotated[
        str | None,
        Option(help="constant gives all tasks the same hyperparameters, and conditional each its own."),
    ] = None,
    regularizer: flags.Regularizers = None,
    strategy: Annotated[
        str | None,
        Option(
            help="What training is scored on: new examples (sq), examples left out in turn (loo), or the "
            "fitted ones (traditional)."
        ),
    ] = None,
    ways: flags.Ways = None,
    shots: flags.Shots = None,
    queries: flags.Queries = None,
    tasks: Annotated[
        int | None, Option(help="Draw only so many small tasks, and train on them repeatedly.")
    ] = None,
    steps: flags.Steps = None,
    minutes: flags.Minutes = None,
    seed: flags.Seed = None,
    device: flags.Device = "auto",
    recipe: Annotated[
        str | None,
        Option(
            help="A paper's settings: protonet, metaoptnet-rr, metaoptnet-svm, maml, chen-bilevel or "
            "shu-bilevel."
        ),
    ] = None,
    config: Annotated[Path | None, Option(metavar="FILE.toml", help="Settings from a file.")] = None,
    set: flags.Set = None,
    resume: flags.Resume = False,
    show_settings: Annotated[bool, Option("--show-settings", help="Print the table of settings.")] = False,
) -> None:
    """Learn from many small tasks how to learn the next one, and save that as a run."""
    run = taskwise.fit(**locals())
    from taskwise.compute.console import note

    run.require_finite()
    note(f"Wrote {out}. Next: taskwise evaluate {out}")


def evaluate(
    run: Annotated[str, Argument(help="A run, a model, or an encoder such as timm:resnet18.a1_in1k.")],
    data: Annotated[
        str | None,
        Argument(help="New tasks or examples. Without any, a run is scored on those that it held out."),
    ] = None,
    text: flags.Text = None,
    target: flags.Target = None,
    ways: flags.Ways = None,
    shots: flags.Shots = None,
    queries: flags.Queries = None,
    episodes: Annotated[
        int | None, Option(help="How many small tasks to draw and score.  [default: 1000]")
    ] = None,
    trials: Annotated[
        int | None, Option(help="For a run with a goal, replay so many trials of the search.  [default: 30]")
    ] = None,
    seed: Annotated[int, Option(help="The same seed gives the same episodes.")] = 0,
    within_group: Annotated[
        bool | None, Option(help="Draw each small task's classes from one group, such as an alphabet.")
    ] = None,
    label_noise: Annotated[
        float | None, Option(help="Make this share of the given labels wrong, to see what that costs.")
    ] = None,
    diagnose: Annotated[
        bool, Option("--diagnose", help="Also measure the generalisation gap, and the papers' bounds on it.")
    ] = False,
    retrain: Annotated[
        bool, Option("--retrain", help="With --diagnose, retrain however long it takes.")
    ] = False,
    json: flags.Json = False,
    device: flags.Device = "auto",
    set: flags.Set = None,
    allow_import: flags.AllowImport = False,
) -> None:
    """Score a run on tasks that it never saw, or a model on new labels, beside simple methods."""
    options = {name: value for name, value in locals().items() if name != "json"}
    result = taskwise.evaluate(**options)
    print(jsonlib.dumps(result.to_dict()) if json else result)
