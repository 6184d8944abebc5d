"""The command `suggest`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from taskwise.cli import flags


def suggest(
    model: Annotated[str, Argument(help="A model, a run, or an encoder such as timm:resnet18.a1_in1k.")],
    candidates: Annotated[
        list[Path] | None, Argument(help="Tables without a target, image files, or folders.")
    ] = None,
    space: Annotated[
        Path | None, Option(metavar="FILE.toml", help="Ranges and choices to search, in place of candidates.")
    ] = None,
    require: Annotated[
        list[str] | None, Option(metavar='"COL<=X"', help="A limit on settings or outcomes; may repeat.")
    ] = None,
    pending: Annotated[
        Path | None, Option(metavar="FILE", help="A table of the trials that are still running.")
    ] = None,
    count: Annotated[int, Option(help="How many to choose, for each task.")] = 1,
    goal: Annotated[
        str | None, Option(help="learn, maximise or minimise. By default the run's goal, or else learn.")
    ] = None,
    text: Annotated[
        list[str] | None, Option(metavar="COL", help="With a sentence encoder, the text column; may repeat.")
    ] = None,
    seed: Annotated[int, Option(help="With --space, the same seed gives the same rows.")] = 0,
    out: Annotated[Path | None, Option(metavar="FILE.csv", help="By default, standard output.")] = None,
    device: flags.Device = "auto",
    set: flags.Set = None,
    allow_import: flags.AllowImport = False,
) -> None:
    """Choose what to try or to label next, as CSV, best first."""
    from taskwise.api.loading import as_model, load
    from taskwise.api.suggesting import suggestions
    from taskwise.cli.models import write_table
    from taskwise.errors import TaskwiseError
    from taskwise.storage import require_new

    if bool(candidates) == (space is not None):
        raise TaskwiseError("Give either CANDIDATES to choose among, or --space FILE to search.")
    if out is not None:
        require_new(out)
    require, set = require or [], set or []
    if space is None:
        opened = load(model, device=device, allow_import=allow_import)
        table = suggestions(opened, candidates, count, goal, require, pending, text or (), set)
    else:
        adapted = as_model(model, device, allow_import)
        table = adapted.propose(space, count, goal=goal, require=require, pending=pending, seed=seed, set=set)
    write_table(table, out)
