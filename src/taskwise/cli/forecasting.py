"""The command `forecast`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import taskwise
from taskwise.cli import flags, partitioned
from taskwise.cli.models import Quantiles, write_table


def forecast(
    history: Annotated[str, Argument(help="A table with a row for each series and period.")],
    target: Annotated[str, Option(metavar="COL", help="The column to forecast.")],
    order: Annotated[str, Option(metavar="COL", help="The column of dates, or of period numbers.")],
    horizon: Annotated[int, Option(metavar="N", help="How many periods to forecast.")],
    task: Annotated[
        list[str] | None, Option(metavar="COL", help="The column that names each row's series; may repeat.")
    ] = None,
    future: Annotated[
        Path | None, Option(metavar="FILE", help="The coming values of other columns, such as prices.")
    ] = None,
    pretrained: flags.Pretrained = None,
    level: Annotated[
        list[float] | None,
        Option(metavar="P", help="How often intervals should hold the truth; may repeat.  [default: 0.9]"),
    ] = None,
    quantile: Quantiles = None,
    total_by: Annotated[
        list[str] | None,
        Option(metavar="COL", help="Forecast the sum for each value of this column; may repeat."),
    ] = None,
    drop: flags.Drop = None,
    out: Annotated[Path | None, Option(metavar="FILE.csv", help="By default, standard output.")] = None,
    plot: Annotated[Path | None, Option(metavar="FILE.png", help="Draw the largest series.")] = None,
    save: Annotated[Path | None, Option(metavar="MODEL", help="Store the model, to update it later.")] = None,
    seed: flags.Seed = None,
    device: flags.Device = "auto",
    set: flags.Set = None,
    scheduler: partitioned.Scheduler = None,
) -> None:
    """Forecast the next periods of every series in a table, as CSV."""
    given = locals().items()
    options = {name: value for name, value in given if name not in ("out", "scheduler") and value is not None}
    if scheduler is not None:
        partitioned.write(lambda: partitioned.forecasts(**options), scheduler, out, write_table)
        return
    from taskwise.storage import require_new

    if out is not None:
        require_new(out)
    write_table(taskwise.forecast(**options), out)
