import pytest

import taskwise
from taskwise.errors import TaskwiseError


def test_a_sample_can_be_written_again_but_replaces_no_other_file(cli, tmp_path):
    first = cli("example", "shops", "--out", tmp_path)
    assert (first.code, first.out.splitlines()[0]) == (0, str(tmp_path / "shops.csv"))
    assert cli("example", "shops", "--out", tmp_path).code == 0

    (tmp_path / "new_shops.csv").write_text("mine")
    (tmp_path / "shops.csv").unlink()
    with pytest.raises(TaskwiseError, match=r"nothing was written: .*new_shops\.csv"):
        taskwise.example("shops", tmp_path)
    assert (tmp_path / "new_shops.csv").read_text() == "mine"
    assert not (tmp_path / "shops.csv").exists()


def test_an_unknown_name_gets_the_known_ones(cli):
    ended = cli("example", "shop")
    assert ended.code == 2 and "shops" in ended.err
