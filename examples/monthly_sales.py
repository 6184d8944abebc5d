"""Write the made-up `sales.csv` and `latest_month.csv` that docs/forecasts.md uses."""

import numpy as np
import pandas as pd

rng, months = np.random.default_rng(0), pd.period_range("2021-01", "2025-01", freq="M")
season = 0.15 * np.sin(np.arange(12) * np.pi / 6) + 0.3 * (np.arange(12) == 11)
shops = []
for number in range(12):
    level = rng.normal(6, 0.8) + rng.normal(0.004, 0.015, len(months)).cumsum()
    sales = np.exp(level + rng.uniform(0, 1.5) * season[months.month - 1] + rng.normal(0, 0.05, len(months)))
    columns = {"shop": f"shop {number + 1}", "month": months, "sales": sales.round().astype(int)}
    shops.append(pd.DataFrame(columns).assign(region=["north", "south"][number % 2]))
table = pd.concat(shops)
table[table["month"] < months[-1]].to_csv("sales.csv", index=False)
table[table["month"] == months[-1]].to_csv("latest_month.csv", index=False)
