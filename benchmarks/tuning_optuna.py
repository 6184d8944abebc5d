"""Optuna's own samplers on a table of trials.

A sampler proposes a point, and the nearest untried row is tried in its place. The study is told that row's
true settings. Both samplers start with five random trials: with their default of ten, they would be random
search at ten trials. TPE gets the conditional space. The GP sampler would draw conditional settings at
random, so it gets them all in every trial.
"""

import json
from pathlib import Path

import numpy as np
import optuna
import pandas as pd
from optuna.distributions import CategoricalDistribution, FloatDistribution
from tuning_tables import Table

optuna.logging.set_verbosity(optuna.logging.ERROR)

SAMPLERS = {"TPE": optuna.samplers.TPESampler, "GP": optuna.samplers.GPSampler}
TRIALS = {"TPE": 100, "GP": 30}


def searches(table: Table, sampler: str, seed: int, cache: Path) -> dict[str, list[int]]:
    """The rows that this sampler tries on each task. The slow GP sampler gets every third task of svm."""
    path = cache / f"{table.name}-{sampler}-{seed}.json"
    if not path.exists():
        tasks = list(table.read().groupby(table.task))
        tasks = tasks[1::3] if (table.name, sampler) == ("svm", "GP") else tasks
        tried = {
            name: search(table, rows, sampler, TRIALS[sampler], 1000 * seed + number)
            for number, (name, rows) in enumerate(tasks)
        }
        path.write_text(json.dumps(tried))
    return json.loads(path.read_text())


def search(table: Table, rows: pd.DataFrame, sampler: str, trials: int, seed: int) -> list[int]:
    """The positions of the rows of one task that this sampler tries, in order."""
    settings = rows.drop(columns=[table.task, table.target])
    for name, kernel in table.conditions.items():
        settings[name] = settings[name].where(settings["kernel"] == kernel)
    space = {
        name: CategoricalDistribution(sorted(set(cells)))
        if name == "kernel"
        else FloatDistribution(cells.min(), cells.max())
        for name, cells in settings.items()
    }
    columns = {name: cells.to_numpy() for name, cells in settings.items()}
    study = optuna.create_study(
        direction=table.goal.replace("ise", "ize"), sampler=SAMPLERS[sampler](n_startup_trials=5, seed=seed)
    )

    def used(point: dict) -> list[str]:
        kernel = point.get("kernel")
        return [name for name in space if sampler == "GP" or table.conditions.get(name, kernel) == kernel]

    tried: list[int] = []
    for _ in range(trials):
        trial, distances = study.ask(), np.zeros(len(rows))
        if "kernel" in space:
            distances += 100 * (
                columns["kernel"] != trial.suggest_categorical("kernel", space["kernel"].choices)
            )
        for name in (name for name in used(trial.params) if name != "kernel"):
            low, high = space[name].low, space[name].high
            distances += (
                np.nan_to_num((columns[name] - trial.suggest_float(name, low, high)) / (high - low)) ** 2
            )
        distances[tried] = np.inf
        tried.append(int(distances.argmin()))
        row = settings.iloc[tried[-1]].dropna().to_dict()
        point = {name: (trial.params | row)[name] for name in used(row)}
        study.tell(trial, state=optuna.trial.TrialState.FAIL)  # both samplers ignore failed trials
        study.add_trial(
            optuna.trial.create_trial(
                params=point,
                distributions={name: space[name] for name in point},
                value=rows[table.target].iloc[tried[-1]],
            )
        )
    return tried
