import numpy as np
import pandas as pd
import pytest

from taskwise.data.task_keys import TaskKeys

SPELLINGS = [
    [7, 100_000],
    np.float32([7, 1e5]),
    ["7.0", "1e+05"],
    [" 7", "100000,0"],
    [7, "100000"],
    pd.Series([7.0, 1e5], dtype="category"),
    pd.Series([7, 100_000], dtype="Int64"),
]


@pytest.mark.parametrize("known", SPELLINGS, ids=str)
def test_every_spelling_of_an_id_finds_its_task(known):
    keys = TaskKeys(TaskKeys.of(known).tolist())
    assert [keys.positions(ids).tolist() for ids in SPELLINGS] == [[0, 1]] * len(SPELLINGS)


def test_ids_that_differ_stay_apart():
    ids = ["007", "7", "1.1", "1.10", "1,000", "1", str(2**60), str(2**60 + 1)]
    assert TaskKeys.of(ids).tolist() == ids


def test_a_date_is_one_task_with_or_without_its_midnight():
    assert TaskKeys(["2024-01-31"]).positions(
        [pd.Timestamp("2024-01-31"), "2024-01-31 00:00:00"]
    ).tolist() == [0, 0]


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA, "", " ", "nan", "NA", "NULL", "None", "#N/A"])
def test_a_missing_id_is_no_task(missing):
    assert TaskKeys.of([1, missing, 2]).isna().tolist() == [False, True, False]


def test_namibia_is_a_task():
    assert TaskKeys.of(["ZA", "NA", "nan"]).fillna("").tolist() == ["ZA", "NA", ""]
    assert TaskKeys(["ZA", "NA"]).positions(["NA"]).tolist() == [1]
