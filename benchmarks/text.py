"""Few-shot text classification: `text.py [PART]...`, where each part is one of the functions below.

Supports are drawn from the training rows, with the seeds 0 to 4. Intervals are over those draws.
"""

import sys
from functools import cache

import numpy as np
import pandas as pd
from text_data import COLUMNS, DRAWS, MINILM, draw, out_of_scope, percent, some_classes, split

import taskwise

OTHERS = ["hf:intfloat/e5-small-v2", "hf:sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"]
LARGER = "hf:sentence-transformers/all-mpnet-base-v2"

opened = cache(taskwise.load)  # an open encoder embeds each text once


def accuracy_of(model: taskwise.Model, queries: pd.DataFrame) -> float:
    return float(np.mean(model.predict(queries) == queries["label"]))


def report(title: str, encoder: str, train: pd.DataFrame, queries: pd.DataFrame) -> None:
    for shots in (1, 5):
        models = (opened(encoder).adapt(draw(train, shots, seed), **COLUMNS) for seed in range(DRAWS))
        print(f"{title}, {encoder}, {shots} shots: {percent([accuracy_of(m, queries) for m in models])}")


@cache
def minilm_model(name: str, shots: int, seed: int) -> taskwise.Model:
    return opened(MINILM).adapt(draw(split(name, "train"), shots, seed), **COLUMNS)


def encoders() -> None:
    """What the default was chosen on: validation rows of 30 classes of clinc150, and huffpost's five."""
    intents, news = some_classes(split("clinc150", "val"), 30), draw(split("huffpost", "val"), 120, 0)
    train = split("clinc150", "train")
    for encoder in (MINILM, *OTHERS):
        report("clinc150 validation", encoder, train[train["label"].isin(intents["label"])], intents)
        report("huffpost validation", encoder, news.groupby("label").head(40), news.groupby("label").tail(80))


def accuracy() -> None:
    """All classes and all test rows."""
    for name in ("banking77", "clinc150"):
        for shots in (1, 5):
            scores = [
                accuracy_of(minilm_model(name, shots, seed), split(name, "test")) for seed in range(DRAWS)
            ]
            print(f"{name}, {shots} shots: {percent(scores)}")


def unlabelled() -> None:
    """All classes at five shots, with 3,000 other training rows as unlabelled texts.

    Uneven classes have shares from a Dirichlet(0.5) distribution, which also weigh the test rows.
    """
    for name in ("banking77", "clinc150"):
        train, test = split(name, "train"), split(name, "test")
        for is_uneven in (False, True):
            gains = []
            for seed in range(DRAWS):
                support, random = draw(train, 5, seed), np.random.default_rng(seed)
                rest, counts = train.drop(support.index), train["label"].value_counts()
                shares = pd.Series(random.dirichlet([0.5] * len(counts)) if is_uneven else 1.0, counts.index)
                keys = (
                    random.exponential(size=len(rest))
                    / (shares / counts**is_uneven)[rest["label"]].to_numpy()
                )
                pile = rest.iloc[np.argsort(keys)[:3000]]
                helped = opened(MINILM).adapt(support, **COLUMNS, unlabelled=pile[["text"]])
                right = [
                    model.predict(test) == test["label"] for model in (helped, minilm_model(name, 5, seed))
                ]
                gains.append(np.average(right[0] * 1.0 - right[1], weights=shares[test["label"]]))
            print(f"{name}, uneven={is_uneven}: adds {percent(gains)}", flush=True)


def strangers() -> None:
    """Abstaining on clinc150 at five shots: by default, and at a level that validation rows choose."""

    def turned_away(rows: pd.DataFrame, level: float) -> list[float]:
        models = (minilm_model("clinc150", 5, seed) for seed in range(DRAWS))
        tables = (model.predict_table(rows, level=level, abstain=True) for model in models)
        return [float(np.mean(table["prediction"] == "none of these")) for table in tables]

    validation = split("clinc150", "val")
    chosen = next(n / 100 for n in range(90, 100) if max(turned_away(validation, n / 100)) <= 0.1)
    for level in sorted({0.9, chosen}):
        caught, lost = turned_away(out_of_scope("test"), level), turned_away(split("clinc150", "test"), level)
        print(f"clinc150 at level {level}: catches {percent(caught)}, turns away {percent(lost)}")


def larger() -> None:
    """All of banking77's classes. To save time, each has 10 rows to draw supports from, and 10 queries."""
    train, test = draw(split("banking77", "train"), 10, 0), draw(split("banking77", "test"), 10, 0)
    for encoder in (MINILM, OTHERS[0], LARGER):
        report("banking77 subset", encoder, train, test)


def meta_training() -> None:
    """`fit` on huffpost's 25 other classes, scored on its 16 test ones. Each class has 150 headlines."""
    seen = draw(pd.concat([split("huffpost", "train"), split("huffpost", "val")]), 150, 0)
    run = taskwise.fit(seen, **COLUMNS, set={"data.held_out": (0.2, 0.0)})
    for shots in (1, 5):
        print(run.evaluate(draw(split("huffpost", "test"), 150, 0), shots=shots))


if __name__ == "__main__":
    parts = {
        part.__name__: part for part in (encoders, accuracy, unlabelled, strangers, larger, meta_training)
    }
    for part in sys.argv[1:] or parts:
        parts[part]()
