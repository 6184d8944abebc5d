"""The `taskwise` command: parse, call, print. Commands import what they need, so that help is quick."""

import os
import sys
import warnings
from typing import Any

import typer

from taskwise.cli import data, models, research, runs
from taskwise.errors import TaskwiseError, TaskwiseWarning

app = typer.Typer(
    help="Learn from many small tasks how to learn the next one, and say how well that will go.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (
    *(research.demo, runs.fit, runs.evaluate, models.adapt, models.update, models.predict),
    *(research.domains, research.study, runs.report, models.export),
):
    app.command()(command)
app.add_typer(data.app, name="data")


def main(arguments: list[str] | None = None) -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("always", TaskwiseWarning)
        shown, usual = set(), warnings.showwarning

        def show(message: Any, category: type[Warning], *others: Any, **named: Any) -> None:
            if category is not TaskwiseWarning:
                usual(message, category, *others, **named)
            elif str(message) not in shown and os.environ.get("RANK", "0") == "0":
                shown.add(str(message))
                print(f"Warning: {message}", file=sys.stderr)

        warnings.showwarning = show
        try:
            app(arguments, prog_name="taskwise")
        except TaskwiseError as error:
            print(f"Error: {error}", file=sys.stderr)
            sys.exit(2)
