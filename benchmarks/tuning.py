"""Regret on tables of trials, beside portfolios and peers that get the same history.

    python benchmarks/tuning.py [--cache FOLDER] [TABLE]...

Tasks are held out whole, in five folds that each of three seeds draws anew. A run is fitted on the others,
and `evaluate --trials` replays its search on all of each held-out task's rows. `tuning_peers.py` has the
peers. Each method is compared with taskwise on the searches that both made. Intervals are 95%, over tasks.
"""

import argparse
import json
import os
import warnings
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from tuning_peers import tried_by_peers
from tuning_tables import SEEDS, TABLES, Table

import taskwise
from taskwise.evaluation.intervals import estimate
from taskwise.evaluation.regret import best_so_far, regrets
from taskwise.search.front import hypervolume, hypervolumes

OURS, TRIALS = "taskwise", 30
PEERS = ("TPE", "GP", "BoTorch")
ONE_MODEL = {"data.folds": 0, "data.held_out": (0, 0)}  # calibration has no say in a search on a table

Curves = dict[tuple[str, int, str], np.ndarray]
"""For a method, a seed and a task, the regret after each trial."""


def fitted(folder: Path, past: pd.DataFrame, **options):
    """Fit a run, unless it is in the cache."""
    if not folder.exists():
        taskwise.fit(past, **options).save(folder)
    return taskwise.load(folder)


def cached(path: Path, work: Callable):
    if not path.exists():
        path.write_text(json.dumps(work()))
    return json.loads(path.read_text())


def run_of(table: Table, past: pd.DataFrame, seed: int, fold: int, cache: Path):
    roles = {"task": table.task, "target": list(table.goals), "goal": list(table.goals.values())}
    return fitted(cache / f"run-{table.name}-{seed}-{fold}", past, **roles, seed=seed, set=ONE_MODEL)


def ours(table: Table, cache: Path) -> Curves:
    """The curves of `evaluate --trials`, and of a portfolio of true scores where tasks share rows."""

    def replays(past: pd.DataFrame, held_out: list[str], seed: int, fold: int) -> dict:
        run, trials = run_of(table, past, seed, fold, cache), TRIALS if len(table.goals) == 1 else 10
        return {task: run.evaluate(table.tasks[task], trials=trials).regret for task in held_out}

    curves = {}
    for seed in SEEDS:
        for fold, (past, held_out) in enumerate(table.folds(seed)):
            path = cache / f"ours-{table.name}-{seed}-{fold}.json"
            for task, methods in cached(path, partial(replays, past, held_out, seed, fold)).items():
                curves |= {(method, seed, task): np.array(curve) for method, curve in methods.items()}
            if table.name in ("svm", "aryl_halides"):
                curves |= {
                    ("grid portfolio", seed, t): c for t, c in grid_portfolio(table, past, held_out).items()
                }
    return curves


def grid_portfolio(table: Table, history: pd.DataFrame, held_out: list[str]) -> dict[str, np.ndarray]:
    """Greedily minimise the past tasks' true mean regret. Once that is 0, a new list starts."""
    each = np.concatenate([regrets(table.scores(rows)[:, 0]) for rows in table.tasks.values()])
    grid = (
        pd.concat(table.tasks.values()).assign(regret=each).pivot_table("regret", table.settings, table.task)
    )
    past, order = grid[history[table.task].unique()].fillna(1).to_numpy(), []
    best = np.ones(past.shape[1])
    while len(order) < 2 * TRIALS:
        means = np.minimum(past, best).mean(1)
        means[order] = np.inf
        if means.min() < best.mean() - 1e-12:
            order.append(means.argmin())
            best = np.minimum(best, past[order[-1]])
        else:
            best = np.ones(past.shape[1])
    return {task: best_so_far(grid[task].iloc[order].dropna().to_numpy(), TRIALS) for task in held_out}


def peers(table: Table, cache: Path) -> Curves:
    curves = {}
    for (method, seed, task), tried in tried_by_peers(table.name, cache).items():
        scores = table.scores(table.tasks[task])
        if scores.shape[1] == 1:
            curves[method, seed, task] = best_so_far(regrets(scores[:, 0])[tried], len(tried))
        else:
            shares = pd.DataFrame(scores).rank(pct=True).to_numpy()
            curves[method, seed, task] = 1 - hypervolumes(shares[tried]) / hypervolume(shares)
    return curves


def shown(values: pd.Series) -> str:
    mean = estimate(values.to_numpy())
    return f"{mean.mean:.3g} ± {mean.ci95:.2g}"


def paired(curves: Curves, method: str, trials: int, our_trials: int) -> pd.DataFrame:
    """Each task's mean regret under this method and under taskwise, on the searches that both made."""
    rows = [
        (task, curve[trials - 1], curves[OURS, seed, task][our_trials - 1])
        for (name, seed, task), curve in curves.items()
        if name == method and len(curve) >= trials
    ]
    return pd.DataFrame(rows, columns=["task", "theirs", "ours"]).groupby("task").mean()


def report(title: str, curves: Curves, budgets: list[tuple[int, int]]) -> None:
    """Print each method's regret after its budget of trials, beside taskwise's after its own."""
    for trials, our_trials in budgets:
        rows = {}
        for method in dict.fromkeys(key[0] for key in curves):
            if len(both := paired(curves, method, trials, our_trials)):
                lead = both["theirs"] - both["ours"]
                rows[method] = {
                    "tasks": len(both),
                    "theirs": shown(both["theirs"]),
                    "ours": f"{both['ours'].mean():.3g}",
                    "theirs minus ours": shown(lead),
                    "won-lost": f"{(lead > 1e-7).sum()}-{(lead < -1e-7).sum()}",
                }
        print(f"\n{title}: their {trials} trials, and our {our_trials}\n{pd.DataFrame(rows).T.to_string()}")


def against_the_best(tables: dict[str, Curves], rivals: Iterable[str], trials: int) -> None:
    """Print the geometric mean of our regret over the best rival's, with a bootstrap over tasks."""
    random, logarithms = np.random.default_rng(0), []
    for name, curves in tables.items():
        by_peer = {peer: paired(curves, peer, trials, trials) for peer in rivals}
        best = max(by_peer, key=lambda peer: by_peer[peer]["ours"].mean() / by_peer[peer]["theirs"].mean())
        both = by_peer[best].to_numpy()
        means = np.vstack([both.mean(0), both[random.integers(len(both), size=(2000, len(both)))].mean(1)])
        logarithms.append(-np.diff(np.log(means + 1e-9)[:, ::-1])[:, 0])
        print(f"{name}: {np.exp(logarithms[-1][0]):.2f} of the regret of {best}")
    ratios = np.exp(np.mean(logarithms, 0))
    print(f"Geometric mean: {ratios[0]:.2f}, from {np.quantile(ratios[1:], [0.025, 0.975]).round(2)}")


def arguments(description: str, names: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", default=names, help=", ".join(names))
    parser.add_argument("--cache", type=Path, default=Path("runs/tuning"), help="where finished work is kept")
    given = parser.parse_args()
    given.cache.mkdir(parents=True, exist_ok=True)
    os.environ["TASKWISE_QUIET"] = "1"
    warnings.simplefilter("ignore")
    return given


if __name__ == "__main__":
    given, single = arguments(__doc__, list(TABLES)), {}
    for table in map(TABLES.get, given.names):
        curves = ours(table, given.cache) | peers(table, given.cache)
        if len(table.goals) > 1:
            report(table.name, curves, [(10, 10), (25, 10)])
        else:
            single[table.name] = curves
            report(table.name, curves, [(10, 10), (TRIALS, TRIALS)])
    if single:
        blind = {
            name: {key: curve for key, curve in curves.items() if key[2] not in list(TABLES[name].tasks)[::3]}
            for name, curves in single.items()
        }
        for title, tables in {
            "All tasks": single,
            "Without every third, which shaped the search": blind,
        }.items():
            for trials in (10, TRIALS):
                for rivals in (["no history"], PEERS):
                    print(f"\n{title}, after {trials} trials:")
                    against_the_best(tables, rivals, trials)
