"""The commands `adapt`, `update`, `predict`, `monitor` and `export`."""

import json as jsonlib
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import taskwise
from taskwise.cli import flags, partitioned
from taskwise.errors import TaskwiseError

if TYPE_CHECKING:
    import pandas as pd

_ROWS_A_CHUNK = 100_000

Quantiles = Annotated[
    list[float] | None, Option(metavar="P", help="Add the quantile at this probability; may repeat.")
]


def adapt(
    run: flags.RunName,
    support: Annotated[
        str, Argument(help="A folder of class folders, or a table with the training columns.")
    ],
    out: flags.Out,
    text: flags.Text = None,
    target: flags.Target = None,
    unlabelled: Annotated[
        list[Path] | None, Option(metavar="INPUT", help="Texts or images without labels; may repeat.")
    ] = None,
    device: flags.Device = "auto",
    set: flags.Set = None,
    allow_import: flags.AllowImport = False,
) -> None:
    """Learn new tasks from a few labelled examples, and save that as a model."""
    from taskwise.storage import require_free

    require_free(out)
    model = taskwise.adapt(
        run,
        support,
        text=text or (),
        target=target,
        unlabelled=unlabelled or None,
        device=device,
        set=set or (),
        allow_import=allow_import,
    )
    model.save(out)
    print(model)


def update(
    model: flags.ModelFolder,
    out: flags.Out,
    support: Annotated[
        str | None, Argument(help="More rows, tasks or classes, in the form that adapt takes.")
    ] = None,
    replace: Annotated[
        bool | None,
        Option(
            help="Whether a new row replaces one with the same task and inputs. By default only periods, "
            "texts and images do."
        ),
    ] = None,
    remove: Annotated[
        str | None, Option(metavar="ROWS", help="Examples to take out, or a table of tasks or of classes.")
    ] = None,
    keep_last: Annotated[
        int | None, Option(metavar="N", help="Keep only the latest N examples of each task or class.")
    ] = None,
    device: flags.Device = "auto",
    set: flags.Reading = None,
    allow_import: flags.AllowImport = False,
) -> None:
    """Add, correct, remove or expire a model's examples, as a new model."""
    from taskwise.api.loading import as_model
    from taskwise.storage import require_free

    require_free(out)
    updated = as_model(model, device, allow_import).update(
        support, replace=replace, remove=remove, keep_last=keep_last, set=set or ()
    )
    updated.save(out)
    print(updated)


def predict(
    model: flags.ModelFolder,
    inputs: Annotated[list[Path] | None, Argument(help="Image files, folders of them, or tables.")] = None,
    horizon: Annotated[
        int | None,
        Option(metavar="N", help="For a forecast: predict the next N periods, in place of INPUTS."),
    ] = None,
    out: Annotated[Path | None, Option(metavar="FILE.csv", help="By default, standard output.")] = None,
    level: Annotated[
        list[float] | None,
        Option(
            metavar="P",
            help="How often intervals and sets should hold the truth; may repeat.  [default: 0.9]",
        ),
    ] = None,
    sets: Annotated[bool, Option("--sets", help="Add the classes that cannot be ruled out.")] = False,
    abstain: Annotated[bool, Option("--abstain", help='Answer "none of these" for strange inputs.')] = False,
    probabilities: Annotated[bool, Option("--probabilities", help="Add a column for each class.")] = False,
    quantile: Quantiles = None,
    above: Annotated[
        list[float] | None, Option(metavar="X", help="Add the chance of more than X; may repeat.")
    ] = None,
    below: Annotated[
        list[float] | None, Option(metavar="X", help="Add the chance of less than X; may repeat.")
    ] = None,
    total_by: Annotated[
        list[str] | None,
        Option(metavar="COL", help="Predict the sum for each value of this column; may repeat."),
    ] = None,
    device: flags.Device = "auto",
    set: flags.Reading = None,
    allow_import: flags.AllowImport = False,
    support: partitioned.Support = None,
    scheduler: partitioned.Scheduler = None,
) -> None:
    """Predict rows, texts or images, and write the answers as CSV."""
    from taskwise.api.loading import as_model
    from taskwise.storage import require_new

    options: dict[str, Any] = {
        "level": level or 0.9,
        "sets": sets,
        "abstain": abstain,
        "probabilities": probabilities,
        "quantile": quantile or (),
        "above": above or (),
        "below": below or (),
        "total_by": total_by or (),
        "set": set or (),
    }
    if bool(inputs) == (horizon is not None):
        raise TaskwiseError("Give either the INPUTS to predict or, for a forecast's next periods, --horizon.")
    if support is not None or scheduler is not None:
        if not inputs:
            raise TaskwiseError(
                "--horizon continues a model's own series. For a cluster, use taskwise forecast."
            )
        lazy = partial(partitioned.answers, model, inputs, support, device, allow_import, **options)
        partitioned.write(lazy, scheduler, out, write_table)
        return
    if out is not None:
        require_new(out)
    opened = as_model(model, device, allow_import)
    write_table(opened.predict_table(inputs if horizon is None else opened.future(horizon), **options), out)


def monitor(
    model: flags.ModelFolder,
    inputs: Annotated[str, Argument(help="Recent rows, texts or images, with or without labels.")],
    json: flags.Json = False,
    out: Annotated[Path | None, Option(metavar="PAGE.html", help="Also write a page.")] = None,
    device: flags.Device = "auto",
    set: flags.Reading = None,
    allow_import: flags.AllowImport = False,
) -> None:
    """Say whether new rows have drifted from what a model knows."""
    from taskwise.api.loading import as_model
    from taskwise.storage import require_new

    if out is not None:
        require_new(out)
    found = as_model(model, device, allow_import).monitor(inputs, set=set or ())
    if out is not None:
        taskwise.write_report(found, out=out)
    print(jsonlib.dumps(found.to_dict()) if json else found)


def write_table(table: "pd.DataFrame", out: Path | None) -> None:
    """Write the table as CSV to the new file `out`, or to standard output if `out` is None."""
    from taskwise.storage import atomic_file

    if out is None:
        sys.stdout.writelines(_csv_chunks(table))
        return
    with atomic_file(out) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        file.writelines(_csv_chunks(table))


def _csv_chunks(table: "pd.DataFrame") -> Iterator[str]:
    from taskwise.data.tables.output import to_csv

    for start in range(0, len(table), _ROWS_A_CHUNK):
        yield to_csv(table.iloc[start : start + _ROWS_A_CHUNK], header=not start)


def export(
    model: flags.ModelFolder,
    out: Annotated[Path, Option(metavar="FILE.onnx", help="The file to write.")],
    quantile: Quantiles = None,
    level: Annotated[
        float, Option(metavar="P", help="How often intervals and sets should hold the truth.")
    ] = 0.9,
    abstain: Annotated[bool, Option("--abstain", help='Label strange inputs "none of these".')] = False,
    horizon: Annotated[
        int | None, Option(metavar="N", help="How many periods a forecast answers for.")
    ] = None,
    allow_import: flags.AllowImport = False,
) -> None:
    """Write a model as one ONNX file, which runs without PyTorch."""
    from taskwise.api.loading import as_model

    as_model(model, "cpu", allow_import).export(
        out, quantile=quantile or (), level=level, abstain=abstain, horizon=horizon
    )
    print(out)
