"""The commands `explain` and `report`."""

import json as jsonlib
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import taskwise
from taskwise.cli import flags


def explain(
    subject: Annotated[Path, Argument(metavar="MODEL|RUN", help="A folder that adapt or fit wrote.")],
    inputs: Annotated[
        Path | None, Argument(metavar="[INPUT]", help="Rows, images or texts whose predictions to explain.")
    ] = None,
    json: flags.Json = False,
    set: flags.Reading = None,
    device: flags.Device = "auto",
    allow_import: flags.AllowImport = False,
) -> None:
    """Say which columns matter, which tasks are unusual, or why a row got its prediction."""
    explanation = taskwise.explain(subject, inputs, set=set or (), device=device, allow_import=allow_import)
    print(jsonlib.dumps(explanation.to_dict()) if json else explanation)


def report(
    runs: Annotated[
        list[Path], Argument(metavar="RUN...|MODEL", help="One run, several to compare, or a model.")
    ],
    data: Annotated[
        Path | None, Option(metavar="INPUT", help="For a model: the rows, images or texts to predict.")
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="FILE.html", help="By default, report.html in the first folder.")
    ] = None,
    device: flags.Device = "auto",
    allow_import: flags.AllowImport = False,
) -> None:
    """Write one self-contained HTML page about runs, or about a model and its predictions."""
    print(taskwise.write_report(*runs, out=out, data=data, device=device, allow_import=allow_import))
