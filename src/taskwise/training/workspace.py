"""A run's folder while it is being trained: its lock, the request that started it, and its checkpoints."""

import json
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from taskwise.errors import TaskwiseError, listing
from taskwise.storage import atomic_file, exclusive, read_json, require_free, write_json
from taskwise.storage.atomic import LOCK
from taskwise.training.loop import Outcome
from taskwise.training.ranks import ALONE, Ranks

_REQUEST, _CHECKPOINTS = "request.json", "checkpoints"


@dataclass(frozen=True)
class Workspace:
    """The folder in which a training keeps what it needs to resume. If `folder` is None, nothing is kept.

    Only the first rank touches the folder, and it shares what it reads with the others.
    """

    folder: Path | None = None
    ranks: Ranks = ALONE

    def checkpoint(self, name: str) -> Path | None:
        """Return the path of the checkpoint of the training with this name."""
        return None if self.folder is None else self.folder / _CHECKPOINTS / f"{name}.safetensors"

    def within(self, name: str) -> "Workspace":
        """Return the workspace of a subfolder."""
        return Workspace(None if self.folder is None else self.folder / name, self.ranks)

    def as_out(self) -> dict[str, Any]:
        """Return the arguments that make `fit` write to this folder, and resume what it finds there."""
        return {"out": self.folder, "resume": self.folder is not None}

    def holds(self, name: str) -> bool:
        """Return whether the folder has this file."""
        return self.ranks.first(self.folder is not None and (self.folder / name).exists())

    def decided(self, name: str, decide: Callable[[], Any]) -> Any:
        """Return the value stored under `name`, or else call `decide` and store its result.

        A resumed run so keeps its earlier decisions, such as the candidates that the defaults gave.
        """
        if (value := self._stored_decision(name)) is None:
            value = self.ranks.first(decide())
            if self.folder is not None and self.ranks.writes:
                write_json(self.folder / _CHECKPOINTS / f"{name}.json", {"value": value})
        return value

    def fixed_steps(self) -> Any:
        """Return the number of steps that the folder fixed for a timed run, or None.

        Only the checkpoints of an earlier release have one, since a timed run now follows the clock.
        """
        return self._stored_decision("steps")

    def _stored_decision(self, name: str) -> Any:
        """Return the value that `decided` stored under this name, or None."""
        if self.folder is None or not self.holds(path := f"{_CHECKPOINTS}/{name}.json"):
            return None
        return self.ranks.first(read_json(self.folder / path)["value"] if self.ranks.writes else None)

    def watcher(self, tensorboard: bool, after: Outcome | None = None) -> Callable[[Outcome], None] | None:
        """Return a `Plan.watch` function that writes a run's history to `metrics.csv`.

        With `tensorboard` it writes events too. `after` is the outcome of any earlier phases.
        """
        folder = self.folder
        if folder is None:
            return None
        writer = _summary_writer() if tensorboard else None

        def watch(outcome: Outcome) -> None:
            outcome = outcome if after is None else after.followed_by(outcome)
            rows = outcome.table()
            with atomic_file(folder / "metrics.csv") as partial:
                rows.to_csv(partial, index=False)
            if writer:
                with writer(folder / "tensorboard") as board:
                    for name, value in rows.iloc[-1].drop("step").items():
                        board.add_scalar(name, value, outcome.step)

        return watch

    def finish(self, write: Callable[[Path], None]) -> None:
        """Call `write` to store the result in the folder, and only then delete the checkpoints."""
        if self.folder is not None and self.ranks.writes:
            write(self.folder)
            shutil.rmtree(self.folder / _CHECKPOINTS, ignore_errors=True)


def _summary_writer() -> Any:
    try:
        from torch.utils.tensorboard import SummaryWriter
    except ImportError:
        raise TaskwiseError("training.tensorboard needs TensorBoard: pip install tensorboard.") from None
    return SummaryWriter


@contextmanager
def workspace(
    out: str | Path | None, request: Mapping[str, Any], resume: bool, ranks: Ranks = ALONE
) -> Iterator[Workspace]:
    """Lock the folder `out`, and yield its workspace.

    `request` holds the data's fingerprint and every setting that the user gave. It is stored, and a run may
    only be resumed with the same one. If input is refused before any training, the folder is removed again,
    so that it does not block the corrected command.
    """
    if out is None:
        if resume:
            raise TaskwiseError("There is nothing to resume without the folder of the run. Pass --out.")
        yield Workspace(None, ranks)
        return
    folder, request = Path(out), json.loads(json.dumps(request, default=str))
    with ExitStack() as held:
        if ranks.writes:
            started = (folder / _REQUEST).exists()
            if not started:
                require_free(folder)
            held.enter_context(exclusive(folder))
            if started and resume:
                _require_same(folder, read_json(folder / _REQUEST)["request"], request)
            else:
                require_free(folder, "Pass --resume to go on with it, or choose another --out")
                write_json(folder / _REQUEST, {"request": request})
        try:
            yield Workspace(folder, ranks)
        except TaskwiseError:
            if ranks.writes and _is_unused(folder):
                shutil.rmtree(folder / _CHECKPOINTS, ignore_errors=True)
                (folder / _REQUEST).unlink(missing_ok=True)
                held.close()  # Windows cannot delete a lock file while it is held
                with suppress(OSError):
                    (folder / LOCK).unlink(missing_ok=True)
                    folder.rmdir()
            raise


def _require_same(folder: Path, before: Mapping[str, Any], now: Mapping[str, Any]) -> None:
    """Raise an error that names every difference between the stored request and the new one."""

    def change(key: str) -> str:
        return f"{key} (was {before.get(key, 'not set')}, is {now.get(key, 'not set')})"

    keys = [key for key in sorted({*before, *now}) if before.get(key) != now.get(key)]
    if changed := ["the data" if key == "data" else change(key) for key in keys]:
        raise TaskwiseError(
            f"Cannot resume {folder}, because this changed: {listing(changed, 8)}. Restore it, or start anew "
            "with another --out."
        )


def _is_unused(folder: Path) -> bool:
    """Return whether no training has written weights or metrics to the folder."""
    return not any(folder.rglob("*.safetensors")) and not any(folder.rglob("*.csv"))
