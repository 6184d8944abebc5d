"""The commands `demo`, `domains` and `study`."""

import json as jsonlib
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import taskwise
from taskwise.cli import flags


def demo(out: Annotated[Path | None, Option(help="By default, a new folder taskwise-demo.")] = None) -> None:
    """Learn sine waves, a real table and a search for settings, with no download."""
    from taskwise.studies.demo import run_demo

    for paragraph in run_demo(out):
        print(paragraph, end="\n\n", flush=True)


def domains(
    data: Annotated[str, Argument(help="domain/class/image folders, PACS, or the Visual Decathlon.")],
    method: Annotated[str, Option(help="agg, reptile, crossgrad, metareg, metareg-fl or feature-critic.")],
    holdout: Annotated[str, Option(help="The domain to test on, several joined by commas, or all in turn.")],
    out: flags.Out,
    encoder: flags.Encoder = None,
    regularizer: flags.Regularizers = None,
    image_size: Annotated[int | None, Option(help="The side that images are resized to.")] = None,
    steps: flags.Steps = None,
    minutes: flags.Minutes = None,
    seed: flags.Seed = None,
    device: flags.Device = "auto",
    set: flags.Set = None,
    resume: flags.Resume = False,
    json: flags.Json = False,
) -> None:
    """Train an image classifier on some sites or styles, and test it on another."""
    options = {name: value for name, value in locals().items() if name != "json"}
    result = taskwise.fit_domains(**options)
    if result.writes:
        print(jsonlib.dumps(result.to_dict()) if json else result)


def study(
    name: Annotated[
        str,
        Argument(
            help="regularizers-sine, gap-vs-tasks, gap-vs-shots, few-shot, cross-domain, "
            "policies, pacs or decathlon."
        ),
    ],
    out: flags.Out,
    budget: Annotated[
        str, Option(help="smoke takes seconds, laptop is reduced, and paper is the whole protocol.")
    ] = "laptop",
    data: Annotated[list[str] | None, Option(metavar="DIR", help="Images to train on; may repeat.")] = None,
    test_data: Annotated[
        str | None, Option(metavar="DIR", help="For cross-domain: images to test on.")
    ] = None,
    encoder: Annotated[
        list[str] | None, Option(metavar="NAME", help="An encoder to try; may repeat.")
    ] = None,
    learner: Annotated[list[str] | None, Option(metavar="NAME", help="A learner to try; may repeat.")] = None,
    seeds: Annotated[int | None, Option(help="How often to repeat each setting, with another seed.")] = None,
    device: flags.Device = "auto",
    set: flags.Set = None,
    resume: flags.Resume = False,
) -> None:
    """Rerun one of the papers' experiments."""
    findings = taskwise.study(**locals())
    if findings.writes:
        print(findings)
