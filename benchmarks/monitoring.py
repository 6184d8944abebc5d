"""How often `monitor` raises a false alarm, and how often it catches a planted shift, from 200 rows.

    python benchmarks/monitoring.py tables [NAME...]
    python benchmarks/monitoring.py text

A table's run is fitted to 70% of its tasks, and a model is adapted to five rows of each other task: random
ones or, in a second run with `order`, the first; or to none. The monitored rows are 200 of those tasks' other
rows, with their labels. A forecast is fitted and adapted to the first 85% of the times, and monitors
the rest.

A planted shift adds or subtracts one standard deviation of the training rows, in the target or in one column
of numbers other than the order. It counts as caught only if `monitor` names that column.
"""

import argparse
import os
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from league_tables import SET_ASIDE, TABLES, Table
from text_data import COLUMNS, MINILM, draw, out_of_scope, some_classes, split

import taskwise
from taskwise.evaluation.intervals import wilson

CACHE = Path(os.environ.get("TASKWISE_MONITORING", Path.home() / ".cache" / "taskwise-monitoring"))
ROWS, SHOTS = 200, 5
CALENDARS = (
    "au_imports",
    "berkeley_sensors",
    "bird_counts",
    "gapminder",
    "orange_juice",
    "pm10_germany",
    "prescriptions",
)


def fitted(table: Table, train: pd.DataFrame, use: str, default: bool) -> taskwise.Run:
    """A short ridge, a short default forecast or, if asked for, the whole default. Runs stay in `CACHE`."""
    folder = CACHE / f"{table.name}-{use}{'-default' * default}"
    if (folder / "run.json").exists():
        return taskwise.load(folder)
    ridge = {"learner.name": "ridge", "encoder.name": "identity", "training.steps": 50}
    short = ({"training.steps": 20} if use == "forecast" else ridge) | {"data.folds": 3}
    run = taskwise.fit(
        train,
        task=table.task,
        target=table.target,
        order=None if use == "random" else table.order,
        forecast=use == "forecast",
        problem="classification" if table.classes else None,
        set={"data.categorical": list(table.codes)} | ({} if default else short),
    )
    run.save(folder)
    return run


def draws(table: Table, use: str, count: int, seed: int, default: bool) -> Iterator[tuple]:
    """Yield the training rows, a model, and rows that it has not seen."""
    train, unseen = table.split()
    if use == "forecast":
        rows = pd.concat([train, unseen])
        is_past = rows[table.order] <= np.quantile(rows[table.order].unique(), 0.85)
        train, unseen = rows[is_past], rows[~is_past]
    run, rest = fitted(table, train, "random" if use == "none" else use, default), unseen
    model = run.adapt(train if use == "forecast" else None)
    for number in range(1000 * seed, 1000 * seed + count):
        if use in table.supports:
            drawn = unseen.sample(frac=1, random_state=number)
            ranked = drawn.sort_values(table.order, kind="stable") if use == "first" else drawn
            support = ranked.groupby(table.task).head(SHOTS)
            model, rest = run.adapt(support), unseen.drop(index=support.index)
        yield train, model, rest.sample(min(ROWS, len(rest)), random_state=number)


def table_trials(table: Table, use: str, count: int, seed: int, default: bool) -> Iterator[dict]:
    """Monitor each draw as it is, with a shifted column, and with a shifted target."""
    random = np.random.default_rng(seed)
    for train, model, rows in draws(table, use, count, seed, default):
        case = {"table": table.name, "use": use, "set aside": table.name in SET_ASIDE}
        found = model.monitor(rows)
        yield case | {
            "trial": "false alarm",
            "alarm": found.drifted,
            "about": "; ".join(map(str, found.alarms)),
        }
        roles = [table.task, table.target, *table.codes, *[table.order] * (use in ("first", "forecast"))]
        deviations = train.drop(columns=roles).std(numeric_only=True).loc[lambda each: each > 0]
        planted = {"column": random.choice(deviations.index)} if len(deviations) else {}
        for trial, column in (planted | ({} if table.classes else {"target": table.target})).items():
            shifted = rows.assign(**{column: rows[column] + random.choice([-1, 1]) * train[column].std()})
            yield case | {"trial": trial, "alarm": column in model.monitor(shifted).columns, "about": column}


def text_trials(count: int, seed: int) -> Iterator[dict]:
    """Monitor test texts as they are, with and without labels, and with a fifth of them out of scope."""
    encoder, train, test = taskwise.load(MINILM), split("clinc150", "train"), split("clinc150", "test")
    for classes, shots in ((10, 5), (30, 5), (150, 5)):
        for number in range(1000 * seed, 1000 * seed + count):
            if classes < 150 or number % 10 == 0:  # each support of all classes serves ten draws
                support = draw(some_classes(train, classes, number), shots, number)
                model = encoder.adapt(support[list(COLUMNS.values())], **COLUMNS)
            rows = test[test["label"].isin(support["label"])].sample(ROWS, random_state=number)
            strangers = out_of_scope("test").sample(ROWS // 5, random_state=number)
            trials = {
                "false alarm": rows[["text"]],
                "false alarm, labelled": rows[["text", "label"]],
                "off topic": pd.concat([rows[len(strangers) :], strangers])[["text"]],
            }
            for trial, given in trials.items():
                found = model.monitor(given)
                yield {"classes": classes, "trial": trial, "alarm": found.drifted, "about": found.alarms}


def share(alarms: pd.Series) -> str:
    """The share of alarms, with an interval that takes the trials to be independent."""
    low, high = wilson(int(alarms.sum()), len(alarms))
    return f"{alarms.mean():.1%} ({low:.1%} to {high:.1%}) of {len(alarms)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", choices=["tables", "text"])
    parser.add_argument("names", nargs="*", help="The tables. By default, all.")
    parser.add_argument("--use", action="append", choices=["random", "first", "none", "forecast"])
    parser.add_argument("--draws", type=int, default=10)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--default", action="store_true", help="Fit with all the defaults.")
    parser.add_argument("--out", type=Path, help="Write every trial to this CSV file.")
    options = parser.parse_args()
    warnings.simplefilter("ignore", taskwise.TaskwiseWarning)
    if options.data == "text":
        trials, groupings = pd.DataFrame(text_trials(options.draws, options.seed)), [["classes"]]
    else:
        tables = [t for t in TABLES if t.name in options.names or not (options.names or t.logged)]
        trials = pd.DataFrame(
            trial
            for table in tables
            for use in (*table.supports, "none", *["forecast"] * (table.name in CALENDARS))
            if use in (options.use or [use])
            for trial in table_trials(table, use, options.draws, options.seed, options.default)
        )
        groupings = [["use"], ["use", "set aside"]]
        print(trials.pivot_table("alarm", ["table", "use"], "trial").astype(float).round(2).to_string())
    for by in groupings:
        print(trials.groupby([*by, "trial"])["alarm"].agg(share).unstack().to_string())
    print(trials.groupby("trial")["alarm"].agg(share).to_string())
    if options.out:
        trials.to_csv(options.out, index=False)


if __name__ == "__main__":
    main()
