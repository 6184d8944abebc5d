"""Notes and progress bars, on standard error. `TASKWISE_QUIET=1` turns them off."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

_LOG_SECONDS = 30
_console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
_bar_is_showing: ContextVar[bool] = ContextVar("bar_is_showing", default=False)


def _is_quiet() -> bool:
    return os.environ.get("TASKWISE_QUIET", "0") != "0" or os.environ.get("RANK", "0") != "0"


def note(text: str) -> None:
    """Tell the user something that is neither a result nor a warning."""
    if not _is_quiet():
        _console.print(text)


@contextmanager
def progress(label: str, total: int, done: float = 0) -> Iterator[Callable[..., None]]:
    """Show a progress bar, and yield the function `advance(amount=1, status=None)` that moves it.

    Of nested bars only the outermost shows. Without a terminal, a line is logged every 30 seconds instead.
    """
    if _is_quiet() or _bar_is_showing.get():
        yield lambda amount=1, status=None: None
        return
    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        TextColumn("{task.fields[status]}", markup=False),
        console=_console,
        transient=True,
        disable=not _console.is_terminal,
    )
    task = bar.add_task(label, total=total, status="")
    bar.update(task, completed=done)
    started = logged = time.monotonic()

    def advance(amount: float = 1, status: str | None = None) -> None:
        nonlocal logged
        bar.advance(task, amount)
        if status is not None:
            bar.update(task, status=status)
        now = time.monotonic()
        if bar.disable and now - logged > _LOG_SECONDS:
            logged, state = now, bar.tasks[0]
            left = (now - started) * (total - state.completed) / max(state.completed - done, 1e-9)
            remaining = timedelta(seconds=round(left))
            note(f"{label}: {state.completed / total:.0%}, {remaining} left. {state.fields['status']}")

    token = _bar_is_showing.set(True)
    try:
        with bar:
            yield advance
    finally:
        _bar_is_showing.reset(token)
