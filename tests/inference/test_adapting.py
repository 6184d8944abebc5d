import pytest
import torch
from made import QUICK, make_clusters

import taskwise


def test_adapt_refuses_a_solution_that_did_not_converge():
    run = taskwise.fit(
        make_clusters(width=3),
        encoder="identity",
        learner="svm",
        steps=0,
        set=QUICK | {"encoder.unit_length": False, "encoder.neck": False},
    )
    huge = 1e8 * torch.randn(25, 3, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    with pytest.raises(taskwise.TaskwiseError, match=r"did not converge|not finite"):
        run.adapt((huge, torch.arange(25) % 5))
