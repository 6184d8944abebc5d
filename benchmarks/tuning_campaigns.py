"""Searches of simulated campaigns, the calibration after chosen trials, and the time that a batch takes.

    python benchmarks/tuning_campaigns.py [--cache FOLDER] [PART]...

Each of three seeds draws its own history of 12 campaigns, and new campaigns. Intervals are 95%, over those.

limit: the best yield with an impurity of at most 0.5. Regret is the share of that yield which is not reached.
trade-off: yield against cost. Regret is the share of the hypervolume that is not reached, from no yield
    and the highest cost.
unrelated: each campaign has its peak anywhere. `evaluate --trials` replays the search among 1,000 rows.
calibration: on two real tables, the predictions for all other rows after twelve suggested or random trials.
speed: a batch of four over ten settings after 20 trials, beside BoTorch's fit and its `optimize_acqf`.
"""

import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from tuning import ONE_MODEL, OURS, arguments, cached, fitted, report, shown
from tuning_families import AIMS, LIMIT, SPACE, Campaign, campaigns, drawn, history
from tuning_peers import tried_by_peers
from tuning_tables import SEEDS, TABLES

import taskwise
from taskwise.evaluation.regret import Replay
from taskwise.search.front import hypervolume, hypervolumes

ONE_SPLIT = {"data.folds": 0, "data.held_out": (0.25, 0)}  # five times quicker than the default's folds


def proposed(run, campaign: Campaign, trials: int, require: list[str]) -> list[dict]:
    model, random, rows = run.adapt(), np.random.default_rng(0), []
    for _ in range(trials):
        rows.append(model.propose(SPACE, require=require))
        model = model.update(campaign.tried(rows[-1], random)[[*SPACE, *run.alone]])
    return pd.concat(rows).filter([*SPACE, "chance"]).to_dict("records")


def searches(aim: str, cache: Path) -> dict[tuple[str, int, str], pd.DataFrame]:
    """Each search's settings and true outcomes, by its method, its seed and its campaign."""
    tried, goals = tried_by_peers(aim, cache), AIMS[aim]
    roles = {"task": "substrate", "target": list(goals), "goal": list(goals.values())}
    if aim == "limit":
        options, trials, require = (
            {"measured": "impurity", "drop": "cost", "set": ONE_SPLIT},
            12,
            [f"impurity <= {LIMIT}"],
        )
    else:
        options, trials, require = {"drop": "impurity", "set": ONE_MODEL}, 10, []
    for seed, number in sorted({key[1:] for key in tried}):
        run = fitted(cache / f"run-{aim}-{seed}", history(seed), **roles, **options, seed=seed)
        work = partial(proposed, run, Campaign(seed, int(number)), trials, require)
        tried[OURS, seed, number] = cached(cache / f"ours-{aim}-{seed}-{number}.json", work)
    frames = {key: pd.DataFrame(rows) for key, rows in tried.items()}
    return {(m, s, n): rows.join(Campaign(s, int(n)).truth(rows)) for (m, s, n), rows in frames.items()}


def limit(cache: Path) -> None:
    curves, met, chances = {}, {}, []
    for (method, seed, number), rows in searches("limit", cache).items():
        best = Campaign(seed, int(number)).everything.query(f"impurity <= {LIMIT}")["yield"].max()
        is_met = rows["impurity"] <= LIMIT
        reached = np.maximum.accumulate((rows["yield"] * is_met).to_numpy())
        curves[method, seed, f"{seed}-{number}"] = (1 - reached / best).clip(0)
        met.setdefault(method, []).append(is_met.mean())
        chances += list(rows.get("chance", []))
    report("limit", curves, [(12, 12)])
    print("Trials that met it:", {method: shown(pd.Series(each)) for method, each in met.items()})
    print(f"Our mean stated chance: {np.mean(chances):.2f}")


def trade_off(cache: Path) -> None:
    curves = {}
    for (method, seed, number), rows in searches("trade-off", cache).items():
        everything = Campaign(seed, int(number)).everything
        (_, cheapest), (highest, dearest) = everything[["yield", "cost"]].agg(["min", "max"]).to_numpy()
        tried, possible = (
            np.column_stack([each["yield"] / highest, (dearest - each["cost"]) / (dearest - cheapest)])
            for each in (rows, everything)
        )
        curves[method, seed, f"{seed}-{number}"] = 1 - hypervolumes(tried) / hypervolume(possible)
    report("trade-off", curves, [(10, 10), (25, 10)])


def unrelated(cache: Path) -> None:
    def replayed(seed: int) -> list[dict]:
        roles = {"task": "substrate", "target": "yield", "goal": "maximise", "drop": ["cost", "impurity"]}
        run, random = (
            taskwise.fit(history(seed, False), **roles, seed=seed, set=ONE_MODEL),
            np.random.default_rng(seed),
        )
        new = [
            each.tried(drawn(1000, random), random).assign(substrate=each.number)
            for each in campaigns(seed, 6, False)
        ]
        return [run.evaluate(rows, trials=30).regret for rows in new]

    curves = {}
    for seed in SEEDS:
        result = cached(cache / f"ours-unrelated-{seed}.json", partial(replayed, seed))
        print(Replay.of_searches(dict(enumerate(result)), "new", "").verdict)
        for number, methods in enumerate(result):
            curves |= {(method, seed, f"{seed}-{number}"): np.array(each) for method, each in methods.items()}
    report("unrelated", curves, [(10, 10), (30, 30)])


def calibration(cache: Path) -> None:
    """Up to five tasks for each seed. The bias is in standard deviations, and flatters above 0."""

    def measured(table, seed: int) -> list[dict]:
        ((target, goal),), (past, held_out), results = table.goals.items(), next(table.folds(seed)), []
        past = past.sample(frac=1, random_state=seed).groupby(table.task).head(300)
        run = taskwise.fit(past, task=table.task, target=target, goal=goal, seed=seed, set=ONE_SPLIT)
        for task in held_out[:5]:
            rows, picks = table.tasks[task].head(1000), []
            for _ in range(12):
                picks += run.adapt(rows.iloc[picks] if picks else None).suggest(rows).tolist()
            for how, tried in {
                "suggested": rows.iloc[picks],
                "random": rows.sample(12, random_state=seed),
            }.items():
                rest = rows.drop(tried.index)
                answer, truth = run.adapt(tried).predict_table(rest), rest[target].to_numpy()
                bias = np.mean(answer["prediction"] - truth) / truth.std() * (1 if goal == "maximise" else -1)
                covered = np.mean((answer["lower"] <= truth) & (truth <= answer["upper"]))
                results.append({"trials": how, "coverage": covered, "bias": bias})
        return results

    for table in map(TABLES.get, ("svm", "aryl_halides")):
        paths = {seed: cache / f"ours-calibration-{table.name}-{seed}.json" for seed in SEEDS}
        results = [
            row for seed, path in paths.items() for row in cached(path, partial(measured, table, seed))
        ]
        print(
            f"\n{table.name}, {len(results) // 2} tasks\n{pd.DataFrame(results).groupby('trials').agg(shown)}"
        )


def speed(cache: Path) -> None:
    from botorch.acquisition import qLogNoisyExpectedImprovement
    from botorch.fit import fit_gpytorch_mll
    from botorch.models import SingleTaskGP
    from botorch.optim import optimize_acqf
    from gpytorch.mlls import ExactMarginalLogLikelihood

    names = [f"setting {number}" for number in range(10)]

    def campaign(number: int, trials: int) -> pd.DataFrame:
        random = np.random.default_rng(number)
        settings = random.random((trials, 10))
        score = -((settings - random.normal(0.6, 0.15, 10)) ** 2).sum(1)
        return pd.DataFrame(settings, columns=names).assign(campaign=number, score=score)

    def ours(tried: pd.DataFrame) -> None:
        run.adapt(tried).propose(dict.fromkeys(names, (0.0, 1.0)), 4)

    def botorch(tried: pd.DataFrame) -> None:
        """As its tutorials have it. It gets no history, which would only slow it."""
        inputs = torch.tensor(tried[names].to_numpy())
        model = SingleTaskGP(inputs, torch.tensor(tried[["score"]].to_numpy()))
        fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
        bounds = torch.tensor([[0.0] * 10, [1.0] * 10], dtype=torch.float64)
        optimize_acqf(
            qLogNoisyExpectedImprovement(model, inputs), bounds, 4, num_restarts=10, raw_samples=512
        )

    past = pd.concat(campaign(number, 40) for number in range(12))
    run = fitted(cache / "run-speed", past, task="campaign", target="score", goal="maximise", set=ONE_MODEL)
    times = []
    for number in range(12, 18):
        for method in (ours, botorch):
            wall, processor = time.perf_counter(), time.process_time()
            method(campaign(number, 20))
            times.append((method.__name__, time.perf_counter() - wall, time.process_time() - processor))
    times = pd.DataFrame(times, columns=["method", "wall-clock seconds", "processor seconds"])
    print(times.groupby("method").agg(["median", "max"]).round(2))


if __name__ == "__main__":
    parts = {
        part.__name__.replace("_", "-"): part for part in (limit, trade_off, unrelated, calibration, speed)
    }
    given = arguments(__doc__, list(parts))
    for name in given.names:
        parts[name](given.cache)
