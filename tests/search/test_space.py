"""Describing a space, and drawing from it."""

import numpy as np
import pandas as pd
import pytest

from taskwise import TaskwiseError
from taskwise.search.conditions import inferred_conditions
from taskwise.search.describing import read_space
from taskwise.search.space import Choice, Range

SPACE = {
    "decay": {"low": 0.0, "high": 1.0, "step": 0.3, "when": {"width": (64, 512)}},
    "width": {"low": 1, "high": 512, "log": True, "when": {"kind": ["net", None]}},
    "kind": ["net", "tree", None, [8, 8]],
    "rate": {"low": 1e-6, "high": 1.0, "log": True},
    "heat": (20.0, 120.0),
    "pressure": 3,
}


def test_rows_keep_to_their_ranges_scales_and_conditions():
    space, random = read_space(SPACE)[0], np.random.default_rng(0)
    codes = space.drawn(4000, random)
    for rows in map(space.table, (codes, space.near(codes, np.full(4000, 0.3), random))):
        assert (rows["width"].notna() == rows["kind"].map(lambda kind: kind in ("net", None))).all()
        assert (rows["decay"].notna() == (rows["width"].fillna(0) >= 64)).all()
        assert set(rows["decay"].dropna()) == {0.0, 0.3, 0.6, 0.9}
        assert rows["width"].dtype == "Int64"
        assert rows["width"].min() == 1
        assert np.log10(rows["rate"]).mean() == pytest.approx(-3, abs=0.15)
        assert rows["heat"].between(20, 120).all()
        assert (rows["heat"] == rows["heat"].round(2)).all()
        assert set(rows["pressure"]) == {3}


def test_a_file_says_the_same_as_a_dict(tmp_path):
    lines = [
        "heat = [20.0, 120.0]",
        "n = [1, 8]",
        "size = [1, 2, 4]",
        "pair = {choices = [1, 8], when = {size = 2}}",
    ]
    (tmp_path / "space.toml").write_text("\r\n".join(lines), "utf-8-sig")
    same = {
        "heat": (20.0, 120.0),
        "n": (1, 8),
        "size": [1, 2, 4],
        "pair": {"choices": [1, 8], "when": {"size": 2}},
    }
    assert read_space(tmp_path / "space.toml") == (read_space(same)[0], ["heat", "n"])


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ({}, "each setting by its name"),
        ("absent.toml", "Cannot read the space absent.toml"),
        ({"a": (2.0, 1.0)}, "range of 'a' is empty"),
        ({"a": (0, np.inf)}, "'a' needs finite numbers"),
        ({"a": (1, 2, 3)}, "'a' must be two numbers"),
        ({"a": []}, "'a' has no choices"),
        ({"a": {"low": 1}}, "'a' needs both ends"),
        ({"a": {"low": 0, "hihg": 1}}, "Did you mean 'high'"),
        ({"a": {"low": 0, "high": 1, "log": True}}, "needs a range above 0"),
        ({"a": {"low": 0, "high": 1, "step": 0}}, "step of 'a'"),
        ({"a": {"choices": [1], "when": {"b": 1}}}, "no setting 'b'"),
        (
            {"a": {"choices": [1], "when": {"b": "y"}}, "b": ["x"]},
            "'b' is 'y', which the space does not allow",
        ),
        ({"a": {"choices": [1], "when": {"a": 1}}}, "depend on each other"),
    ],
)
def test_a_bad_space_is_named(space, message):
    with pytest.raises(TaskwiseError, match=message):
        read_space(space)


def test_conditions_are_found_in_earlier_trials():
    random = np.random.default_rng(0)
    trials = pd.DataFrame({"kind": random.choice(["a", "b"], 200), "layers": random.integers(1, 5, 200)})
    trials = trials.assign(third=np.where((trials["kind"] == "a") & (trials["layers"] >= 3), 1.0, np.nan))
    trials = trials.assign(luck=np.where(random.random(200) < 0.5, 1.0, np.nan))
    domains = {"kind": Choice(["a", "b", "c"]), **dict.fromkeys(["layers", "third", "luck"], Range(1, 4))}
    expected = {"kind": Choice(["a", "c"]), "layers": Range(2.5, np.inf)}
    assert inferred_conditions("third", domains, trials) == expected
    assert inferred_conditions("luck", domains, trials) == {}
