"""Run by test_ranks, alone and under torchrun."""

import sys
from pathlib import Path

from made import QUICK, make_domains

import taskwise


def work(folder):
    settings = QUICK | {"training.batch": 3, "training.optimizer": "sgd", "validation.select": "last"}
    for learner, regularizer in (("ridge", "diverse"), ("maml", "l2sp")):
        own = settings | {"encoder.width": 4}
        taskwise.fit(
            "sine", out=folder / learner, learner=learner, regularizer=regularizer, steps=12, set=own
        )
    for method in ("agg", "feature-critic"):
        own = {"training.optimizer": "sgd", "protocol.checks": 1}
        taskwise.fit_domains(
            make_domains(), out=folder / method, method=method, holdout="c", steps=6, set=own
        )
    taskwise.study("gap-vs-tasks", out=folder / "study", budget="smoke")


if __name__ == "__main__":
    work(Path(sys.argv[1]))
