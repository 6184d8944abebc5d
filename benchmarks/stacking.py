"""120 sine runs of Shu's five-step solver: as one stacked model, and one at a time in plain PyTorch."""

from itertools import count, product

import torch
from timing import DEVICE, race
from torch import nn
from torch.nn.functional import mse_loss

from taskwise.defaults.recipes import recipe_settings
from taskwise.fitting.preparing import Prepared
from taskwise.studies.frozen_tasks import Batch, FrozenOptions, frozen_config

STEPS, PLAIN_STEPS = 320, 4
CELLS = list(product(range(10), (100, 1000, 3333, 10_000), ((5, 5), (5, 1), (1, 5))))


class PlainRun:
    def __init__(self, tasks: int, shots: int, queries: int) -> None:
        self.body = nn.Sequential(nn.Linear(1, 40), nn.ReLU(), nn.Linear(40, 40), nn.ReLU()).to(DEVICE)
        self.outer, self.shots, self.steps = torch.optim.Adam(self.body.parameters(), 1e-3), shots, count()
        x = 10 * torch.rand(tasks, shots + queries, 1) - 5
        y = (10 * torch.rand(tasks, 1, 1) - 5) * torch.sin(x + torch.pi * torch.rand(tasks, 1, 1))
        self.x, self.y = x.to(DEVICE), y.to(DEVICE)

    def step(self) -> None:
        task, shots = next(self.steps) % len(self.x), self.shots
        features, y, head = self.body(self.x[task]), self.y[task], nn.Linear(40, 1, bias=False).to(DEVICE)
        inner, support = torch.optim.Adam(head.parameters(), 0.01), features[:shots].detach()
        for _ in range(5):
            inner.zero_grad()
            mse_loss(head(support), y[:shots]).backward()
            inner.step()
        self.outer.zero_grad()
        mse_loss(features[shots:] @ head.weight.detach().T, y[shots:]).backward()
        self.outer.step()


def main() -> None:
    configs = [
        frozen_config(
            *(FrozenOptions(seeds=10), tasks, 100, recipe_settings("shu-bilevel")),
            {"seed": seed, "episodes.shots": shots, "episodes.queries": queries},
        )
        for seed, tasks, (shots, queries) in CELLS
    ]
    job, steps = Batch(configs, Prepared.of_family("sine"), DEVICE).job(), count()
    plain = [PlainRun(tasks, *sizes) for _, tasks, sizes in CELLS]
    times = race(
        f"{len(CELLS)} runs, {STEPS} steps stacked and {PLAIN_STEPS} plain",
        {
            "stacked": lambda: [job.step(next(steps)) for _ in range(STEPS)],
            "plain": lambda: [run.step() for run in plain for _ in range(PLAIN_STEPS)],
        },
    )
    fast, slow = len(CELLS) * STEPS / times["stacked"], len(CELLS) * PLAIN_STEPS / times["plain"]
    print(f"  task-steps a second: {fast:,.0f} against {slow:,.0f}, {fast / slow:.0f}x")


if __name__ == "__main__":
    main()
