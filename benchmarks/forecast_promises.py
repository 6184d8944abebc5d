"""What `evaluate` promises of a forecast, beside what happens afterwards.

Each calendar table is cut at three dates. A default `fit` sees 70% of the tasks up to the cut. The other
tasks then give their last five rows, and are asked about every row within the horizon that was promised.
With `--no-forecast`, `fit` takes the order column for each task's own clock.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from league_tables import TABLES, Table

import taskwise

CALENDARS = ("au_imports", "bird_counts", "gapminder", "orange_juice", "pm10_germany", "prescriptions")
CUTS = (0.6, 0.7, 0.8)
MOST_TASKS = 200


def trial(table: Table, share: float, forecast: bool) -> dict:
    rows = table.whole()
    kept = np.random.default_rng(0).permutation(rows[table.task].unique())[:MOST_TASKS]
    rows = rows[rows[table.task].isin(kept)].sort_values(table.order, kind="stable")
    times = np.unique(rows[table.order])
    past = times[: round(share * len(times))]
    horizon = past[-1] - past[round(0.75 * len(past)) - 1]
    train, unseen = table.hold_out(rows, 0.3)
    columns = {"task": table.task, "target": table.target, "order": table.order}
    run = taskwise.fit(train[train[table.order] <= past[-1]], **columns, forecast=forecast)
    promised = run.evaluate(shots=5, episodes=500).mean

    support = unseen[unseen[table.order] <= past[-1]].groupby(table.task).tail(5)
    later = unseen[table.order].between(past[-1], past[-1] + horizon, inclusive="right")
    asked = unseen[later & unseen[table.task].isin(support[table.task])]
    answers = run.adapt(support).predict_table(asked)
    truths, tasks = answers[table.target], answers[table.task]
    real = np.sqrt(((answers["prediction"] - truths) ** 2).groupby(tasks).mean().mean())
    covered = truths.between(answers["lower"], answers["upper"]).groupby(tasks).mean()
    scores = {"promised": promised, "real": real, "ratio": real / promised, "coverage": covered.mean()}
    return {"table": table.name, "cut": past[-1], **scores, "coverage ±": 1.96 * covered.sem()}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    names = [name for name in sys.argv[1:] if not name.startswith("-")] or CALENDARS
    results = []
    for table in (table for table in TABLES if table.name in names):
        for share in CUTS:
            results.append(trial(table, share, forecast="--no-forecast" not in sys.argv))
            print(results[-1], file=sys.stderr, flush=True)
    print(pd.DataFrame(results).to_string(index=False, float_format="{:.3g}".format))
