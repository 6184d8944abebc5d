"""The processes that torchrun starts. With one process, all of this does nothing."""

import atexit
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Self, TypeVar

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from taskwise.errors import TaskwiseError

T = TypeVar("T")

_apart: ContextVar[bool] = ContextVar("apart", default=False)


@dataclass(frozen=True)
class Ranks:
    """This process's `rank` among the `count` that work together."""

    rank: int = 0
    count: int = 1

    @classmethod
    def join(cls, device: torch.device) -> Self:
        """Meet the other ranks, if torchrun started this process."""
        if int(os.environ.get("WORLD_SIZE", "1")) == 1 or _apart.get():
            return cls()
        if not dist.is_initialized():
            if device.type == "cuda":
                torch.cuda.set_device(device)
            # A dead rank closes its sockets and is noticed at once; a slow one may be waited for long.
            backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"
            dist.init_process_group(backend, timeout=timedelta(hours=24))
            atexit.register(dist.destroy_process_group)
        return cls(dist.get_rank(), dist.get_world_size())

    @property
    def writes(self) -> bool:
        """Whether this is the one rank that writes files."""
        return self.rank == 0

    def share(self, items: np.ndarray) -> np.ndarray:
        """This rank's consecutive share, which may be empty."""
        return items if self.count == 1 else np.array_split(items, self.count)[self.rank]

    def sum(self, tensors: Sequence[Tensor]) -> None:
        """Replace each tensor by its sum over the ranks, in one message."""
        if self.count == 1 or not tensors:
            return
        first = tensors[0]
        place = "cpu" if first.device.type == "mps" else first.device  # gloo cannot reach MPS
        kind = first.dtype if first.is_floating_point() else torch.long
        flat = torch.cat([tensor.reshape(-1).to(place, kind) for tensor in tensors])
        with _contact():
            dist.all_reduce(flat)
        for tensor, total in zip(tensors, flat.split([t.numel() for t in tensors]), strict=True):
            tensor.copy_(total.view(tensor.shape))

    def average(self, buffers: Iterable[Tensor]) -> None:
        """Running statistics are averaged; counters are rank 0's."""
        if self.count > 1:
            kept = [b.mul_(1 / self.count if b.is_floating_point() else self.writes) for b in buffers]
            for floating in (True, False):
                self.sum([buffer for buffer in kept if buffer.is_floating_point() == floating])

    def any(self, *flags: bool) -> list[bool]:
        """For each flag, whether any rank has raised it."""
        if self.count == 1:
            return list(flags)
        votes = torch.tensor(flags, dtype=torch.float32)
        self.sum([votes])
        return votes.bool().tolist()

    def gather(self, value: T) -> list[T]:
        """Every rank's value, in the order of the ranks."""
        values: list[Any] = [value] * self.count
        if self.count > 1:
            with _contact():
                dist.all_gather_object(values, value)
        return values

    def first(self, value: T) -> T:
        """Rank 0's value, on every rank."""
        return self.gather(value if self.writes else None)[0]  # type: ignore[return-value]


ALONE = Ranks()


@contextmanager
def apart() -> Iterator[None]:
    """Within this, `Ranks.join` meets no one: each rank trains a run of its own."""
    token = _apart.set(True)
    try:
        yield
    finally:
        _apart.reset(token)


@contextmanager
def _contact() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise TaskwiseError(
            "Another rank has stopped. See its message, and start again with --resume."
        ) from error
