import numpy as np
import pandas as pd
import pytest
from made import QUICK

import taskwise
from taskwise import TaskwiseWarning
from taskwise.config import DataConfig
from taskwise.data.reading import fingerprint, read
from taskwise.data.wild import wild_values
from taskwise.errors import quietly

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
    assert fingerprint(data) == fingerprint(read((x, y, tasks), DataConfig(keep_wild=True)))


def test_an_order_for_arrays_is_not_ignored_in_silence():
    with pytest.warns(TaskwiseWarning, match="mean nothing for arrays of numbers: order"):
        read((np.eye(4), [0, 0, 1, 1]), DataConfig(order="time"))


def visits(peaks, rows=4000):
    """Clinics whose visits cost about 100, and the first rows of a shuffle, which cost fifty times that."""
    random = np.random.default_rng(1)
    table = pd.DataFrame({"clinic": np.arange(rows) // 40, "age": random.uniform(20, 80, rows)})
    table["cost"] = random.normal(100, 8, rows)
    large = table.index.isin(random.permutation(rows)[:peaks])
    table.loc[large, "cost"] *= 50
    return table, large


def kept(table):
    with quietly():
        return read(table, DataConfig(task="clinic", target="cost")).inputs


@pytest.mark.parametrize(("peaks", "are_data"), [(1, False), (3, False), (8, True), (20, True)])
def test_large_values_that_recur_are_data(peaks, are_data):
    table, _ = visits(peaks)
    assert len(kept(table)) == len(table) - peaks * (not are_data)


@pytest.mark.parametrize("code", [9999, 8888, 65535, -9998])
def test_a_code_is_left_out_however_often_it_recurs_and_whatever_marks_it(code):
    table, large = visits(20)
    assert len(kept(table.assign(cost=table["cost"].mask(large, code), unbilled=large))) == len(table) - 20


@pytest.mark.parametrize(
    ("peaks", "marker"),
    [
        (1, lambda table, large: np.where(large, "surgery", "visit")),
        (2, lambda table, large: large.astype(int)),
        (3, lambda table, large: table["age"] + 70 * large),
        (1, lambda table, large: table["cost"] / 7 + RANDOM.normal(size=len(table))),
    ],
)
def test_a_few_large_values_that_a_column_explains_are_data(peaks, marker):
    table, large = visits(peaks)
    inputs = kept(table.assign(marker=marker(table, large)))
    assert len(inputs) == len(table) and inputs["marker"].notna().all()


def test_an_identifier_explains_nothing():
    table, _ = visits(2)
    assert len(kept(table.assign(ticket=[f"T{row}" for row in table.index]))) == len(table) - 2


def test_slips_among_real_peaks_are_still_left_out():
    table, large = visits(20)
    table["surgery"], slips = large, [table.index[large][0], table.index[~large][0]]
    table.loc[slips, "cost"] *= 100
    assert table.index.difference(kept(table).index).tolist() == sorted(slips)


def test_an_input_keeps_its_recurring_peaks_and_loses_a_slip():
    table, large = visits(20)
    table = table.rename(columns={"cost": "minutes", "age": "cost"})
    table.loc[table.index[~large][0], "minutes"] = 1e7
    assert kept(table)["minutes"].isna().sum() == 1


def test_an_array_keeps_a_large_input_that_its_target_bears_out():
    x = np.append(RANDOM.uniform(0, 10, 199), 900)[:, None]
    data = read((x, 3 * x[:, 0] + RANDOM.normal(size=200), np.arange(200) // 10), DataConfig())
    assert len(data) == 200 and data.inputs.max() == 900


def test_a_support_keeps_one_peak_of_a_size_that_training_saw_and_loses_a_larger_slip(recwarn):
    table, large = visits(4, rows=40_000)
    table["kind"] = np.where(large, "surgery", "visit")
    run = taskwise.fit(table, task="clinic", target="cost", learner="ridge", steps=2, set=QUICK)
    support = pd.concat([table[~large][:5], table[large][:1]]).assign(clinic="new")
    run.adapt(support)
    assert not any("far from its other values" in str(warning.message) for warning in recwarn)
    with pytest.warns(TaskwiseWarning, match="far from its other values"):
        run.adapt(support.assign(cost=[*support["cost"][:5], 5e5]))
