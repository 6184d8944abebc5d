"""Copies in a support neither narrow its intervals nor improve its leave-one-out score."""

import numpy as np
import pandas as pd
import pytest
from made import QUICK, make_table
from PIL import Image

import taskwise
from taskwise.data.copies import times_given
from taskwise.data.rows import Rows

NEW = make_table(tasks=2, rows=6, seed=1)


def fitted(table):
    settings = QUICK | {"data.folds": 0}
    return taskwise.fit(table, task="shop", target="sales", learner="gp", steps=3, set=settings)


def coarsened(table):
    return table.assign(price=table["price"].round(), sales=table["sales"].round())


@pytest.mark.parametrize(
    ("rows", "coarse", "expected"),
    [
        ([0, 1, 0, 2], False, [2, 1, 0, 1]),
        ([0, 1, 0, 2], True, [1, 1, 1, 1]),
        ([0, 0, 1, 1], True, [1, 1, 1, 1]),
        ([0, 1, 0, 2] * 3, True, [3, 3, 3, 3] + [0] * 8),
    ],
)
def test_a_coarse_support_keeps_its_real_repeats(rows, coarse, expected):
    values = np.array(rows, float)
    assert times_given(Rows(values[:, None], np.zeros(len(rows), int), values), coarse).tolist() == expected


@pytest.mark.parametrize("form", [lambda table: table, coarsened], ids=["fine", "coarse"])
def test_a_tripled_support_gives_the_clean_answers_and_updates_as_if_given_at_once(form, tmp_path):
    run, new = fitted(form(make_table(tasks=12))), form(NEW)
    clean, tripled = run.adapt(new), run.adapt(pd.concat([new] * 3))
    np.testing.assert_allclose(tripled.predict_interval(new), clean.predict_interval(new), rtol=1e-5)
    assert str(tripled.notes) == str(clean.notes)

    tripled.save(tmp_path / "model")
    more = pd.concat([new.iloc[:2], form(make_table(tasks=1, rows=2, seed=2))])
    updated, at_once = (
        taskwise.load(tmp_path / "model").update(more),
        run.adapt(pd.concat([new] * 3 + [more])),
    )
    np.testing.assert_allclose(updated.predict_interval(new), at_once.predict_interval(new), rtol=1e-5)


def test_a_burst_of_photos_counts_once(photo_run):
    random = np.random.default_rng(0)
    shots = np.tile(random.uniform(20, 230, (6, 16, 16, 3)), (3, 1, 1, 1))
    images = [Image.fromarray(shot.astype(np.uint8)) for shot in shots + random.normal(0, 2, shots.shape)]
    run, labels = taskwise.load(photo_run), list("aaabbb" * 3)
    np.testing.assert_allclose(
        run.adapt((images, labels)).predict_proba(images),
        run.adapt((images[:6], labels[:6])).predict_proba(images),
        atol=1e-5,
    )
