"""The tables of docs/league.md, from the answers that league.py has kept.

A ratio is taken over the cases that both of its sides have played, and says how many those are.
"""

import numpy as np
import pandas as pd
from league import CACHE
from league_tables import SET_ASIDE, SHOTS, TABLES

METHODS = ["taskwise", "release", "gpboost", "gpboost_skewed", "lightgbm"]
CLASSES = {table.name for table in TABLES if table.classes}
SKEWED = {table.name for table in TABLES if table.kind != "number"}
RAW = {table.name for table in TABLES if table.logged}
CASE = ["table", "support"]
TAILS = {"below 5%": (0, 4), "below 25%": (0, 24), "above 75%": (75, 99), "above 95%": (95, 99)}
"""The ranks among the 99 quantiles that lie in each tail of the 90% and the 50% interval."""


def all_answers() -> pd.DataFrame:
    """Every answer on the tables that taskwise has played, with its interval score and its tails."""
    played = [table.name for table in TABLES if (CACHE / "taskwise" / f"{table.name}.csv").exists()]
    said = pd.concat(
        pd.read_csv(path, dtype={"task": str}).assign(method=method, table=name)
        for method in METHODS
        for name in played
        if (path := CACHE / method / f"{name}.csv").exists()
    )
    outside = (said["lower"] - said["truth"]).clip(0) + (said["truth"] - said["upper"]).clip(0)
    tails = {name: said["rank"].between(*ends).astype(float) for name, ends in TAILS.items()}
    return said.assign(interval=said["upper"] - said["lower"] + 20 * outside, **tails)


def cases(said: pd.DataFrame) -> pd.DataFrame:
    """For each case, every method's error, and our scores as shares of the others'.

    GPBoost has the better of its likelihoods, which is picked with hindsight for each score.
    """
    means = said.groupby([*CASE, "method"])[["loss", "interval", "crps"]].mean().unstack()
    errors, interval, crps = (means[score].reindex(columns=METHODS) for score in ("loss", "interval", "crps"))
    errors = errors.pow([1 if table in CLASSES else 0.5 for table, _ in errors.index], axis=0)
    for scores in (errors, interval, crps):
        scores["gpboost"] = np.fmin(scores["gpboost"], scores.pop("gpboost_skewed"))
    return errors.assign(
        of_gpboost=errors["taskwise"] / errors["gpboost"],
        of_lightgbm=errors["taskwise"] / errors["lightgbm"],
        of_peer=errors["taskwise"] / np.minimum(errors["gpboost"], errors["lightgbm"]),
        of_release=errors["taskwise"] / errors["release"],
        crps_of_gpboost=crps["taskwise"] / crps["gpboost"],
        interval_of_gpboost=interval["taskwise"] / interval["gpboost"],
        interval_of_release=interval["taskwise"] / interval["release"],
    )


def geometric_mean(ratios: pd.Series) -> str:
    """With a 95% interval from resampling the tables, as a table's two cases are not independent."""
    if (ratios := ratios.dropna()).empty:
        return ""
    logs = np.log(ratios).groupby("table").agg(["sum", "count"]).to_numpy()
    drawn = logs[np.random.default_rng(0).integers(len(logs), size=(4000, len(logs)))].sum(1)
    low, high = np.exp(np.quantile(drawn[:, 0] / drawn[:, 1], [0.025, 0.975]))
    return f"{np.exp(np.log(ratios).mean()):.3f} ({low:.2f} to {high:.2f}; {len(ratios)})"


def summary(numbers: pd.DataFrame) -> pd.DataFrame:
    five, raw = numbers[numbers["shots"] == 5], numbers["table"].isin(RAW)
    parts = {f"as filed, {shots} shots": numbers[~raw & (numbers["shots"] == shots)] for shots in SHOTS}
    names = set(five["table"])
    groups = {"developed on": names - RAW - SET_ASIDE, "set aside": SET_ASIDE - RAW, "raw forms": RAW}
    groups |= {"set aside with raw": SET_ASIDE, "all with raw": names, "counts and amounts": SKEWED}
    groups["other numbers"] = names - SKEWED
    parts |= {f"{name}, 5 shots": five[five["table"].isin(group)] for name, group in groups.items()}
    ratios = {name: cases(said).filter(like="of_") for name, said in parts.items() if len(said)}
    return pd.DataFrame({name: each.apply(geometric_mean) for name, each in ratios.items()}).T


def calibration(ours: pd.DataFrame) -> pd.DataFrame:
    """The share of truths in each tail, and of totals within their 90% interval, by table and pooled."""
    shares = ours[[*TAILS, "total_covered"]]
    by_table = shares.groupby(ours["table"].to_numpy()).mean()
    return pd.concat([by_table, pd.DataFrame({"mean table": by_table.mean(), "pooled": shares.mean()}).T])


if __name__ == "__main__":
    pd.set_option("display.width", 250, "display.max_columns", 20, "display.float_format", "{:.4g}".format)
    said = all_answers()
    numbers, five = said[~said["table"].isin(CLASSES)], said[said["shots"] == 5]
    print("RMSE or log-loss at 5 shots", cases(five).to_string(), sep="\n")
    print("\nWith no support", cases(said[said["shots"] == 0]).to_string(), sep="\n")
    print("\nGeometric means over the tables of numbers", summary(numbers).to_string(), sep="\n")
    ours = numbers[(numbers["shots"] == 5) & (numbers["method"] == "taskwise")]
    print("\nCalibration at 5 shots", calibration(ours).to_string(), sep="\n")
    seconds = five.groupby(["method", *CASE])["seconds"].first().groupby("method").agg(["median", "max"])
    print("\nCPU seconds to fit or tune", seconds.to_string(), sep="\n")
