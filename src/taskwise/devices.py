"""Which device to compute on, and in what precision."""

import ctypes
import os
import platform
from functools import cache

import torch
from torch import Tensor

from taskwise.errors import TaskwiseError

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # from glibc's malloc.h


def pick_device(name: str = "auto") -> torch.device:
    """`auto` is CUDA, else MPS, else the CPU. Under torchrun, `cuda` is this rank's card."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    if name == "cuda":
        name = f"cuda:{os.environ.get('LOCAL_RANK', '0')}"
    try:
        device = torch.device(name)
        torch.empty(1, device=device)
    except (RuntimeError, AssertionError) as error:
        cause = str(error).splitlines()[0]
        raise TaskwiseError(f"Device {name!r} cannot be used here ({cause}). Pass --device auto.") from None
    if device.type == "cpu":
        reuse_freed_memory()
    return device


@cache
def reuse_freed_memory() -> None:
    """Have glibc keep up to 1 GB of freed memory. `TASKWISE_MALLOC=system` leaves it alone.

    By default it hands every large tensor back to the kernel, and a convolutional network then spends
    much of each step on page faults for the same activations again.
    """
    if platform.libc_ver()[0] == "glibc" and os.environ.get("TASKWISE_MALLOC") != "system":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**30)


def precise(tensor: Tensor) -> Tensor:
    """The tensor in the best precision that its device has: solvers work in this."""
    return tensor.float() if tensor.device.type == "mps" else tensor.double()
