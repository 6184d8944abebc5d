"""Parsing linear inequalities."""

import math

import numpy as np
import pytest

from taskwise import TaskwiseError
from taskwise.search.requirements import parse_requirements

NAMES = {name: name for name in ("yield", "e", "K", "k", "Temp (°C)", "hold time", "hold")}


@pytest.mark.parametrize(
    ("text", "weights", "low", "high"),
    [
        ("yield>=80", {"yield": 1}, 80, math.inf),
        (
            "1e-3 * e + K - k <= 2 * (1 - yield) / 4",
            {"e": 0.001, "K": 1, "k": -1, "yield": 0.5},
            -math.inf,
            0.5,
        ),
        (" 20 ≤ temp (°c) ≤ 80", {"Temp (°C)": -1}, -80, -20),
        ("hold_time + `hold` >= −3", {"hold time": 1, "hold": 1}, -3, math.inf),
    ],
)
def test_the_weights_and_the_bounds(text, weights, low, high):
    (parsed,) = parse_requirements([text], NAMES)
    assert (parsed.weights, parsed.low, parsed.high) == (weights, low, high)


def test_strict_bounds_rounding_and_unused_settings():
    values = {"K": np.array([0.1, 0.3, np.nan, np.nan]), "k": np.array([0.2, 0.1, 0.5, np.nan])}
    broken = {
        text: parse_requirements([text], NAMES)[0].is_broken(values, 1e-12).tolist()
        for text in ("K + k <= 0.3", "K + k > 0.4")
    }
    assert broken == {"K + k <= 0.3": [False, True, True, False], "K + k > 0.4": [True, True, False, False]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("yeild >= 1", "no column 'yeild'. Did you mean 'yield'"),
        ("print(K) <= 1", "no column 'print'"),
        ("K(1) <= 1", "may only add columns"),
        ("K.k <= 1", "may only add columns"),
        ("K * k <= 1", "may only add columns"),
        ("K ** 2 <= 1", "may only add columns"),
        ("K / 0 <= 1", "may only add columns"),
        ("K == 1", "no inequality"),
        ("K <= 0,5", "no comparison"),
        ("K <= 5%", "cannot be read"),
        ("K - K <= 1", "needs a column"),
        ("K <= 1e999", "finite numbers"),
        ("5 <= K <= 3", "Nothing meets '5 <= K <= 3'"),
        (3, "is text"),
    ],
)
def test_what_is_no_linear_inequality_is_named(text, message):
    with pytest.raises(TaskwiseError, match=message):
        parse_requirements([text], NAMES)
