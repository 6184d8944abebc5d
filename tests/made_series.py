"""Made-up monthly series, whose noise is known."""

import numpy as np
import pandas as pd

SALES = {"task": "shop", "target": "sales", "order": "month"}
NOISE = 0.03


def make_series(shops=24, months=60, seed=0):
    """Shops of very different sizes, with a season that they mostly share, and `NOISE` of their sales."""
    rng, dates = np.random.default_rng(seed), pd.date_range("2019-01-01", periods=months, freq="MS")
    season = 0.25 * np.sin(np.arange(12) * np.pi / 6) + 0.3 * (np.arange(12) == 11)
    season = season + rng.normal(0, 0.04, (shops, 12))
    logs = season[:, dates.month - 1] + rng.normal(0, NOISE, (shops, months))
    sales = np.geomspace(0.02, 2e5, shops)[:, None] * np.exp(logs)
    names = [f"shop{number}" for number in range(shops)]
    return pd.DataFrame(
        {"shop": np.repeat(names, months), "month": np.tile(dates, shops), "sales": sales.ravel()}
    )


def cut(table, periods=12):
    """The history, and the last so many months."""
    is_past = table["month"] < np.unique(table["month"])[-periods]
    return table[is_past].reset_index(drop=True), table[~is_past].reset_index(drop=True)


def misses(predictions, future):
    """Each shop's mean error, as a share of its sales."""
    return (np.abs(np.asarray(predictions) / future["sales"] - 1)).groupby(future["shop"]).mean()
