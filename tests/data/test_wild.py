import numpy as np
import pytest

from taskwise import TaskwiseWarning
from taskwise.config import DataConfig
from taskwise.data.reading import read
from taskwise.data.wild import wild_values

RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("real", "wild"),
    [
        (RANDOM.normal(50, 5, 1000), [9999, -999, 1e300]),
        (RANDOM.normal(50, 5, 100), [-999.9] * 300),
        (RANDOM.integers(1, 6, 100), [99] * 10),
        (RANDOM.uniform(0, 5000, 100), [-99]),
        (RANDOM.lognormal(0, 2, 2000), []),
        (np.append(np.zeros(500), [1, 2, 40]), []),
        ([199, 299, 499, 999], []),
        (np.arange(120), []),
        ([np.nan, 3], []),
    ],
)
def test_codes_and_slips_are_wild_and_heavy_tails_are_not(real, wild):
    assert wild_values(np.append(real, wild)).tolist() == [False] * len(real) + [True] * len(wild)


def test_a_task_on_another_scale_is_not_wild():
    values, tasks = np.append(RANDOM.normal(size=1000), [5e3, 6e3, 7e3]), np.append(np.zeros(1000), [1] * 3)
    assert wild_values(values).sum() == 3 and not wild_values(values, tasks).any()


def test_arrays_lose_their_wild_values_but_keep_their_fingerprint():
    x, y, tasks = RANDOM.normal(size=(100, 2)), RANDOM.normal(size=100), np.arange(100) // 10
    x[3, 1], y[5] = -999, 9999
    with (
        pytest.warns(TaskwiseWarning, match="row 3, column 1"),
        pytest.warns(TaskwiseWarning, match="in row 5"),
    ):
        data = read((x, y, tasks), DataConfig())
    assert len(data) == 99 and np.abs(data.inputs).max() < 5
    assert data.fingerprint == read((x, y, tasks), DataConfig(keep_wild=True)).fingerprint


def test_an_order_for_arrays_is_not_ignored_in_silence():
    with pytest.warns(TaskwiseWarning, match="mean nothing for arrays of numbers: order"):
        read((np.eye(4), [0, 0, 1, 1]), DataConfig(order="time"))
