"""What one would do without meta-learning. An evaluation scores these on the same episodes."""

from collections.abc import Callable

from torch import Tensor

from taskwise.episodes import Episodes

Baseline = Callable[[Episodes], Tensor]
"""Maps episodes of row numbers, among a pool's `used` rows, to (B, Q, outputs) numbers or logits."""
