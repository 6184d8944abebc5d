"""Normalised regret on three tables of trials, beside random search, a portfolio and Optuna's samplers.

    python benchmarks/tuning.py --cache FOLDER [TABLE]...
    python benchmarks/tuning.py --latency

Tasks are held out whole, in five folds that each seed draws anew. A run is fitted on the other folds, and
`evaluate --trials` replays its search on all of each held-out task's rows. The history is whole, or a random
fifth of each task's rows, or has each task's scores shuffled. Intervals are 95%, over tasks.
"""

import argparse
import json
import os
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import tuning_optuna
from tuning_tables import TABLES, Table

import taskwise
from taskwise.evaluation.intervals import estimate
from taskwise.evaluation.regret import best_so_far, random_regret, regrets

SEEDS, FOLDS, TRIALS = range(3), 5, (10, 30)
ONE_MODEL = {"data.folds": 0, "data.held_out": (0, 0)}  # calibration has no say in a search
HISTORIES = {
    "whole": lambda past, table, random: past,
    "a fifth": lambda past, table, random: past.groupby(table.task).sample(frac=0.2, random_state=random),
    "shuffled": lambda past, table, random: past.assign(
        **{table.target: past.groupby(table.task)[table.target].transform(random.permutation)}
    ),
}


def folds(names: list[str], seed: int) -> list[list[str]]:
    shuffled = np.random.default_rng(seed).permutation(names).tolist()
    return [shuffled[fold::FOLDS] for fold in range(FOLDS)]


def ours(table: Table, history: str, seed: int, cache: Path) -> dict[str, dict[str, list[float]]]:
    """For each task, the regret after each trial, of the search and of the run's own fixed list."""
    path = cache / f"{table.name}-taskwise-{history}-{seed}.json"
    if not path.exists():
        frame, random, curves = table.read(), np.random.default_rng(seed), {}
        for held_out in folds(sorted(set(frame[table.task])), seed):
            past = HISTORIES[history](frame[~frame[table.task].isin(held_out)], table, random)
            run = taskwise.fit(
                past, task=table.task, target=table.target, goal=table.goal, seed=seed, set=ONE_MODEL
            )
            for name in held_out:
                curves[name] = run.evaluate(frame[frame[table.task] == name], trials=max(TRIALS)).regret
        path.write_text(json.dumps(curves))
    return json.loads(path.read_text())


def grid_portfolio(by_task: pd.DataFrame, seed: int) -> dict[str, np.ndarray]:
    """Where all tasks tried the same rows: greedily minimise the past tasks' true mean regret.

    Once every past task's best is in the list, a new list starts among the other rows.
    """
    curves = {}
    for held_out in folds(list(by_task), seed):
        past, order = by_task.drop(columns=held_out).to_numpy(), []
        best = np.ones(past.shape[1])
        while len(order) < max(TRIALS):
            means = np.minimum(past, best).mean(1)
            means[order] = np.inf
            if means.min() < best.mean():
                order.append(means.argmin())
                best = np.minimum(best, past[order[-1]])
            else:
                best = np.ones(past.shape[1])
        curves |= {name: best_so_far(by_task[name].to_numpy()[order], max(TRIALS)) for name in held_out}
    return curves


def measured(table: Table, cache: Path) -> dict[str, pd.DataFrame]:
    """Each method's regret, with a row for each task and a column for each trial, averaged over the seeds."""
    frame, sign = table.read(), 1 if table.goal == "maximise" else -1
    settings = [name for name in frame if name not in (table.task, table.target)]
    every = {name: regrets(sign * rows[table.target].to_numpy()) for name, rows in frame.groupby(table.task)}
    grid = frame.pivot_table(table.target, settings, table.task)
    seeds: dict[str, list[dict]] = {}
    for seed in SEEDS:
        curves = {}
        for history in HISTORIES if table.name == "svm" else ("whole", "shuffled"):
            replays = ours(table, history, seed, cache)
            curves[f"taskwise, {history}"] = {name: replays[name]["taskwise"] for name in every}
            if history != "shuffled":
                curves[f"its portfolio, {history}"] = {name: replays[name]["portfolio"] for name in every}
        curves["random"] = {name: random_regret(rows, np.arange(1, 31)) for name, rows in every.items()}
        if grid.notna().all(axis=None):
            curves["grid portfolio"] = grid_portfolio(
                (sign * grid).apply(lambda s: regrets(s.to_numpy())), seed
            )
        for sampler in tuning_optuna.SAMPLERS:
            tried = tuning_optuna.searches(table, sampler, seed, cache)
            curves[sampler] = {
                name: best_so_far(every[name][rows], len(rows)) for name, rows in tried.items()
            }
        for method, by_task in curves.items():
            seeds.setdefault(method, []).append(by_task)
    return {method: sum(pd.DataFrame(each).T for each in runs) / len(runs) for method, runs in seeds.items()}


def report(table: Table, curves: dict[str, pd.DataFrame]) -> None:
    def shown(values: pd.Series) -> str:
        mean = estimate(values.to_numpy())
        return f"{mean.mean:.3g} ± {mean.ci95:.2g}"

    whole, rows = curves["taskwise, whole"], {}
    for method, regret in curves.items():
        row = rows[method] = {"tasks": len(regret)}
        for trials in TRIALS:
            lead = regret[trials - 1] - whole.loc[regret.index, trials - 1]
            row[f"at {trials}"] = shown(regret[trials - 1])
            row[f"minus ours at {trials}"] = shown(lead)
            row[f"won-lost at {trials}"] = f"{(lead > 1e-7).sum()}-{(lead < -1e-7).sum()}"
    print(f"\n{table.name}\n{pd.DataFrame(rows).T.to_string()}")
    reached = np.flatnonzero(curves["TPE"].mean() <= whole[9].mean())
    print(f"TPE needs {reached[0] + 1 if len(reached) else 'over 100'} trials to reach our regret at 10.")
    print(
        "Shuffled history minus random at 30:", shown(curves["taskwise, shuffled"][29] - curves["random"][29])
    )
    unseen = whole.drop(whole.index[::3])
    print("Without every third task, on which the method was designed:", shown(unseen[9]), shown(unseen[29]))


def latency() -> None:
    """One `update` and one `suggest` over 1,000 candidates, through a search of 30 trials."""
    table = TABLES["xgboost"]
    frame = table.read()
    is_new = frame[table.task] == "heart"
    run = taskwise.fit(frame[~is_new], task=table.task, target=table.target, goal=table.goal)
    rows = frame[is_new].head(1000)
    candidates, times = rows.drop(columns=table.target), []
    for _ in SEEDS:
        model = run.adapt()
        positions = model.suggest(candidates)
        for _ in range(30):
            result, wall, processor = rows.iloc[positions], time.perf_counter(), time.process_time()
            model = model.update(result)
            positions = model.suggest(candidates)
            times.append((time.perf_counter() - wall, time.process_time() - processor))
    for name, seconds in zip(("wall-clock", "processor"), np.transpose(times), strict=True):
        print(f"{name}: median {1000 * np.median(seconds):.1f} ms, slowest {1000 * seconds.max():.1f} ms")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tables", nargs="*", default=list(TABLES))
    parser.add_argument(
        "--cache", type=Path, default=Path("runs/tuning"), help="where finished searches are kept"
    )
    parser.add_argument("--latency", action="store_true")
    arguments = parser.parse_args()
    os.environ["TASKWISE_QUIET"] = "1"
    warnings.simplefilter("ignore", taskwise.TaskwiseWarning)
    if arguments.latency:
        latency()
    else:
        arguments.cache.mkdir(parents=True, exist_ok=True)
        for name in arguments.tables:
            report(TABLES[name], measured(TABLES[name], arguments.cache))
