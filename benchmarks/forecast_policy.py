"""Does a policy that reads each series beat simpler ones, and does it gain from more series to learn from?

Every policy here weighs the same experts, is trained for the same number of steps, and is neither tuned nor
calibrated afterwards. Each is scored at the last two horizons of each of the thirteen panels.
"""

import numpy as np
import pandas as pd
import torch
from forecast_panels import PANELS, Panel, ratio

from taskwise.compute.devices import reuse_freed_memory
from taskwise.likelihoods.prediction import KNOTS
from taskwise.series.experts import Evidence
from taskwise.series.history import History, Seasons
from taskwise.series.lessons import Lessons, teach
from taskwise.series.policy import Policy
from taskwise.series.simulation import simulated_lessons

COUNTS, STEPS, BATCH, RATE = (100, 1000, 10_000, 50_000), 1000, 192, 4e-3
SEASONS = {"D": Seasons(7, 365), "h": Seasons(24, 168)}


def real_lessons(panel: Panel, earlier: int) -> tuple[Lessons, torch.Tensor]:
    """A panel at one origin, and the factor from each series' own units to those of MASE."""
    values = torch.tensor(panel.whole().pivot(index="series", columns="date", values="y").to_numpy(float))
    end, seasons = (
        values.shape[1] - (earlier + 1) * panel.horizon,
        SEASONS.get(panel.frequency, Seasons(panel.season)),
    )
    past, future = values[:, :end], values[:, end : end + panel.horizon]
    scales = (past[:, panel.season :] - past[:, : -panel.season]).abs().nanmean(1)
    past, future, scales = past[scales > 0, -seasons.memory :], future[scales > 0], scales[scales > 0]
    history, zeros = (
        History.on_grid(past, past.isfinite(), torch.zeros(len(past)).long()),
        torch.zeros(len(past)).long(),
    )
    ahead = torch.arange(1, panel.horizon + 1).expand(len(past), -1)
    return Lessons.of(history, seasons, zeros, zeros == 0, ahead, future), history.size / scales


def blinded(lessons: Lessons, errors: bool) -> Lessons:
    """Hide from the policy all that it reads of a series, or all but the experts' `errors`."""
    seasons, levels, features = lessons.evidence
    evidence = Evidence(seasons * errors, levels * errors, features * 0)
    return Lessons(**vars(lessons) | {"evidence": evidence, "usual": lessons.usual * 0})


def trained(lessons: Lessons) -> Policy:
    torch.manual_seed(0)
    policy = Policy()
    teach(policy, policy.parameters(), lessons, STEPS, RATE, BATCH)
    return policy


@torch.no_grad()
def scores(policy: Policy, lessons: Lessons, factors: torch.Tensor) -> list[float]:
    quantiles = lessons.quantiles(policy)
    quantiles = quantiles - quantiles.clamp_max(0) * lessons.states.is_amount[:, None, None]
    lower, median, upper = (quantiles[..., KNOTS.index(p)] for p in (0.05, 0.5, 0.95))
    missed_by = torch.maximum(lower - lessons.truths, lessons.truths - upper).clamp_min(0)
    errors = (lessons.truths - median).abs(), upper - lower + 20 * missed_by
    return [float((each.mean(1) * factors).mean()) for each in errors]


if __name__ == "__main__":
    reuse_freed_memory()
    torch.set_flush_denormal(True)
    real = {panel.name: [real_lessons(panel, earlier) for earlier in (0, 1)] for panel in PANELS}
    made = simulated_lessons(max(COUNTS), seed=1)
    order = torch.randperm(len(made), generator=torch.Generator().manual_seed(0))

    def measured(policy: Policy, seen=lambda lessons: lessons) -> pd.DataFrame:
        rows = {
            name: np.mean([scores(policy, seen(a), b) for a, b in cases], 0) for name, cases in real.items()
        }
        return pd.DataFrame(rows).T

    results = {}
    for name, errors in (("constant", False), ("own errors", True)):
        results[name] = measured(
            trained(blinded(made, errors)), lambda lessons, e=errors: blinded(lessons, e)
        )
    for count in COUNTS:
        results[f"policy, {count:,} series"] = measured(trained(made[order[:count]]))
    results["the package's policy"] = measured(Policy.starting())
    for other in ("constant", "own errors"):
        print(f"MASE and the 90% interval score over those of {other!r}, with 95% intervals over panels")
        for name, table in results.items():
            print(
                f"  {name:<26}" + "   ".join(ratio(column) for _, column in (table / results[other]).items())
            )
