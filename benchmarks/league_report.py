"""The tables of docs/league.md, from the answers that league.py has kept."""

import numpy as np
import pandas as pd
from league import CACHE
from league_tables import SET_ASIDE, SHOTS, TABLES

METHODS = ("taskwise", "release", "gpboost", "lightgbm")
CLASSES = {table.name for table in TABLES if table.classes}
CASE = ["table", "support"]


def all_answers() -> pd.DataFrame:
    """Every answer on the tables that all the methods have finished."""
    paths = {(method, t.name): CACHE / method / f"{t.name}.csv" for method in METHODS for t in TABLES}
    unfinished = {name for (_, name), path in paths.items() if not path.exists()}
    if unfinished:
        print(f"Not finished by every method, and left out: {', '.join(sorted(unfinished))}")
    said = pd.concat(
        pd.read_csv(path, dtype={"task": str}).assign(method=method, table=name)
        for (method, name), path in paths.items()
        if name not in unfinished
    )
    outside = (said["lower"] - said["truth"]).clip(0) + (said["truth"] - said["upper"]).clip(0)
    covered = (outside <= 1e-9).where(outside.notna()).astype(float)
    return said.assign(covered=covered, interval=said["upper"] - said["lower"] + 20 * outside)


def cases(said: pd.DataFrame) -> pd.DataFrame:
    """For each case, every method's error, and ours as a share of the release's and of the better peer's."""
    means = said.groupby([*CASE, "method"])[["loss", "interval", "covered", "seconds"]].mean().unstack()
    errors = means["loss"].pow([1 if table in CLASSES else 0.5 for table, _ in means.index], axis=0)
    return errors[list(METHODS)].assign(
        of_release=errors["taskwise"] / errors["release"],
        of_peer=errors["taskwise"] / errors[["gpboost", "lightgbm"]].min(axis=1),
        of_gpboost=errors["taskwise"] / errors["gpboost"],
        of_lightgbm=errors["taskwise"] / errors["lightgbm"],
        interval=means["interval", "taskwise"] / means["interval", "release"],
        coverage=means["covered", "taskwise"],
    )


def geometric_mean(ratios: pd.Series) -> str:
    """With a 95% interval from resampling the tables, as a table's two cases are not independent."""
    logs = np.log(ratios).groupby("table").agg(["sum", "count"]).to_numpy()
    drawn = logs[np.random.default_rng(0).integers(len(logs), size=(4000, len(logs)))].sum(1)
    low, high = np.exp(np.quantile(drawn[:, 0] / drawn[:, 1], [0.025, 0.975]))
    return f"{np.exp(np.log(ratios).mean()):.3f} ({low:.2f} to {high:.2f})"


def summary(numbers: pd.DataFrame) -> pd.DataFrame:
    aside = numbers["table"].isin(SET_ASIDE)
    parts = {f"all, {shots} shots": numbers[numbers["shots"] == shots] for shots in SHOTS}
    five = numbers["shots"] == 5
    parts |= {"developed on, 5 shots": numbers[five & ~aside], "set aside, 5 shots": numbers[five & aside]}
    parts |= {
        f"{how} rows, 5 shots": numbers[five & (numbers["support"] == how)] for how in ("random", "first")
    }
    rows = {}
    for name, said in parts.items():
        each = cases(said)
        ratios = ("of_release", "of_peer", "of_gpboost", "of_lightgbm", "interval")
        pooled = said.loc[said["method"] == "taskwise", "covered"].mean()
        rows[name] = {"cases": len(each), **{r: geometric_mean(each[r]) for r in ratios}, "coverage": pooled}
    return pd.DataFrame(rows).T


def coverage_by_size(ours: pd.DataFrame) -> pd.DataFrame:
    """Each table's coverage in the thirds of its unseen tasks by their rows. Ties fall by the task's name."""
    sizes = ours.groupby(["table", "task"])["size"].first()
    thirds = np.ceil(3 * sizes.groupby("table").rank(method="first", pct=True)).rename("third")
    return ours.join(thirds, on=["table", "task"]).pivot_table("covered", "table", "third", margins=True)


if __name__ == "__main__":
    pd.set_option("display.width", 250, "display.max_columns", 20, "display.float_format", "{:.4g}".format)
    said = all_answers()
    numbers, five = said[~said["table"].isin(CLASSES)], said[said["shots"] == 5]
    print("RMSE or log-loss at 5 shots", cases(five).to_string(), sep="\n")
    print("\nGeometric means over the tables of numbers", summary(numbers).to_string(), sep="\n")
    ours = numbers[(numbers["shots"] == 5) & (numbers["method"] == "taskwise")]
    print("\nCoverage by third of task size", coverage_by_size(ours).to_string(), sep="\n")
    seconds = five.groupby(["method", *CASE])["seconds"].first().groupby("method").agg(["median", "max"])
    print("\nCPU seconds to fit or tune", seconds.to_string(), sep="\n")
