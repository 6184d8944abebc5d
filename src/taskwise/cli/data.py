"""The commands `example`, `data list`, `data get` and `data check`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

import taskwise
from taskwise.cli import flags
from taskwise.cli.commands import Command

app = Typer(help="List, fetch and check data.", no_args_is_help=True, rich_markup_mode=None)


def example(
    name: Annotated[str, Argument(help="shops, visits, sales, trials, tickets, photos, sites or countries.")],
    out: Annotated[Path, Option(help="The folder to write into.")] = Path(),
) -> None:
    """Write the small sample files that a page of the manual uses."""
    print(*taskwise.example(name, out), sep="\n")


@app.command("list", cls=Command)
def list_() -> None:
    """List the public data sets and the made-up families of tasks that can be named as DATA."""
    from taskwise.data.benchmarks import BENCHMARKS, data_folder
    from taskwise.episodes import FAMILIES

    for name, benchmark in BENCHMARKS.items():
        missing = f"taskwise data get {name}" + ("" if benchmark.archives else " --archive FILE")
        folder = data_folder() / name
        print(f"{name:<16} {benchmark.about:<54} {f'in {folder}' if folder.exists() else missing}")
    for name in FAMILIES:
        print(f"{name:<16} synthetic regression tasks")


@app.command(cls=Command)
def get(
    name: Annotated[str, Argument(help="A benchmark from `taskwise data list`.")],
    archive: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Unpack this copy; may repeat.")
    ] = None,
) -> None:
    """Put a benchmark in ./data, or in $TASKWISE_DATA."""
    from taskwise.data.benchmarks import download

    print(download.get(name, archive or ()))


@app.command(cls=Command)
def check(
    data: flags.Data,
    task: flags.Task = None,
    target: flags.Targets = None,
    weight: flags.Weight = None,
    text: flags.Text = None,
    drop: flags.Drop = None,
    order: flags.Order = None,
    forecast: flags.Forecast = None,
    problem: flags.Problem = None,
    set: flags.Set = None,
) -> None:
    """Say how data would be read, and what is wrong with it, without training."""
    from taskwise.api.checking import check

    lines = check(
        data,
        task=task,
        target=target,
        weight=weight,
        text=text or (),
        drop=drop or (),
        order=order,
        forecast=forecast,
        problem=problem,
        set=set or (),
    )
    print("\n".join(lines))
