"""What the commands do when they work on Dask's partitions."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import taskwise
from taskwise.errors import TaskwiseError

if TYPE_CHECKING:
    import dask.dataframe as dd
    import pandas as pd

Scheduler = Annotated[
    str | None,
    Option(
        metavar="ADDRESS",
        help="Use the workers of this Dask scheduler. An --out that is no .csv is then a folder of Parquet.",
    ),
]
Support = Annotated[
    Path | None,
    Option(metavar="TABLE", help="Adapt a run to these rows as it predicts, in Dask's partitions."),
]


def answers(
    folder: Path, inputs: list[Path], support: Path | None, device: str, allow_import: bool, **options: Any
) -> "dd.DataFrame":
    """Give the lazy answers of a run that is adapted to `support`, or else of a model."""
    from taskwise.api.loading import as_model, as_run
    from taskwise.api.pretrained import Pretrained
    from taskwise.distributed.predicting import predict_in_place

    if len(inputs) > 1:
        raise TaskwiseError("Dask takes one table. Put the Parquet files in one folder, and give that.")
    if support is None:
        return predict_in_place(as_model(folder, device, allow_import), inputs[0], **options)
    if isinstance(run := as_run(folder, device, allow_import=allow_import), Pretrained):
        raise TaskwiseError(
            f"--support is for a table's run. First: taskwise adapt {folder} SUPPORT --out MODEL"
        )
    return run.predict_partitioned(support, inputs[0], **options)


def forecasts(history: str, **options: Any) -> "dd.DataFrame":
    """Give the lazy forecasts of a table's series. The `options` are those of `taskwise.forecast`."""
    from taskwise.distributed.frames import as_dask

    expected = [options["target"], options["order"], *options.get("task", ())]
    return as_dask(taskwise.forecast(as_dask(history, expected), **options))


def write(
    lazy: Callable[[], "dd.DataFrame"],
    scheduler: str | None,
    out: Path | None,
    write_csv: Callable[["pd.DataFrame", Path | None], None],
) -> None:
    """Compute a table on the scheduler. Workers write a folder of Parquet, and CSV comes to this process."""
    from taskwise.distributed.cluster import connected, write_parquet
    from taskwise.storage import require_free, require_new

    folder = None if out is None or out.suffix.lower() == ".csv" else out
    if out is not None:
        (require_new if folder is None else require_free)(out)
    with connected(scheduler):
        if folder is None:
            write_csv(lazy().compute(), out)
        else:
            write_parquet(lazy(), folder)
