"""taskwise beside other forecasters, on the last horizon of thirteen panels and in two harder settings.

    python forecasts.py [METHOD ...] [CASE ...]

Every answer is kept under TASKWISE_FORECASTS, so a run resumes, and the tables cover all that is there. The
method `release` is the taskwise on PYTHONPATH, used as it was before it had `forecast`.
"""

import json
import os
import sys
import time
import warnings
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from forecast_panels import ANSWERS, KEYS, ORANGE_JUICE, PANELS, SET_ASIDE, Panel, ratio
from forecast_peers import PEERS, never_negative

KEPT = Path(os.environ.get("TASKWISE_FORECASTS", "runs/forecasts"))
COLUMNS = {"task": "series", "target": "y", "order": "date"}
MEAN = "mean of AutoETS and AutoTheta"
WITH_NEW_SERIES = ("m3_monthly", "tourism_quarterly", "hospital", "stations")


@dataclass(frozen=True)
class Case:
    """A panel. With `new`, a third of its series keep only two to five rows, and those are scored."""

    panel: Panel
    new: bool = False

    @property
    def name(self) -> str:
        return "new_" * self.new + self.panel.name

    def split(self) -> tuple[pd.DataFrame, pd.DataFrame, np.ndarray]:
        """The history that methods get, the future, and which of its rows are scored."""
        past, future = self.panel.split()
        new = past["series"].unique()[::3] if self.new else []
        lengths = past["series"].map(dict(zip(new, 2 + np.arange(len(new)) % 4, strict=True))).fillna(np.inf)
        is_scored = future["series"].isin(new) | (not self.new)
        return past[past.groupby("series").cumcount(ascending=False) < lengths], future, is_scored.to_numpy()


CASES = [
    *map(Case, [*PANELS, ORANGE_JUICE]),
    *(Case(panel, new=True) for panel in PANELS if panel.name in WITH_NEW_SERIES),
]


def ours(
    panel: Panel, past: pd.DataFrame, future: pd.DataFrame, pretrained: str | None = None
) -> pd.DataFrame:
    import taskwise

    known = future.drop(columns="y") if future.shape[1] > 3 else None
    said = taskwise.forecast(past, **COLUMNS, horizon=panel.horizon, future=known, pretrained=pretrained)
    return future[KEYS].merge(said, how="left").rename(columns={"prediction": "mean"})[ANSWERS]


def release(panel: Panel, past: pd.DataFrame, future: pd.DataFrame) -> pd.DataFrame:
    import taskwise

    days = (future["date"].max() - past["date"].max()) / pd.Timedelta(days=1)
    run = taskwise.fit(past, **COLUMNS, forecast=True, set={"data.horizon": days})
    said = run.adapt(past).predict_table(future.drop(columns="y"))
    return said[["prediction", "prediction", "lower", "upper"]].set_axis(ANSWERS, axis=1)


METHODS = {
    "taskwise": ours,
    "taskwise with Chronos-2": partial(ours, pretrained="hf:amazon/chronos-2"),
    **PEERS,
}


def play(method: str, cases: list[Case]) -> None:
    """Keep each case's answers and CPU seconds. A small first call pays for imports and loading."""
    forecaster = (METHODS | {"release": release})[method]
    cases = [case for case in cases if not (KEPT / method / f"{case.name}.json").exists()]
    if cases and method != "release":
        past, future = (rows[rows["series"] < "N0100"] for rows in PANELS[2].split())
        forecaster(PANELS[2], past, future)
    for case in cases:
        past, future, _ = case.split()
        started = time.process_time()
        answers = never_negative(past, forecaster(case.panel, past, future))
        kept = {"seconds": time.process_time() - started, "answers": answers.to_dict("list")}
        (KEPT / method).mkdir(parents=True, exist_ok=True)
        (KEPT / method / f"{case.name}.json").write_text(json.dumps(kept))
        print(method, case.name, f"{kept['seconds']:.1f} s", file=sys.stderr, flush=True)


def scores(case: Case) -> pd.DataFrame:
    """Each method's mean scores over the case's series, which are scaled by their whole past."""
    kept = {path.parent.name: json.loads(path.read_text()) for path in KEPT.glob(f"*/{case.name}.json")}
    answers = {method: pd.DataFrame(each["answers"]) for method, each in kept.items()}
    if {"AutoETS", "AutoTheta"} <= set(answers):
        answers[MEAN] = (answers["AutoETS"] + answers["AutoTheta"]) / 2
    past, (_, future, is_scored) = case.panel.split()[0], case.split()
    means = {m: case.panel.scores(past, future[is_scored], a[is_scored]).mean() for m, a in answers.items()}
    table = pd.DataFrame(means).T.assign(seconds=pd.Series({m: each["seconds"] for m, each in kept.items()}))
    return table.rename_axis("method").reset_index().assign(case=case.name)


def report() -> None:
    table = pd.concat(map(scores, CASES)).pivot(index="case", columns="method")
    table, panels = table.reindex([case.name for case in CASES]), [panel.name for panel in PANELS]
    for score in ("mase", "interval"):
        print(f"\n{score}, over the seasonal naive forecast's")
        print(table[score].div(table[score]["seasonal naive"], axis=0).round(2).to_string())
    for score in ("coverage", "seconds"):
        print(f"\n{score}\n{table[score].round(2).to_string()}")
    summary = {
        "mean coverage": table["coverage"].loc[panels].mean(),
        "median seconds": table["seconds"].loc[panels].median(),
    }
    print(f"\nover the panels\n{pd.DataFrame(summary).round(3).to_string()}")
    groups = {
        "all panels": panels,
        "set aside": list(SET_ASIDE),
        "new series": [f"new_{name}" for name in WITH_NEW_SERIES],
    }
    pairs = [(method, "seasonal naive") for method in table["mase"]]
    pairs += [
        ("taskwise", MEAN),
        ("taskwise", "Chronos-2"),
        ("taskwise", "release"),
        ("taskwise with Chronos-2", "Chronos-2"),
    ]
    for group, names in groups.items():
        print(f"\n{group}: geometric means of MASE and of the interval score, with 95% intervals over panels")
        for method, other in pairs:
            if {method, other} <= set(table["mase"].loc[names].dropna(axis=1)) and method != other:
                ratios = (
                    ratio(table[score][method][names] / table[score][other][names])
                    for score in ("mase", "interval")
                )
                print(f"  {method + ' over ' + other:<52}{'   '.join(ratios)}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    os.environ["TASKWISE_QUIET"] = "1"
    chosen = [case for case in CASES if case.name in sys.argv] or CASES
    for name in [name for name in [*METHODS, "release"] if name in sys.argv] or METHODS:
        play(name, chosen)
    report()
