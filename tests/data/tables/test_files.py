"""A table's file gives its cells, whatever saved it, or a message that names the cause."""

import json
import warnings

import pandas as pd
import pytest

from taskwise import TaskwiseError, TaskwiseWarning
from taskwise.data.tables import files, frames
from taskwise.data.tables.files import read_table

CELLS = {"shop": ["007", "b", "c"], "price": ["1.5", "2", "-3"], "sales": ["10", "20", "40"]}
TABLE = pd.DataFrame(CELLS)
TEXT = TABLE.to_csv(index=False)


@pytest.fixture
def read(tmp_path):
    def read(content, name="table.csv", expected=()):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / name, expected).to_dict("list")

    return read


@pytest.fixture
def no_warning():
    with warnings.catch_warnings():
        warnings.simplefilter("error", TaskwiseWarning)
        yield


@pytest.mark.parametrize("expected", [(), ("Shop", "sales")])
@pytest.mark.parametrize(
    "content",
    [
        TEXT.replace(",", ";"),
        TEXT.replace(",", "|"),
        TEXT.replace(",", ", "),
        TEXT.replace("\n", "\r"),
        TEXT.replace("\n", ",\n"),
        TEXT.replace("\n", "\n\n  \n"),
        TEXT.replace("\n", ",\n", 1),
        TEXT + "\x1a",
        f"```csv\n{TEXT}```\n",
        TEXT.replace(",", "\t").encode("utf-16"),
        TEXT.encode("utf-16-be"),
        TEXT.encode("utf-8-sig"),
        TABLE.to_csv(index=False, quoting=1),
        TABLE.to_string(index=False),
    ],
)
def test_spellings_that_lose_nothing_are_read_without_a_word(read, no_warning, content, expected):
    assert read(content, expected=expected) == CELLS


@pytest.mark.parametrize("expected", [(), ("shop", "sales")])
@pytest.mark.parametrize(
    ("content", "warning"),
    [
        (f"Sales\n\n{TEXT}", "above its header or below its data: 1"),
        (f"sep=,\n{TEXT}", "above its header"),
        (f"{TEXT},,\n,,\n", "below its data: 5, 6"),
        (f"{TEXT}(3 rows)\n", "below its data: 5"),
        (TABLE.to_csv(), "column 1 .* no name"),
        ('"shop" "price" "sales"\n"1" "007" 1.5 10\n"2" "b" 2 20\n"3" "c" -3 40\n', "no name"),
        ("shop\tprice\tsales\nx\t007\t1.5\t10\ny\tb\t2\t20\nz\tc\t-3\t40\n", "no name"),
        (TEXT.replace("b,", "\ufeffshop,price,sales\nb,"), "repeat its header: 3"),
        (f"{TEXT}Total,0.5,70\n", "row 5 .* summary"),
        (f"{TEXT}Total,,70\nAverage,0.17,23.3\n", "summary"),
    ],
)
def test_what_is_left_out_is_named(read, content, warning, expected):
    with pytest.warns(TaskwiseWarning, match=warning):
        assert read(content, expected=expected) == CELLS


def test_two_columns_saved_with_the_index_keep_their_header(read):
    assert read(TABLE[["shop", "price"]].to_csv()) == {name: CELLS[name] for name in ("shop", "price")}


def test_expected_names_tell_the_header_from_rows_that_are_as_full(read):
    assert read(f"Exported,on,Monday\n{TEXT}", expected=["shop", "sales"]) == CELLS


def test_a_last_category_that_says_average_is_data(read):
    assert read("grade,price\ngood,3\npoor,1\ngood,8\naverage,2\n")["grade"][-1] == "average"


def test_an_empty_row_among_the_data_is_a_row(read):
    assert read("a,b\n1,2\n,\n\n3,4\n") == {"a": ["1", "", "3"], "b": ["2", "", "4"]}
    assert read('a\n1\n\n3\n""\n\n') == {"a": ["1", "", "3", ""]}


@pytest.mark.parametrize("mark", [";", ",", "|", " "])
def test_one_column_of_sentences_is_not_split(read, mark):
    sentences = [f"hello{mark}my card", f"thanks{mark}it came"]
    assert read("\n".join(["text", *sentences]), expected=["text"]) == {"text": sentences}


def test_quotes_hold_separators_line_breaks_and_quotes(read):
    table = pd.DataFrame({"text": ['a, "b"', "two\n\nlines", '5" long'], "label": ["x", "y", "z"]})
    assert read(table.to_csv(index=False)) == table.to_dict("list")


@pytest.mark.parametrize(
    ("encoding", "words"),
    [("cp1251", ["Москва", "Казань"]), ("cp1252", ["Zürich", "5 €"]), ("cp932", ["東京", "大阪"])],
)
def test_an_older_encoding_is_read_and_shown(read, encoding, words):
    content = "shop,sales\n" + "".join(f"{word},{number}\n" for number, word in enumerate(words * 10))
    with pytest.warns(TaskwiseWarning, match=words[0]):
        assert read(content.encode(encoding))["shop"] == words * 10


def test_a_bad_byte_does_not_garble_in_silence(read):
    with pytest.warns(TaskwiseWarning, match="not valid UTF-8"):
        read("shop,sales\nZürich,1\n".encode() + b"Bern\xff,2\n")


@pytest.mark.parametrize("name", ["BMI", "ID3", "PAR1"])
def test_a_header_may_start_as_a_binary_file_does(read, name):
    assert read(f"{name},age\né,2\n") == {name: ["é"], "age": ["2"]}


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zip"])
def test_compressed_files(tmp_path, suffix):
    TABLE.to_csv(path := tmp_path / f"table.csv.{suffix}", index=False)
    assert read_table(path).to_dict("list") == CELLS
    path.write_bytes(path.read_bytes()[:40])
    with pytest.raises(TaskwiseError, match="Cannot read"):
        read_table(path)


def test_json_records(read):
    records = [{"shop": "007", "price": 1.5, "sales": 10}, {"sales": None, "shop": 8}]
    cells = {"shop": ["007", "8"], "price": ["1.5", ""], "sales": ["10", ""]}
    assert read("\n\n".join(map(json.dumps, records)), "table.jsonl") == cells
    assert read(json.dumps(records, indent=1), "table.json") == cells
    with pytest.raises(TaskwiseError, match="record 2"):
        read('{"a": 1}\n{"a": 1,}', "table.jsonl")


def test_the_sheet_with_the_expected_names_is_read(tmp_path):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        pd.DataFrame({"note": ["words"] * 30}).to_excel(book, sheet_name="notes")
        TABLE.to_excel(book, sheet_name="data", index=False, startrow=2, startcol=1)
    with pytest.warns(TaskwiseWarning, match="only 'data'"):
        assert read_table(tmp_path / "book.xlsx", ["shop"]).to_dict("list") == CELLS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TEXT.replace("b,2,20", "b,20"), "Row 3 .* fewer cells"),
        (TEXT.replace("b,2,20", "b,2,5,20"), "Row 3 .* more cells"),
        (TEXT.replace("b,2,20", "b,2,5,"), "Row 3 .* more cells"),
        (TEXT.replace(",", " ").replace("b 2", "b"), "separated by spaces"),
        (TEXT.replace("b,", '"b,'), "unexpected end"),
        (TEXT.replace("b,", '"b,').replace("c,", '"c",'), "line 4"),
        (TEXT.replace("b,", "b" * 200_000 + ","), "shorten the cell"),
        (TEXT.partition("\n")[2], "no header"),
        (TEXT.replace("b,2", "\0\0\0"), "line 3 has a NUL"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "image/png"),
    ],
    ids=lambda value: value[:20],
)
def test_what_cannot_be_read_is_refused_with_its_cause(read, content, message):
    with pytest.raises(TaskwiseError, match=message):
        read(content)


def test_limits(read, monkeypatch, tmp_path):
    monkeypatch.setattr(frames, "MOST_COLUMNS", 2)
    with pytest.raises(TaskwiseError, match="may have 2 columns"):
        read(TEXT)
    monkeypatch.setattr(files, "MOST_UNPACKED_BYTES", 0)
    TABLE.to_csv(tmp_path / "table.csv.gz")
    with pytest.raises(TaskwiseError, match="unpacks to more"):
        read_table(tmp_path / "table.csv.gz")
