"""The base classes of the subcommands, which check repeated flags and tune the process."""

import atexit
import gc
import os
from collections import Counter
from typing import Any

from typer.core import TyperCommand

from taskwise.errors import TaskwiseError


class Command(TyperCommand):
    """A command that refuses a second value for a flag that takes one, where Typer would keep the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Refuse a repeated flag that takes one value, and then parse as usual."""
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for option, count in Counter(given).items():
            is_switch = getattr(option, "is_flag", False) and not option.secondary_opts
            if count > 1 and not option.multiple and not is_switch:
                raise TaskwiseError(
                    f"{option.opts[0]} takes one value, and was given {count} times. Keep one."
                )
        return super().parse_args(ctx, args)


class ComputingCommand(Command):
    """A command that trains or encodes. Unlike a library call it owns the process, so it tunes it."""

    def invoke(self, ctx: Any) -> Any:
        """Set up the memory allocators and the garbage collector, and then run the command."""
        # Arrow's own allocator reserves a gigabyte at once, which counts against a limit such as ulimit's.
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
        # Importing PyTorch creates a million objects that never become garbage. By default the collector
        # scans them repeatedly, and once more at exit, which takes a quarter of a short command's time.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
        from taskwise.compute.devices import reuse_freed_memory

        reuse_freed_memory()
        return super().invoke(ctx)
