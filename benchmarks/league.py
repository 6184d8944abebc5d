"""The league: `fit`'s defaults against tuned peers on real tables, on tasks that no method has seen.

    python benchmarks/league.py taskwise
    PYTHONPATH=RELEASE/src python benchmarks/league.py release
    python benchmarks/league.py lightgbm
    python benchmarks/league.py gpboost
    python benchmarks/league.py gpboost_skewed
    python benchmarks/league_report.py

Each method's answers are kept in the folder that TASKWISE_LEAGUE names, and a table that is there is skipped.
`gpboost` has a Gaussian likelihood. `gpboost_skewed` plays only counts, with a negative binomial likelihood,
and amounts, with a lognormal one.
"""

import argparse
import os
import time
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pandas as pd
from league_tables import LEVELS, SHOTS, TABLES, Predict, Table, answers, tens

CACHE = Path(os.environ.get("TASKWISE_LEAGUE", Path.home() / ".cache" / "taskwise-league"))
DRAWS = 5


def fit_taskwise(table: Table, train: pd.DataFrame, support: str) -> Predict:
    """Whichever taskwise is on the path, with its defaults."""
    import taskwise

    run = taskwise.fit(
        train,
        task=table.task,
        target=table.target,
        order=table.order if support == "first" else None,
        forecast=False,  # training has seen the queries' times, in other tasks
        problem="classification" if table.classes else None,
        set={"data.categorical": list(table.codes)},
    )

    def predict(given: pd.DataFrame, asked: pd.DataFrame) -> pd.DataFrame:
        model = run.adapt(given if len(given) else train.head(1))  # other tasks get the prior
        if table.classes:
            return pd.DataFrame(model.predict_proba(asked), columns=model.classes_)
        if not hasattr(model, "predict_distribution"):  # the release
            return model.predict_table(asked, level=0.9)[["prediction", "lower", "upper"]]
        answer, groups = model.predict_distribution(asked), tens(table, asked)
        said = pd.DataFrame(answer.quantile(LEVELS), columns=LEVELS).assign(prediction=answer.mean)
        if len(given) != 5 * given[table.task].nunique() or given.empty:  # totals are scored at five shots
            return said
        total = answer.total(groups)
        ends = pd.DataFrame(total.quantile([0.05, 0.95]), list(total.keys), ["total_lower", "total_upper"])
        return said.join(ends.loc[groups].reset_index(drop=True))

    return predict


def fitted(method: str, table: Table, train: pd.DataFrame) -> Iterator[tuple[str, Predict, float]]:
    """For each way of picking the support: the method, and the CPU seconds that fitting or tuning it took."""
    shared = 0.0
    if method.startswith("gpboost"):
        from league_gpboost import Search

        skewed = {"count": "negative_binomial", "amount": "lognormal"}
        likelihood = skewed[table.kind] if method == "gpboost_skewed" else "gaussian"
        started = time.process_time()
        fit = Search(table, train, "bernoulli_logit" if table.classes else likelihood).best
        shared = time.process_time() - started
    elif method == "lightgbm":
        from league_lightgbm import tuned

        fit = partial(tuned, table, train)
    else:
        fit = partial(fit_taskwise, table, train)
    for support in table.supports:
        started = time.process_time()
        yield support, fit(support), shared + time.process_time() - started


def play(method: str, table: Table) -> None:
    path = CACHE / method / f"{table.name}.csv"
    if path.exists() or (method == "gpboost_skewed" and table.kind == "number"):
        return
    train, unseen = table.split()
    results = []
    for support, predict, seconds in fitted(method, table, train):
        for shots in SHOTS:
            said = answers(table, predict, unseen, support, shots, DRAWS)
            results.append(said.assign(support=support, seconds=seconds))
        print(f"{method} on {table.name}, {support} rows as support: {seconds:.0f} CPU seconds", flush=True)
    path.parent.mkdir(parents=True, exist_ok=True)
    pd.concat(results).to_csv(path.with_suffix(".partial"), index=False)
    path.with_suffix(".partial").rename(path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("method", choices=["taskwise", "release", "gpboost", "gpboost_skewed", "lightgbm"])
    parser.add_argument("tables", nargs="*", help="Only these tables.")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for table in TABLES:
        if table.name in arguments.tables or not arguments.tables:
            play(arguments.method, table)
