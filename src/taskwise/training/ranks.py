"""Communication between the processes (*ranks*) that torchrun starts. With one process it is a no-op."""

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
    """The processes that train one run together: there are `count` of them, and this one is `rank`."""

    rank: int = 0
    count: int = 1

    @classmethod
    def join(cls, device: torch.device) -> Self:
        """Join the process group if torchrun started this process, and otherwise return a group of one."""
        if int(os.environ.get("WORLD_SIZE", "1")) == 1 or _apart.get():
            return cls()
        if not dist.is_initialized():
            if device.type == "cuda":
                torch.cuda.set_device(device)
            # The timeout can be long: a rank that dies closes its sockets, which is noticed at once.
            backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"
            dist.init_process_group(backend, timeout=timedelta(hours=24))
            atexit.register(dist.destroy_process_group)
        return cls(dist.get_rank(), dist.get_world_size())

    @property
    def writes(self) -> bool:
        """Whether this is the one rank that writes files."""
        return self.rank == 0

    def share(self, items: np.ndarray) -> np.ndarray:
        """Return this rank's contiguous slice of the items, which may be empty."""
        return items if self.count == 1 else np.array_split(items, self.count)[self.rank]

    def sum(self, tensors: Sequence[Tensor]) -> None:
        """Replace each tensor in place by its sum over the ranks, using a single all-reduce."""
        if self.count == 1 or not tensors:
            return
        first = tensors[0]
        device = "cpu" if first.device.type == "mps" else first.device  # gloo cannot reach MPS
        dtype = first.dtype if first.is_floating_point() else torch.long
        flat = torch.cat([tensor.reshape(-1).to(device, dtype) for tensor in tensors])
        with _reporting_lost_ranks():
            dist.all_reduce(flat)
        for tensor, total in zip(tensors, flat.split([t.numel() for t in tensors]), strict=True):
            tensor.copy_(total.view(tensor.shape))

    def average(self, buffers: Iterable[Tensor]) -> None:
        """Make buffers equal on all ranks, in place: floats are averaged, and integers are rank 0's."""
        if self.count > 1:
            parts = [b.mul_(1 / self.count if b.is_floating_point() else self.writes) for b in buffers]
            for floating in (True, False):
                self.sum([buffer for buffer in parts if buffer.is_floating_point() == floating])

    def any(self, *flags: bool) -> list[bool]:
        """Return, for each flag, whether it is true on any rank."""
        if self.count == 1:
            return list(flags)
        votes = torch.tensor(flags, dtype=torch.float32)
        self.sum([votes])
        return votes.bool().tolist()

    def gather(self, value: T) -> list[T]:
        """Return every rank's value, in the order of the ranks."""
        values: list[Any] = [value] * self.count
        if self.count > 1:
            with _reporting_lost_ranks():
                dist.all_gather_object(values, value)
        return values

    def first(self, value: T) -> T:
        """Return rank 0's value on every rank."""
        return self.gather(value if self.writes else None)[0]  # type: ignore[return-value]


ALONE = Ranks()


@contextmanager
def apart() -> Iterator[None]:
    """Make `Ranks.join` return a group of one inside this block, so that each rank trains its own run."""
    token = _apart.set(True)
    try:
        yield
    finally:
        _apart.reset(token)


@contextmanager
def _reporting_lost_ranks() -> Iterator[None]:
    """Turn the failure of a collective operation into an error that says another rank has stopped."""
    try:
        yield
    except RuntimeError as error:
        raise TaskwiseError(
            "Another rank has stopped. See its message, and start again with --resume."
        ) from error
