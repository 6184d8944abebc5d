"""Properties of the table reader, over random spellings and random damage.

These are seeded and quick. With TASKWISE_FUZZ=600 in the environment, they fuzz for ten minutes instead.
"""

import csv
import gzip
import io
import os
import time
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from made import QUICK, make_table

import taskwise
from taskwise import TaskwiseError
from taskwise.config import DataConfig
from taskwise.data.formats import format_of
from taskwise.data.reading import read

FUZZ_SECONDS = float(os.environ.get("TASKWISE_FUZZ", "0"))
SETTINGS = settings(
    max_examples=60,
    derandomize=not FUZZ_SECONDS,
    database=None,
    deadline=timedelta(seconds=20) if FUZZ_SECONDS else None,
    suppress_health_check=list(HealthCheck),
)

RANDOM = np.random.default_rng(0)
TABLE = make_table(tasks=8, rows=6).assign(
    shop=np.repeat(np.arange(8) + 1, 6),
    day=RANDOM.choice(["week day", 'the "end", at last', "fête"], 48),
    stock=np.where(np.arange(48) % 7, RANDOM.integers(0, 5000, 48), np.nan),
    date=pd.Timestamp("2024-01-01") + pd.to_timedelta(RANDOM.integers(0, 300, 48), "D"),
    sale=RANDOM.random(48) < 0.5,
)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    TABLE.to_csv(path := tmp_path_factory.mktemp("clean") / "shops.csv", index=False)
    options = QUICK | {"data.folds": 0}
    return taskwise.fit(path, task="shop", target="sales", learner="ridge", steps=5, set=options).adapt(path)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("spellings")


@st.composite
def spelled(draw, rows):
    """The bytes of these rows of the table, as some program or person might have saved them."""

    def one_of(*options):
        return draw(st.sampled_from(options))

    separator, decimal, thousands = one_of(*",;\t| "), one_of(*".,"), one_of("", "other", "\u00a0", "'")
    marks = str.maketrans(
        {".": decimal, ",": ".,".replace(decimal, "") if thousands == "other" else thousands}
    )
    missing, minus, digits = one_of("NA", "n/a", "NULL", "#N/A"), one_of("-", "−"), one_of(4, 6)
    missing = missing if separator == " " else one_of("", missing)
    truths = one_of(("False", "True"), ("FALSE", "TRUE"), ("no", "yes"))
    cells = pd.DataFrame(
        {
            "shop": rows["shop"].map(one_of("{}", "{}.0", " {}").format),
            "price": [f"{v:.{digits}f}".translate(marks).replace("-", minus) for v in rows["price"]],
            "day": rows["day"].map(one_of(str, str.upper, str.title)),
            "stock": [missing if np.isnan(v) else f"{v:,.0f}".translate(marks) for v in rows["stock"]],
            "date": rows["date"].dt.strftime(
                one_of("%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y", "%d %b %Y", "%Y/%m/%d")
            ),
            "sale": [truths[int(value)] for value in rows["sale"]],
        }
    )[draw(st.permutations(["shop", "price", "day", "stock", "date", "sale"]))]
    header = list(map(one_of(str, str.upper, "{} ".format), cells.columns))
    lines = [*one_of([], [["Shops"], []], [["Exported", "today"]]), header, *cells.to_numpy().tolist()]
    lines += one_of([], [[]], [[""] * 6])
    quoting, ending = one_of(csv.QUOTE_MINIMAL, csv.QUOTE_ALL), one_of("\n", "\r\n", "\r")
    csv.writer(text := io.StringIO(), delimiter=separator, quoting=quoting, lineterminator=ending).writerows(
        lines
    )
    return text.getvalue().encode(one_of("utf-8", "utf-8-sig", "utf-16"))


def checked(test):
    """Run a property once, or afresh for its share of the time to fuzz."""
    end = time.process_time() + FUZZ_SECONDS / 3
    test()
    while time.process_time() < end:
        test()


def test_any_spelling_gives_the_clean_predictions_or_a_refusal(model, folder):
    expected, refusals = model.predict(TABLE), []

    @SETTINGS
    @given(st.data(), st.lists(st.integers(0, len(TABLE) - 1), min_size=1, max_size=8), st.booleans())
    def holds(data, rows, compressed):
        content, path = data.draw(spelled(TABLE.iloc[rows])), folder / ("a.csv.gz" if compressed else "a.csv")
        path.write_bytes(gzip.compress(content) if compressed else content)
        try:
            answers = model.predict(path)
        except TaskwiseError as error:
            refusals.append(str(error))
            return
        assert answers.shape == (len(rows),)
        np.testing.assert_allclose(answers, expected[rows], rtol=1e-6)

    checked(holds)
    assert not {refusal for refusal in refusals if "day or the month" not in refusal}  # all else is plain


PIECES = st.one_of(
    st.sampled_from(
        [*'",;\t| \n\r\0.-%:e({[]}', "Total", "1e999", "9999", "99/99/99", "9999-12-31", "```"]
    ).map(str.encode),
    st.binary(max_size=4),
    st.text(max_size=3).map(str.encode),
)


def read_or_refuse(model, path):
    """Go every way that a table goes. Any exception but a TaskwiseError fails the test."""

    def as_training_data():
        config = DataConfig(task="shop", target="stock")
        data = read(path, config)
        format_of(data).warn_of_inputs(data, config)
        return format_of(data).fit(data, config).encode(data.inputs).rows

    for use in (lambda: model.predict(path), as_training_data):
        try:
            result = use()
        except TaskwiseError:
            continue
        assert np.isfinite(result).all()


def test_damaged_text_is_read_or_refused(model, folder):
    clean = spelled(TABLE.iloc[:9]).map(lambda content: ("a.csv", content))
    records = st.just(
        ("a.jsonl", TABLE.iloc[:9].to_json(orient="records", lines=True, date_format="iso").encode())
    )

    @SETTINGS
    @given(clean | records, st.lists(st.tuples(st.floats(0, 1), st.integers(0, 12), PIECES), max_size=4))
    def holds(file, edits):
        name, content = file
        for place, removed, piece in edits:
            start = int(place * len(content))
            content = content[:start] + piece + content[start + removed :]
        (folder / name).write_bytes(content)
        read_or_refuse(model, folder / name)

    checked(holds)


def test_scraps_and_damaged_binary_files_are_read_or_refused(model, folder):
    TABLE.iloc[:9].to_excel(book := io.BytesIO(), index=False)
    files = {
        "a.xlsx": book.getvalue(),
        "a.parquet": TABLE.iloc[:9].to_parquet(),
        "a.csv.gz": gzip.compress(TABLE.iloc[:9].to_csv().encode()),
        "empty.csv": b"",
        "header.csv": b"shop,stock,price\n",
    }

    @SETTINGS
    @given(st.sampled_from(list(files)), st.floats(0, 1), st.lists(PIECES, max_size=25).map(b"".join))
    def holds(name, place, scrap):
        start = int(place * len(files[name])) if name.startswith("a") else len(files[name])
        (folder / name).write_bytes(files[name][:start] + scrap + files[name][start + len(scrap) :])
        read_or_refuse(model, folder / name)

    checked(holds)
