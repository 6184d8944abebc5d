"""The `taskwise` command. Each subcommand parses its flags, calls the Python API and prints the result.

Subcommands import the heavy modules inside their bodies, so that `--help` does not wait for PyTorch.
"""

import sys
from collections.abc import Callable

import typer

from taskwise.cli import data, explaining, forecasting, models, research, runs, suggesting
from taskwise.cli.commands import ComputingCommand
from taskwise.cli.process import checked_output, printed_warnings, reliable_interrupts
from taskwise.errors import TaskwiseError

app = typer.Typer(
    help="Learn from many small tasks how to learn the next one, and say how well that will go.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
_COMMANDS: list[Callable[..., None]] = [
    research.demo,
    data.example,
    runs.fit,
    runs.evaluate,
    forecasting.forecast,
    models.adapt,
    models.update,
    suggesting.suggest,
    models.predict,
    models.monitor,
    explaining.explain,
    explaining.report,
    models.export,
    research.domains,
    research.study,
]
for command in _COMMANDS:
    app.command(cls=ComputingCommand)(command)
app.add_typer(data.app, name="data")


def main(arguments: list[str] | None = None) -> None:
    """Run the command with these arguments, or with the process's own, and exit."""
    try:
        with printed_warnings(), checked_output(), reliable_interrupts():
            app(arguments, prog_name="taskwise")
    except (TaskwiseError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
