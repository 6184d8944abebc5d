"""The sample tables. All but the countries are made up."""

import numpy as np
import pandas as pd

from taskwise.errors import TaskwiseError

_SPACE = 'temperature = [20.0, 120.0]\ncycles = [1, 8]\nbase = ["P2Et", "MTBD"]\n'


def fertility() -> pd.DataFrame | None:
    """Return statsmodels' fertility data as one row per country and year, or None without statsmodels."""
    try:
        from statsmodels.datasets import fertility as dataset
    except ImportError:
        return None
    wide = dataset.load_pandas().data.rename(columns={"Country Name": "country"})
    years = [name for name in wide.columns if name.isdigit()]
    table = wide.melt("country", years, "year", "births").dropna().astype({"year": int})
    return table[table.groupby("country")["year"].transform("size") >= 20].sort_values(["country", "year"])


def countries() -> dict[str, pd.DataFrame]:
    """Births per woman. Two countries are kept back, with five years of each and two more to ask about."""
    if (table := fertility()) is None:
        raise TaskwiseError('These data come with statsmodels. Install it: pip install "taskwise[demo]"')
    table, is_new = table.round(2), table["country"].isin(["Brazil", "Kenya"])
    return {
        "countries.csv": table[~is_new],
        "new_countries.csv": table[is_new & table["year"].isin([1962, 1971, 1983, 1995, 2008])],
        "other_years.csv": table[is_new & table["year"].isin([1977, 2001])].drop(columns="births"),
    }


def shops() -> dict[str, pd.DataFrame]:
    """Weekly sales of one product. Each shop has its own size, and its own response to the price."""
    random, shop, week = np.random.default_rng(0), np.arange(80).repeat(20), np.tile(np.arange(20), 80)
    price, promoted = random.uniform(1.5, 3.5, len(shop)).round(1), random.random(len(shop)) < 0.3
    size, response = random.normal(3.8, 0.5, 80)[shop], random.normal(-0.5, 0.25, 80)[shop]
    table = pd.DataFrame({"shop": [f"shop {number + 1}" for number in shop], "price": price})
    table["promotion"] = np.where(promoted, "yes", "no")
    table["sales"] = random.poisson(np.exp(size + response * (price - 2.5) + 0.3 * promoted))
    asked = {"shop": ["shop 61"] * 2 + ["shop 62"] * 2, "price": [2.0, 3.0] * 2, "promotion": "no"}
    return {
        "shops.csv": table[shop < 60],
        "new_shops.csv": table[(shop >= 60) & (week < 5)],
        "next_week.csv": pd.DataFrame(asked),
        "more_rows.csv": table[(shop >= 60) & (week >= 10)],
    }


def visits() -> dict[str, pd.DataFrame]:
    """Two blood tests, which are opposed from patient to patient and from visit to visit. One is costly."""
    random, patient, visit = np.random.default_rng(0), np.arange(62).repeat(12), np.tile(np.arange(12), 62)
    level, noise = (random.multivariate_normal([0, 0], [[1, -0.8], [-0.8, 1]], n) for n in (62, len(patient)))
    dose, state = random.uniform(5, 25, len(patient)).round(1), level[patient] + 0.5 * noise
    table = pd.DataFrame({"patient": [f"p{number + 1}" for number in patient], "dose": dose})
    table["bilirubin"] = (22 + 3 * state[:, 0] - 0.2 * dose).round(1)
    table["albumin"] = (38 + 4 * state[:, 1] + 0.1 * dose).round(1)
    table["bilirubin"] = table["bilirubin"].where((visit % 3 != 1) & (patient < 60))
    return {
        "visits.csv": table[patient < 60],
        "first_visits.csv": table[(patient >= 60) & (visit < 3)],
        "today.csv": table[(patient >= 60) & (visit == 3)],
    }


def sales() -> dict[str, pd.DataFrame]:
    """Four years of monthly sales in twelve shops, with a peak in December, and the month after those."""
    random, months = np.random.default_rng(0), pd.period_range("2021-01", "2025-01", freq="M")
    season, series = (0.15 * np.sin(np.arange(12) * np.pi / 6) + 0.3 * (np.arange(12) == 11)), []
    for number in range(12):
        level = random.normal(6, 0.8) + random.normal(0.004, 0.015, len(months)).cumsum()
        logs = level + random.uniform(0, 1.5) * season[months.month - 1] + random.normal(0, 0.05, len(months))
        columns = {"shop": f"shop {number + 1}", "month": months, "sales": np.exp(logs).round().astype(int)}
        series.append(pd.DataFrame(columns).assign(region=["north", "south"][number % 2]))
    table = pd.concat(series)
    is_latest = table["month"] == months[-1]
    return {"sales.csv": table[~is_latest], "latest_month.csv": table[is_latest]}


def trials() -> dict[str, pd.DataFrame | str]:
    """A reaction that was tried on twelve substrates, and its first trials on a new one."""
    random, substrate = np.random.default_rng(0), np.arange(13).repeat(20)
    heat, cycles = random.uniform(20, 120, len(substrate)).round(), random.integers(1, 9, len(substrate))
    base = random.choice(["P2Et", "MTBD"], len(substrate))
    best_heat, most, price, safe_heat = random.normal([90, 85, 12, 70], [10, 7, 3, 5], (13, 4))[substrate].T
    peak = np.exp(-(((heat - best_heat) / 60) ** 2)) * np.where(base == "MTBD", 0.85, 1)
    table = pd.DataFrame({"substrate": [f"s{number + 1}" for number in substrate], "temperature": heat})
    table = table.assign(cycles=cycles, base=base)
    table["yield"] = (most * peak * (1 - 0.7**cycles)).round(1)
    table["cost"] = (price * (cycles + heat / 100)).round(1)
    table["impurity"] = (0.5 + (heat - safe_heat) / 150 + random.normal(0, 0.01, len(heat))).round(2)
    past, new = table[substrate < 12], table[substrate == 12]
    return {
        "trials.csv": past.iloc[:, :5],
        "results.csv": new.iloc[:4, :5],
        "candidates.csv": new.iloc[4:, 1:4],
        "campaigns.csv": past,
        "campaign_results.csv": new.iloc[:6],
        "space.toml": _SPACE,
    }
