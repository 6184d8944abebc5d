import numpy as np
import pytest
import torch

from taskwise.inference.batches import gathered


@pytest.mark.parametrize("direction", [1, -1])
def test_batches_are_gathered_by_task_and_padded_to_the_largest(direction):
    narrow = {"rows": torch.tensor([[1.0], [2.0]]), "shots": torch.tensor([10, 20])}
    wide = {"rows": torch.tensor([[3.0, 4.0]]), "shots": torch.tensor([30])}
    whole = gathered([(np.array([2, 0]), narrow), (np.array([1]), wide)][::direction], 3)
    assert whole["rows"].tolist() == [[2, 0], [3, 4], [1, 0]]
    assert whole["shots"].tolist() == [20, 30, 10]
