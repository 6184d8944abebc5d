"""How the command handles warnings, standard output and Ctrl-C."""

import _thread
import io
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any

from taskwise.errors import TaskwiseError, TaskwiseWarning


@contextmanager
def printed_warnings() -> Iterator[None]:
    """Print each of taskwise's warnings once, as a plain line. Of several ranks, only the first prints."""
    shown, usual = set(), warnings.showwarning

    def show(message: Any, category: type[Warning], *others: Any, **named: Any) -> None:
        if category is not TaskwiseWarning:
            usual(message, category, *others, **named)
        elif str(message) not in shown and os.environ.get("RANK", "0") == "0":
            shown.add(str(message))
            print(f"Warning: {message}", file=sys.stderr)

    with warnings.catch_warnings():
        warnings.simplefilter("always", TaskwiseWarning)
        warnings.showwarning = show
        yield


class _CheckedFile(io.FileIO):
    """A file on which a failed write, as to a full disk or a closed pipe, raises a `TaskwiseError`."""

    def write(self, content: Any) -> int:
        try:
            return super().write(content)
        except OSError as error:
            raise TaskwiseError(
                f"The output is incomplete: {error.strerror}. Send it where all of it can be written."
            ) from None


@contextmanager
def checked_output() -> Iterator[None]:
    """Write redirected output in UTF-8, and fail unless all of it is written.

    Python's own stream uses the locale's encoding, and when it is unbuffered it ignores a partial write.
    """
    output, errors = sys.__stdout__, sys.__stderr__
    if errors is not None and not errors.isatty():
        errors.reconfigure(encoding="utf-8", errors="backslashreplace")
    if sys.stdout is None:
        raise TaskwiseError("Standard output is closed. Send it to a file or to the null device.")
    if output is None or output.isatty() or sys.stdout is not output:
        yield
        return
    buffered = io.BufferedWriter(_CheckedFile(output.fileno(), "w", closefd=False))
    with io.TextIOWrapper(buffered, "utf-8", "surrogateescape") as stream, redirect_stdout(stream):
        yield


@contextmanager
def reliable_interrupts() -> Iterator[None]:
    """Make sure that one Ctrl-C stops the command, by raising it again each second until it does.

    Python drops a `KeyboardInterrupt` that is raised inside a finaliser, and some imports swallow it too.
    """
    pressed, ended = threading.Event(), threading.Event()

    def repeat() -> None:
        while not ended.wait(1):
            _thread.interrupt_main()

    def interrupt(number: int, frame: object) -> None:
        if not pressed.is_set():
            pressed.set()
            threading.Thread(target=repeat, daemon=True).start()
        elif ended.is_set() or isinstance(sys.exception(), KeyboardInterrupt):  # let the cleanup finish
            return
        raise KeyboardInterrupt

    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    finally:
        ended.set()
        signal.signal(signal.SIGINT, signal.default_int_handler)
        if pressed.is_set():  # the interrupt may have been turned into another error, such as ImportError
            raise KeyboardInterrupt
