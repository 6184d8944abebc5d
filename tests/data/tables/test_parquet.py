import pandas as pd
import pytest

from taskwise.data.tables.files import read_table
from taskwise.distributed.frames import as_dask

ROWS = pd.DataFrame({"the shop": ["007", "7", "08"], "year": [2023, 2024, 2024], "y": [1.0, 2.0, 3.0]})
readers = pytest.mark.parametrize("read", [read_table, lambda path: as_dask(path).compute()])


@readers
@pytest.mark.parametrize("folders", [["the shop"], ["year", "the shop"], ["year"]])
def test_ids_in_the_names_of_folders_keep_their_zeros(read, folders, tmp_path):
    ROWS.to_parquet(folder := tmp_path / "day=1", partition_cols=folders)
    rows = read(folder).sort_values("y")
    assert set(rows) == set(ROWS)
    assert rows["the shop"].tolist() == ["007", "7", "08"]
    assert rows["year"].astype(int).tolist() == [2023, 2024, 2024]


@readers
def test_a_column_that_the_files_hold_too_is_read_from_them(read, tmp_path):
    for year, rows in ROWS.groupby("year"):
        (tmp_path / f"year={year}").mkdir()
        rows.to_parquet(tmp_path / f"year={year}" / "rows.parquet", index=False)
    assert sorted(read(tmp_path)["year"]) == [2023, 2024, 2024]


@readers
def test_one_file_takes_no_column_from_the_folder_that_it_lies_in(read, tmp_path):
    (tmp_path / "day=1").mkdir()
    ROWS.to_parquet(tmp_path / "day=1" / "rows.parquet")
    assert list(read(tmp_path / "day=1" / "rows.parquet")) == list(ROWS)
