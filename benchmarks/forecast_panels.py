"""The panels of series that forecasts are measured on, and the scores that every method gets."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from league_tables import DATA
from scipy.stats import t as student

KEYS = ["series", "date"]
ANSWERS = ["mean", "median", "lower", "upper"]
"""The columns that a method gives for each future row. The bounds are those of a 90% interval."""


@dataclass(frozen=True)
class Panel:
    """A file of series, with its usual horizon and season. `frequency` is as pandas names it."""

    name: str
    horizon: int
    season: int
    frequency: str

    def whole(self) -> pd.DataFrame:
        """Every row, with the columns `series`, `date`, `y` and any others, in that order of rows."""
        if self.name == "orange_juice":
            rows = pd.read_csv(DATA / "league/orange_juice.csv")
            dates = pd.Timestamp("1989-09-07") + pd.to_timedelta(7 * rows.pop("week"), "D")
            rows = rows.rename(columns={"store": "series", "logmove": "y"}).assign(date=dates)
            return rows.sort_values(KEYS, ignore_index=True)
        rows = pd.read_csv(DATA / f"forecasts/{self.name}.csv")
        if self.name == "domestic_trips":
            quarters = pd.PeriodIndex(rows["Quarter"].str.replace(" ", ""), freq="Q").to_timestamp()
            names = rows["State"] + "/" + rows["Region"] + "/" + rows["Purpose"]
            rows = pd.DataFrame({"series": names, "date": quarters, "y": rows["Trips"]})
        dates = pd.to_datetime(rows["date"], utc=True).dt.tz_localize(None)
        return rows.assign(date=dates).sort_values(KEYS, ignore_index=True)

    def split(self, earlier: int = 0) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The history, and the last horizon. Settings are chosen on one that is `earlier` horizons before."""
        rows = self.whole()
        dates = np.unique(rows["date"])[::-1][earlier * self.horizon :]
        past = rows[rows["date"] <= dates[self.horizon]]
        future = rows[rows["date"].between(dates[self.horizon - 1], dates[0])]
        return past.reset_index(drop=True), future[future["series"].isin(past["series"])].reset_index(
            drop=True
        )

    def scores(self, past: pd.DataFrame, future: pd.DataFrame, answers: pd.DataFrame) -> pd.DataFrame:
        """Each series' MASE of the median, its 90% interval score on the same scale, and its coverage."""
        changes = past.groupby("series")["y"].diff(self.season).abs()
        scales = changes.groupby(past["series"]).mean()
        truths, lower, upper = future["y"], answers["lower"], answers["upper"]
        missed_by = np.maximum(lower - truths, truths - upper).clip(lower=0)
        errors = {"mase": (truths - answers["median"]).abs(), "interval": upper - lower + 20 * missed_by}
        scores = pd.DataFrame(errors).groupby(future["series"]).mean().div(scales[scales > 0], axis=0)
        return scores.assign(coverage=(missed_by == 0).groupby(future["series"]).mean()).dropna()


def ratio(ratios: pd.Series) -> str:
    """The geometric mean of one ratio for each panel, with its 95% interval."""
    logs = np.log(ratios)
    half = student.ppf(0.975, len(logs) - 1) * logs.sem()
    return "{:.3f} ({:.2f} to {:.2f})".format(*np.exp(logs.mean() + np.array([0, -half, half])))


PANELS = [
    Panel("m3_monthly", 18, 12, "MS"),
    Panel("m3_quarterly", 8, 4, "QS"),
    Panel("m3_yearly", 6, 1, "YS"),
    Panel("m1_monthly", 18, 12, "MS"),
    Panel("tourism_monthly", 24, 12, "MS"),
    Panel("tourism_quarterly", 8, 4, "QS"),
    Panel("hospital", 12, 12, "MS"),
    Panel("carparts", 6, 12, "MS"),
    Panel("domestic_trips", 8, 4, "QS"),
    Panel("mortality", 13, 52, "W-MON"),
    Panel("stations", 14, 7, "D"),
    Panel("m5_sample", 28, 7, "D"),
    Panel("power_load", 48, 24, "h"),
]
SET_ASIDE = ("m1_monthly", "tourism_quarterly", "hospital", "m5_sample")
"""No default was chosen with these in view. The others' earlier horizons shaped the defaults."""

ORANGE_JUICE = Panel("orange_juice", 12, 1, "W-THU")
