"""Optuna's samplers and BoTorch, with the history given as their users would give it.

    python benchmarks/tuning_peers.py CACHE [NAME]...

Optuna starts with five past winners, enqueued. They are chosen greedily, each for doing well on the past
tasks where the earlier ones did not. Without a history it starts with five random trials, and not its default
of ten. On a table, the nearest untried row is tried in place of a proposal, and the study is told that row's
settings. TPE gets the conditional space. The GP sampler would draw conditional settings at random, so it gets
them all in every trial.

BoTorch fits a `MultiTaskGP`, as BayBE does for a task parameter, and picks among the rows by log expected
improvement. It starts with three past winners, and sees normal ranks, as the tasks' scales differ widely. Its
time is cubic in the rows, so it gets 25 rows of each of eight past tasks, the best five among them, and its
hyperparameters are refitted every ten trials.

To save time, each seed gives the two Gaussian processes another third of a table's tasks, or three of svm's.
"""

import json
import sys
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import optuna
import pandas as pd
import torch
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from scipy.spatial.distance import cdist
from scipy.stats import norm, rankdata
from tuning_families import AIMS, LIMIT, SPACE, Campaign, campaigns, history
from tuning_tables import SEEDS, TABLES, Table

optuna.logging.set_verbosity(optuna.logging.ERROR)

ENQUEUED = 5
SAMPLERS = {
    "TPE": lambda seed: optuna.samplers.TPESampler(n_startup_trials=ENQUEUED, seed=seed),
    "GP": lambda seed: optuna.samplers.GPSampler(n_startup_trials=ENQUEUED, seed=seed),
    "NSGA-II": lambda seed: optuna.samplers.NSGAIISampler(population_size=ENQUEUED, seed=seed),
}


def winners(
    tasks: list[pd.DataFrame], scores: Callable[[pd.DataFrame], np.ndarray], points: Callable
) -> pd.DataFrame:
    """Five of the past tasks' best rows. With two objectives, each task has a best for three trade-offs."""
    regrets, best = [], []
    for rows in tasks:
        values = scores(rows)
        if values.shape[1] == 1:
            each = (values.max() - values) / np.ptp(values)
        else:
            shares = rankdata(-values, axis=0) / len(values)
            each = np.column_stack([(shares * [w, 1 - w]).max(1) for w in (0.2, 0.5, 0.8)])
        regrets.append(each)
        best.append(rows.iloc[each.argmin(0)])
    best = pd.concat(best, ignore_index=True)
    nearest = [cdist(points(best), points(rows)).argmin(1) for rows in tasks]
    elsewhere = np.hstack([each[rows] for each, rows in zip(regrets, nearest, strict=True)])
    chosen, reached = [], np.ones(elsewhere.shape[1])
    for _ in range(ENQUEUED):
        means = np.minimum(elsewhere, reached).mean(1)
        means[chosen] = np.inf
        chosen.append(int(means.argmin()))
        reached = np.minimum(reached, elsewhere[chosen[-1]])
    return best.iloc[chosen]


def _winning_rows(table: Table, past: pd.DataFrame, rows: pd.DataFrame) -> list[int]:
    """The rows of the new task that are nearest to the past winners."""
    best, tried = winners([each for _, each in past.groupby(table.task)], table.scores, table.points), []
    for distances in cdist(table.points(best), table.points(rows)):
        distances[tried] = np.inf
        tried.append(int(distances.argmin()))
    return tried


def _study(goals: dict[str, str], sampler: str, seed: int) -> optuna.Study:
    directions = [goal.replace("ise", "ize") for goal in goals.values()]
    return optuna.create_study(directions=directions, sampler=SAMPLERS[sampler](seed))


def optuna_on_table(
    table: Table, past: pd.DataFrame | None, rows: pd.DataFrame, sampler: str, trials: int, seed: int
) -> list[int]:
    """The positions of the rows of one task that this sampler tries, in order."""
    columns = {name: rows[name].to_numpy() for name in table.settings}
    space = {
        name: CategoricalDistribution(sorted(set(cells)))
        if cells.dtype == object
        else FloatDistribution(cells.min(), cells.max())
        for name, cells in columns.items()
    }
    study, tried = _study(table.goals, sampler, seed), []
    enqueued = [] if past is None else _winning_rows(table, past, rows)

    def is_used(name: str, kernel: str | None) -> bool:
        return sampler == "GP" or table.conditions.get(name, kernel) == kernel

    def nearest_to_proposal() -> int:
        trial, distances = study.ask(), np.zeros(len(rows))
        for name, each in space.items():
            if isinstance(each, CategoricalDistribution):
                distances += 100 * (columns[name] != trial.suggest_categorical(name, each.choices))
            elif is_used(name, kernel := trial.params.get("kernel")):
                gaps = columns[name] - trial.suggest_float(name, each.low, each.high)
                distances += (gaps / (each.high - each.low)) ** 2 * (
                    table.conditions.get(name, kernel) == kernel
                )
        study.tell(trial, state=optuna.trial.TrialState.FAIL)  # the samplers ignore failed trials
        attributes.update(study.trials[-1].system_attrs)  # NSGA-II keeps a trial's generation there
        distances[tried] = np.inf
        return int(distances.argmin())

    for number in range(trials):
        attributes = {"NSGAIISampler:generation": 0}
        tried.append(enqueued[number] if number < len(enqueued) else nearest_to_proposal())
        row = rows.iloc[tried[-1]]
        used = {name: each for name, each in space.items() if is_used(name, row.get("kernel"))}
        told = {"params": row[list(used)].to_dict(), "values": row[list(table.goals)].tolist()}
        study.add_trial(optuna.trial.create_trial(**told, distributions=used, system_attrs=attributes))
    return tried


def optuna_on_campaign(
    campaign: Campaign, past: pd.DataFrame | None, goals: dict[str, str], sampler: str, trials: int
) -> list[dict]:
    """The settings that this sampler tries. With one objective, the impurity is its constraint."""
    study, random = _study(goals, sampler, 100 * campaign.seed + campaign.number), np.random.default_rng(0)
    kinds = {float: FloatDistribution, int: IntDistribution}
    space = {
        name: CategoricalDistribution(each) if isinstance(each, list) else kinds[type(each[0])](*each)
        for name, each in SPACE.items()
    }
    if past is not None:
        numbers, signs = list(SPACE)[:4], [1 if goal == "maximise" else -1 for goal in goals.values()]

        def scores(rows: pd.DataFrame) -> np.ndarray:
            allowed = rows[["impurity"]].to_numpy() <= (LIMIT if len(goals) == 1 else np.inf)
            return rows[list(goals)].to_numpy() * signs * allowed

        tasks = [rows for _, rows in past.groupby("substrate")]
        best = winners(tasks, scores, lambda rows: (rows[numbers] / past[numbers].std()).to_numpy())
        for settings in best[list(SPACE)].to_dict("records"):
            study.enqueue_trial(settings)
    for _ in range(trials):
        trial = study.ask(space)
        outcomes = campaign.tried(pd.DataFrame([trial.params]), random).iloc[0]
        if len(goals) == 1:
            trial.set_constraint("impurity", outcomes["impurity"] - LIMIT)
        study.tell(trial, outcomes[list(goals)].tolist())
    return [trial.params for trial in study.trials]


def botorch_on_table(
    table: Table, past: pd.DataFrame, rows: pd.DataFrame, trials: int, seed: int
) -> list[int]:
    """The positions of the rows of one task that BoTorch tries, in order."""
    from botorch.acquisition.analytic import _log_ei_helper
    from botorch.models import MultiTaskGP
    from botorch.optim.fit import fit_gpytorch_mll_scipy
    from gpytorch.mlls import ExactMarginalLogLikelihood

    def encoded(some: pd.DataFrame, task: int) -> tuple[torch.Tensor, torch.Tensor]:
        ranks = norm.ppf((rankdata(table.scores(some), axis=0) - 0.5) / len(some))
        return torch.tensor(np.column_stack([table.points(some), [task] * len(some)])), torch.tensor(ranks)

    torch.manual_seed(seed)
    random, known = np.random.default_rng(seed), []
    for task, name in enumerate(random.permutation(past[table.task].unique())[:8], 1):
        best_first = np.argsort(-table.scores(table.tasks[name])[:, 0])
        kept = [*best_first[:5], *random.permutation(best_first[5:])[:20]]
        known.append(encoded(table.tasks[name].iloc[kept], task))
    tried, candidates, learned = _winning_rows(table, past, rows)[:3], encoded(rows, 0)[0], {}
    while len(tried) < trials:
        own = encoded(rows.iloc[tried], 0)
        inputs, ranks = map(torch.cat, zip(*known, own, strict=True))
        model = MultiTaskGP(inputs, ranks, task_feature=-1, output_tasks=[0], outcome_transform=None)
        model.load_state_dict(learned, strict=False)
        if len(tried) % 10 == 3:
            likelihood = ExactMarginalLogLikelihood(model.likelihood, model)
            fit_gpytorch_mll_scipy(likelihood, options={"maxiter": 50})
            learned = {name: value.detach() for name, value in model.named_parameters()}
        with torch.no_grad():
            parts = [model.posterior(part[:, :-1]) for part in candidates.split(250)]
            means, spreads = (torch.cat([getattr(p, n) for p in parts])[:, 0] for n in ("mean", "variance"))
            gains = _log_ei_helper((means - own[1].max()) / spreads.sqrt()) + spreads.log() / 2
        gains[tried] = -torch.inf
        tried.append(int(gains.argmax()))
    return tried


def searches(name: str) -> Iterator[tuple[str, int, str, Callable[[], list]]]:
    """Each peer's searches on a table or for one of `AIMS`: the method, the seed, the task, and the work."""
    goals = AIMS[name] if name in AIMS else TABLES[name].goals
    samplers = list(SAMPLERS) if len(goals) > 1 else ["TPE", "GP"]
    trials = 25 if len(goals) > 1 else 12 if name in AIMS else 30
    for seed in SEEDS:
        if name in AIMS:
            for campaign in campaigns(seed, 2 if len(goals) > 1 else 5):
                for sampler in samplers:
                    for method, past in {sampler: history(seed), f"{sampler}, no history": None}.items():
                        if method == "GP, no history" and len(goals) > 1:
                            continue  # the slowest of all
                        work = partial(optuna_on_campaign, campaign, past, goals, sampler, trials)
                        yield method, seed, str(campaign.number), work
            continue
        table = TABLES[name]
        for past, held_out in table.folds(seed):
            for task in held_out:
                number, rows = list(table.tasks).index(task), table.tasks[task]
                is_due, key = number % (18 if name == "svm" else 3) == seed, 1000 * seed + number
                for sampler in (each for each in samplers if each != "GP" or is_due):
                    yield (
                        sampler,
                        seed,
                        task,
                        partial(optuna_on_table, table, past, rows, sampler, trials, key),
                    )
                    if len(goals) > 1:
                        work = partial(optuna_on_table, table, None, rows, sampler, trials, key)
                        yield f"{sampler}, no history", seed, task, work
                if is_due and len(goals) == 1:
                    yield "BoTorch", seed, task, partial(botorch_on_table, table, past, rows, trials, key)


def tried_by_peers(name: str, cache: Path) -> dict[tuple[str, int, str], list]:
    """What each of the `searches` tried. Those that are in the `cache` are not run again."""
    cache.mkdir(parents=True, exist_ok=True)
    tried = {}
    for method, seed, task, work in searches(name):
        if not (path := cache / f"{name}-{method}-{seed}-{task}.json").exists():
            path.write_text(json.dumps(work()))
        tried[method, seed, task] = json.loads(path.read_text())
    return tried


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for each in sys.argv[2:] or [*TABLES, *AIMS]:
        tried_by_peers(each, Path(sys.argv[1]))
