"""How often the 90% intervals of totals hold: a series' over a year, and a state's in domestic_trips."""

import os
import warnings

import pandas as pd
from forecast_panels import PANELS

import taskwise


def covered(answer: taskwise.Distribution, future: pd.DataFrame, by: list[str]) -> str:
    lower, upper = answer.total(future[by]).quantile([0.05, 0.95]).T
    inside = future.groupby(by)["y"].sum().between(lower, upper)
    return f"{inside.mean():.0%} of {len(inside)}"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    os.environ["TASKWISE_QUIET"] = "1"
    for panel in (panel for panel in PANELS if panel.season in (4, 12) and panel.horizon >= panel.season):
        past, future = panel.split()
        model = taskwise.fit(past, task="series", target="y", order="date", horizon=panel.horizon).adapt(past)
        year = future.groupby("series").head(panel.season)
        answer = model.predict_distribution(year)
        print(f"{panel.name}, a series' first year: {covered(answer, year, ['series'])}")
        if panel.name == "domestic_trips":
            future = future.assign(state=future["series"].str.split("/").str[0], year=future["date"].dt.year)
            answer = model.predict_distribution(future[["series", "date"]])
            for by in (["state", "date"], ["state", "year"]):
                print(f"{panel.name}, by {' and '.join(by)}: {covered(answer, future, by)}")
