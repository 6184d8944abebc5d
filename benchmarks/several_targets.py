"""What seeing a second outcome does for the first, on simulated patients with a known correlation.

    python benchmarks/several_targets.py

Each outcome is a shared curve, plus a level and a slope for each patient, plus noise. The two outcomes'
levels, slopes and noise all have the given correlation. "Alone" is the first outcome's own model.
"""

import warnings

import numpy as np
import pandas as pd

import taskwise

VISITS, ASKED = 24, 8
# The first visits that have each outcome, and whether the second is known on the rows that are asked about.
CASES = {
    "the second in 16 visits, the first in none": (0, 16, False),
    "the second in 16 visits, the first in 1": (1, 16, False),
    "the second in 16 visits, the first in 3": (3, 16, False),
    "both in 5 visits": (5, 5, False),
    "both in 5 visits, and the second on the row": (5, 5, True),
    "no support, and the second on the row": (0, 0, True),
}


def patients(count: int, correlation: float, seed: int) -> pd.DataFrame:
    """Simulate so many patients, with both outcomes at every visit."""
    random, covariance = np.random.default_rng(seed), [[1, correlation], [correlation, 1]]
    patient = np.repeat(np.arange(count), VISITS)
    dose, weight = random.normal(size=(2, len(patient), 1))
    level, slope = random.multivariate_normal([0, 0], covariance, (2, count))[:, patient]
    noise = random.multivariate_normal([0, 0], covariance, len(patient))
    outcomes = [1, -1] * np.sin(dose) + 0.5 * weight + level + 0.5 * slope * dose + 0.5 * noise
    table = pd.DataFrame(outcomes * [1, 10] + [0, 100], columns=["first", "second"])
    return table.assign(patient=patient + 10_000 * seed, dose=dose, weight=weight)


def scores(model: taskwise.Model, rows: pd.DataFrame, truths: np.ndarray) -> dict[str, float]:
    """Score the first outcome, whether or not the model has others."""
    predictions = model.predict(rows).reshape(len(rows), -1)[:, 0]
    lower, upper = model.predict_interval(rows).reshape(len(rows), -1)[:, :2].T
    return {
        "rmse": np.sqrt(np.mean((predictions - truths) ** 2)),
        "coverage": np.mean((lower <= truths) & (truths <= upper)),
        "width": np.mean(upper - lower),
    }


def compared(correlation: float) -> pd.DataFrame:
    """Fit to 100 patients, a fifth of whose cells are empty, and score each case on 500 new ones."""
    train, new = patients(100, correlation, seed=1), patients(500, correlation, seed=2)
    for seed, outcome in enumerate(["first", "second"]):
        train.loc[train.sample(frac=0.2, random_state=seed).index, outcome] = np.nan
    run = taskwise.fit(train, task="patient", target=["first", "second"])
    visit, rows = new.groupby("patient").cumcount(), []
    for case, (firsts, seconds, on_row) in CASES.items():
        support = new.assign(first=new["first"].where(visit < firsts))[visit < seconds]
        model, asked = run.adapt(support if seconds else None), new[visit >= VISITS - ASKED]
        truths, asked = asked["first"].to_numpy(), asked.drop(columns=["first"] + ["second"] * (not on_row))
        alone, joint = scores(model.alone["first"], asked, truths), scores(model, asked, truths)
        ratios = {f"{name} over alone": joint[name] / alone[name] for name in ("rmse", "width")}
        coverage = {"coverage": joint["coverage"], "coverage alone": alone["coverage"]}
        rows.append({"correlation": correlation, "known": case, "rmse": joint["rmse"], **ratios, **coverage})
    return pd.DataFrame(rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore", taskwise.TaskwiseWarning)
    print(pd.concat(map(compared, (0.8, 0.0))).to_string(index=False, float_format="{:.3f}".format))
