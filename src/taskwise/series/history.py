"""Series on a grid of regular steps, each in units of its own."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import torch
from torch import Tensor


class Seasons(NamedTuple):
    """How many steps the short season and the long one have, such as 7 and 365 days. 1 stands for none."""

    short: int = 1
    long: int = 1

    @property
    def memory(self) -> int:
        """How many of a series' latest steps are read."""
        return max(360, 6 * max(self))

    @property
    def window(self) -> int:
        """On how many of a series' latest observations levels and trends are smoothed and scored."""
        return min(max(128, 2 * max(self)), 336)


@dataclass(frozen=True)
class History:
    """B series of T steps. Each ends with its own latest observation, so the padding is at the start.

    Attributes:
        values: (B, T) the observations divided by `size`, and 0 where there are none.
        seen: (B, T), true where there is an observation.
        end: (B,) the number of each series' last step, on the clock that all of them share.
        size: (B,) each series' mean absolute value in the user's units.
        grain: (B,) 1 / `size` for a series of whole numbers, and 0 for any other.
    """

    values: Tensor
    seen: Tensor
    end: Tensor
    size: Tensor
    grain: Tensor

    @classmethod
    def of(cls, values: Tensor, steps: Tensor, mask: Tensor, memory: int) -> Self:
        """Place (B, N) values at their steps, in any order. Those that share a step are averaged."""
        end = steps.masked_fill(~mask, -(2**40)).amax(1).where(mask.any(1), 0)
        ages = end[:, None] - steps
        mask = mask & (ages < memory)
        ages, values = ages.where(mask, 0), values.where(mask, 0)
        grid = values.new_zeros(len(values), int(ages.max()) + 1)
        counts = grid.scatter_add(1, ages, mask.to(values.dtype))
        means = grid.scatter_add(1, ages, values) / counts.clamp_min(1)
        return cls.on_grid(means.flip(1), counts.flip(1) > 0, end)

    @classmethod
    def on_grid(cls, values: Tensor, seen: Tensor, end: Tensor) -> Self:
        """Take series that are already aligned, in the user's units."""
        values = values.where(seen, 0)
        size = values.abs().sum(1) / seen.sum(1).clamp_min(1)
        is_whole = ((values - values.round()).abs() < 1e-3).all(1) & (values.abs().amax(1) > 0.5)
        divisor = size.where(size > 0, 1)
        return cls((values / divisor[:, None]).float(), seen, end, size, (is_whole / divisor).float())

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, series: Tensor | slice) -> Self:
        return replace(self, **{name: getattr(self, name)[series] for name in self.__dataclass_fields__})

    def to(self, device: torch.device) -> Self:
        """Return the same series on that device, which need not have double precision."""
        tensors = {name: getattr(self, name) for name in self.__dataclass_fields__} | {
            "size": self.size.float()
        }
        return replace(self, **{name: tensor.to(device) for name, tensor in tensors.items()})

    @cached_property
    def counts(self) -> Tensor:
        """(B,) the number of observations."""
        return self.seen.sum(1)

    @cached_property
    def spans(self) -> Tensor:
        """(B,) the number of steps from the first observation to the last."""
        return self.seen.cummax(1).values.sum(1)

    @cached_property
    def is_amount(self) -> Tensor:
        """(B,) true for a series that has never been negative. Its season may multiply its level."""
        return (self.values >= 0).all(1)

    @cached_property
    def times(self) -> Tensor:
        """(T,) each column's step, counted from the last one."""
        return torch.arange(1 - self.values.shape[1], 1, device=self.values.device)

    def latest(self, count: int) -> tuple[Tensor, Tensor]:
        """Return the (B, W) columns of each series' last `count` observations, and which are not padding."""
        width = max(1, min(count, int(self.counts.max())))
        columns = self.seen.to(torch.int8).argsort(dim=1, stable=True)[:, -width:]
        return columns, self.seen.gather(1, columns)
