import pytest
from made import make_photos, make_table

import taskwise

MARKUP = "<b>$x_{</b>"


def test_a_page_of_10000_tasks_is_small_and_users_text_stays_text(table_run, tmp_path):
    table = make_table(10_000, 4).assign(shop=lambda rows: rows["shop"] + MARKUP)
    table.loc[5, "sales"] += 30
    model = taskwise.load(table_run).adapt(table)
    page = taskwise.write_report(model, data=table.drop(columns="sales"), out=tmp_path / "page.html")
    text = page.read_text()
    assert page.stat().st_size < 1_000_000
    assert "12 most unusual of 10,000 tasks" in text
    assert "<td>row 5</td>" in text
    assert "<b>" not in text
    assert "&lt;b&gt;" in text


def test_the_least_sure_photos_are_shown(photo_run, cli, tmp_path):
    photos = make_photos(tmp_path / "photos")
    cli("adapt", photo_run, photos, "--out", tmp_path / "model")
    assert cli("report", tmp_path / "model", "--data", photos).code == 0
    assert (tmp_path / "model" / "report.html").read_text().count("<figure") == 12
    with pytest.raises(taskwise.TaskwiseError, match="takes --data"):
        taskwise.write_report(photo_run, data=photos, out=tmp_path / "page.html")
