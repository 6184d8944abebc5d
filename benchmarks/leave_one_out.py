"""Leave-one-out at m = 50 for 32 tasks: in closed form, and by refitting, each refit batched over tasks."""

from dataclasses import replace

import torch
from timing import race
from torch import Tensor, nn

from taskwise import Examples, MetaLearner
from taskwise.learners import Problem, Prototype, Ridge

TASKS, SHOTS, FEATURES = 32, 50, 40


def compare(kind: type, targets: Tensor, outputs: int | None) -> None:
    support, problem = Examples.of(torch.randn(TASKS, SHOTS, FEATURES), targets), Problem(FEATURES, outputs)
    meta = MetaLearner(nn.Identity(), kind(problem), problem)

    def closed() -> Tensor:
        return meta.leave_one_out(support, support.mask)

    def refits() -> Tensor:
        folds = [replace(support, mask=support.mask & (torch.arange(SHOTS) != j)) for j in range(SHOTS)]
        return torch.cat([meta.fit(fold)(support.inputs[:, j : j + 1]) for j, fold in enumerate(folds)], 1)

    answers = [work() if outputs else work().log_softmax(2) for work in (closed, refits)]
    torch.testing.assert_close(*answers, rtol=1e-3, atol=1e-3)
    race(f"{kind.__name__}, equal values", {"closed form": closed, "refits": refits}, rounds=21)


if __name__ == "__main__":
    with torch.no_grad():
        compare(Ridge, torch.randn(TASKS, SHOTS), 1)
        compare(Prototype, torch.arange(SHOTS).remainder(5).expand(TASKS, -1), None)
