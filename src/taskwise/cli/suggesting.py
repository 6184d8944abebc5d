"""The command `suggest`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from taskwise.cli import flags


def suggest(
    model: Annotated[str, Argument(help="A model, a run, or an encoder such as timm:resnet18.a1_in1k.")],
    candidates: Annotated[list[Path], Argument(help="Tables without a target, image files, or folders.")],
    count: Annotated[int, Option(help="How many to choose, for each task.")] = 1,
    goal: Annotated[
        str | None, Option(help="learn, maximise or minimise. By default the run's goal, or else learn.")
    ] = None,
    text: Annotated[
        list[str] | None, Option(metavar="COL", help="With a sentence encoder, the text column; may repeat.")
    ] = None,
    out: Annotated[Path | None, Option(metavar="FILE.csv", help="By default, standard output.")] = None,
    device: flags.Device = "auto",
    set: flags.Set = None,
    allow_import: flags.AllowImport = False,
) -> None:
    """Choose what to try or to label next, as CSV, best first."""
    from taskwise.api.suggesting import suggestions
    from taskwise.cli.models import write_table
    from taskwise.storage import require_new

    if out is not None:
        require_new(out)
    write_table(suggestions(model, candidates, count, goal, text or (), device, set or (), allow_import), out)
