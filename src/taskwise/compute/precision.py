"""When a network runs in bfloat16.

Training and scoring may use it, as they pass over many images. A model adapts and predicts in float32, so
that its answers are the same on every machine and in ONNX.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache

import torch


@cache
def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware computes in bfloat16 itself. Emulating it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    abilities = torch.cpu.get_capabilities()
    return device.type == "cpu" and bool(abilities.get("avx512_bf16") or abilities.get("amx_bf16"))


def is_lowered(mixed: bool, shape: Sequence[int], device: torch.device) -> bool:
    """Whether an encoder of inputs of this shape runs in bfloat16. `mixed` is `training.mixed_precision`.

    Flat inputs stay in float32: their encoder is a layer or two, which would lose digits and gain no time.
    """
    return mixed and len(shape) > 1 and has_bfloat16(device)


def in_precision(mixed: bool, shape: Sequence[int], device: torch.device) -> AbstractContextManager:
    """The autocast context for an encoder's forward pass. Its features come back in float32 either way."""
    return torch.autocast(device.type, torch.bfloat16) if is_lowered(mixed, shape, device) else nullcontext()
