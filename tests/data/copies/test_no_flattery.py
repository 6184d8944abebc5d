"""Whatever is repeated at random, no score improves beyond its interval.

Targets and labels are mostly noise, so that the only way to score better is to have seen the answer.
"""

import numpy as np
import pandas as pd
import pytest
from made import QUICK
from PIL import Image

import taskwise

SEEDS = (1, 2)


def repeated(count, random):
    """Each position once, and a random half or more of them up to four times, in a random order."""
    times = 1 + (random.random(count) < random.uniform(0.5, 1)) * random.integers(1, 4, count)
    return random.permutation(np.arange(count).repeat(times))


def assert_no_better(copied, clean):
    gain = copied.mean - clean.mean if clean.metric == "accuracy" else clean.mean - copied.mean
    assert gain <= clean.ci95, f"{clean.mean:.3f} ± {clean.ci95:.3f} became {copied.mean:.3f}"


def shops(random, count=40):
    """A shop's `size` says nothing about its level, but would let a model know the shop again."""
    shop = np.arange(count).repeat(8)
    table = pd.DataFrame({"shop": shop, "size": random.normal(size=count)[shop]})
    table[["price", "rain"]] = random.normal(size=(len(shop), 2))
    return table.assign(sales=random.normal(size=count)[shop] + random.normal(size=len(shop)))


def fitted(table, **options):
    return taskwise.fit(
        table, task="shop", target="sales", steps=20, set=QUICK | {"data.folds": 3}, **options
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_repeated_rows(seed):
    random = np.random.default_rng(seed)
    table = shops(random)
    table = table.assign(sales=table["sales"] > 0) if seed % 2 else table
    copies = table.iloc[repeated(len(table), random)].reset_index(drop=True)
    copies.loc[::2, "price"] = copies["price"].round(5)
    clean, copied = (fitted(rows).evaluate(shots=5, episodes=200) for rows in (table, copies))
    assert_no_better(copied, clean)


@pytest.mark.parametrize("seed", SEEDS)
def test_repeated_tasks(seed):
    random = np.random.default_rng(seed)
    table, new = shops(random), shops(random, 20)
    order = repeated(40, random)
    copies = pd.concat(table[table["shop"] == shop].assign(shop=n) for n, shop in enumerate(order))
    run = fitted(table)
    assert_no_better(fitted(copies).evaluate(shots=1, episodes=200), run.evaluate(shots=1, episodes=200))
    mixed = pd.concat([new, copies.assign(shop=copies["shop"] + 20)])
    assert_no_better(*(run.evaluate(rows, shots=1, episodes=200) for rows in (mixed, new)))


@pytest.mark.parametrize("seed", SEEDS)
def test_repeated_images(seed):
    random = np.random.default_rng(seed)
    pixels, labels = random.uniform(30, 220, (96, 16, 16, 3)), np.arange(96) // 6
    rows = repeated(96, random)

    def score(pixels, labels):
        images = [Image.fromarray(image.astype(np.uint8)) for image in pixels]
        settings = QUICK | {"encoder.width": 8, "data.held_out": (0.2, 0.5)}
        run = taskwise.fit((images, labels), steps=2, shots=2, set=settings)
        return run.evaluate(ways=3, shots=3, queries=3, episodes=200)

    noisy = pixels[rows] + random.normal(0, 2, pixels[rows].shape)
    assert_no_better(score(noisy, labels[rows]), score(pixels, labels))


@pytest.mark.parametrize("seed", SEEDS)
def test_repeated_texts(seed, tmp_path):
    pytest.importorskip("transformers")
    from made_text import TOPICS, make_sentence_model

    random, encoder = np.random.default_rng(seed), taskwise.load(make_sentence_model(tmp_path))
    texts, labels = [" ".join(random.choice(TOPICS, 5)) for _ in range(100)], np.arange(100) // 10
    rows = repeated(100, random)
    respelled = [random.choice([texts[n], texts[n].upper(), texts[n].replace(" ", "  ")]) for n in rows]
    copied, clean = (
        taskwise.evaluate(encoder, data, ways=3, shots=5, episodes=200)
        for data in ((list(map(str, respelled)), labels[rows]), (texts, labels))
    )
    assert_no_better(copied, clean)
