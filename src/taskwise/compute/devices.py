"""Which device to compute on, and in what precision."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from itertools import chain

import torch
from torch import Tensor, nn

from taskwise.compute.console import note
from taskwise.compute.probes import lacking_operation
from taskwise.errors import TaskwiseError

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # from glibc's malloc.h


def pick_device(name: str = "auto", second_order: bool = False) -> torch.device:
    """Return the device of this name, after checking that it works. Under torchrun, `cuda` is this rank's.

    Args:
        name: PyTorch's name for it, or `auto`: CUDA, else MPS if it can do the job, else the CPU.
        second_order: Whether the job differentiates a network twice.
    """
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if _can_use_mps(second_order) else "cpu"
    if name == "cuda":
        name = f"cuda:{os.environ.get('LOCAL_RANK', '0')}"
    try:
        device = torch.device(name)
        torch.empty(1, device=device)
    except (RuntimeError, AssertionError) as error:
        cause = str(error).splitlines()[0]
        raise TaskwiseError(f"Device {name!r} cannot be used here ({cause}). Pass --device auto.") from None
    return device


def _can_use_mps(second_order: bool) -> bool:
    if not torch.backends.mps.is_available():
        return False
    if int(os.environ.get("WORLD_SIZE", "1")) > 1:
        note("Computing on the CPU, as the ranks of torchrun would have to share the one MPS device.")
        return False
    if lacking := lacking_operation("mps", second_order):
        note(
            f"Computing on the CPU, as PyTorch {torch.__version__} cannot do {lacking} on MPS. "
            "Upgrade it, or insist with --device mps."
        )
    return not lacking


def upload(tensor: Tensor, device: torch.device) -> Tensor:
    """Move a tensor to a device. On CUDA the copy is queued, so the host does not wait for earlier work."""
    if device.type == "cuda" and tensor.is_cpu:
        return tensor.contiguous().pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


@contextmanager
def on_the_cpu(module: nn.Module) -> Iterator[None]:
    """Move the module to the CPU, and afterwards back to where it was."""
    device = device_of(module)
    module.cpu()
    try:
        yield
    finally:
        module.to(device)


def device_of(module: nn.Module) -> torch.device:
    """The device that holds the module's tensors, or the CPU if it has none."""
    return next(chain(module.parameters(), module.buffers()), torch.empty(0)).device


@cache
def reuse_freed_memory() -> None:
    """Have glibc keep up to 1 GB of freed memory. `TASKWISE_MALLOC=system` leaves it alone.

    By default it hands every large tensor back to the kernel, and a convolutional network then spends
    much of each step on page faults for the same activations again. This changes the whole process, so the
    command calls it and the library does not.
    """
    if platform.libc_ver()[0] == "glibc" and os.environ.get("TASKWISE_MALLOC") != "system":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**30)


def precise(tensor: Tensor) -> Tensor:
    """Convert a tensor to the type that solvers work in: float64, or float32 on MPS, which has no float64."""
    return tensor.float() if tensor.device.type == "mps" else tensor.double()
