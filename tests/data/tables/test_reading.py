import csv
import io

import numpy as np
import pandas as pd
import pytest
from made import make_table

import taskwise
from taskwise import TaskwiseError, TaskwiseWarning
from taskwise.data.tables.files import read_table
from taskwise.data.tables.output import to_csv

NEW = make_table(tasks=2, rows=6, seed=2, first=7)


TEXT = NEW.to_csv(index=False)


SAVED = {
    "semicolons and decimal commas": NEW.to_csv(index=False, sep=";", decimal=",").encode(),
    "tabs in UTF-16": NEW.to_csv(index=False, sep="\t").encode("utf-16"),
    "BOM and CRLF": TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
    "Windows-1252 title": f"Ventes d'été\n\n{TEXT}".encode("cp1252"),
    "blank lines": TEXT.replace("\n", "\n\n").encode(),
    "spaces and case": TEXT.replace("shop,price", " Shop , PRICE").replace("weekend", " Weekend ").encode(),
    "reordered": NEW[["sales", "day", "shop", "price"]].to_csv(index=False).encode(),
    "parquet": NEW.to_parquet(),
}


@pytest.fixture(scope="module")
def run(table_run):
    return taskwise.load(table_run)


@pytest.mark.parametrize("how", [*SAVED, "xlsx"])
def test_each_way_of_saving_gives_the_same_predictions(run, how, tmp_path):
    path = tmp_path / ("table.xlsx" if how == "xlsx" else "table.csv")
    NEW.to_excel(path, index=False) if how == "xlsx" else path.write_bytes(SAVED[how])
    model = run.adapt(path)
    assert model.tasks_ == ["007", "008"]
    np.testing.assert_allclose(model.predict(path), run.adapt(NEW).predict(NEW))


@pytest.mark.parametrize("spelling", ["", "NA", "n/a", "NULL", "-", "#N/A"])
def test_spellings_of_missing(run, spelling):
    model, row = run.adapt(NEW), NEW.iloc[:1]
    assert model.predict(row.assign(price=spelling)) == model.predict(row.assign(price=np.nan))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TEXT.replace(str(NEW["price"][0]), "cheap"), "'cheap' in row 2"),
        (TEXT.replace("price", "cost"), "lacks the columns price"),
        (TEXT.replace("day", "price"), "more than one column"),
        ("shop;price;day;sales\n1;1,250;weekday;50\n", "fraction or thousands"),
        ("shop,price,day,sales\n", "no rows"),
        ("", "is empty"),
    ],
)
def test_what_cannot_be_read_is_named(run, text, message, tmp_path):
    (tmp_path / "table.csv").write_text(text)
    with pytest.raises(TaskwiseError, match=message):
        run.adapt(tmp_path / "table.csv")


def test_an_unseen_category_is_named_and_counts_as_the_average(run):
    model, row = run.adapt(NEW), NEW.iloc[:1]
    with pytest.warns(TaskwiseWarning, match="holiday"):
        unseen = model.predict(row.assign(day="holiday"))
    assert model.predict(row.assign(day="weekday")) < unseen < model.predict(row.assign(day="weekend"))


def test_text_stays_text_in_the_csv(run, cli, tmp_path):
    run.adapt(NEW).save(tmp_path / "model")
    NEW.assign(note="=SUM(A1)", price=-1.5).drop(columns="sales").to_csv(tmp_path / "new.csv", index=False)
    written = pd.read_csv(
        io.StringIO(cli("predict", tmp_path / "model", tmp_path / "new.csv").out), dtype=str
    )
    assert list(written.columns) == ["shop", "price", "day", "note", "prediction", "lower", "upper"]
    assert written.iloc[0, [0, 1, 3]].tolist() == ["007", "-1.5", "'=SUM(A1)"]


def test_awkward_cells_read_back_as_written():
    texts = ['say "a, b"', "two\nlines", "-", "-1,5", "é", " =1+1", "@home", "-2+3", None]
    written = to_csv(pd.DataFrame({"=name": texts, "number": [1e-9, *[0.1] * 7, np.nan]}))
    header, *rows = csv.reader(io.StringIO(written))
    assert header == ["'=name", "number"]
    assert [row[0] for row in rows] == [*texts[:5], "' =1+1", "'@home", "'-2+3", ""]
    assert (float(rows[0][1]), rows[1][1], rows[-1][1]) == (1e-9, "0.1", "")


def test_a_fence_and_a_row_of_totals_are_not_rows(tmp_path):
    (path := tmp_path / "pasted.csv").write_text("```csv\nshop,sales\na,1\nb,2\nTotal,3\n```\n")
    with pytest.warns(TaskwiseWarning, match=r"row 5 .* summary"):
        assert read_table(path).to_dict("list") == {"shop": ["a", "b"], "sales": ["1", "2"]}
