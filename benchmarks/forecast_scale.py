"""The time and memory of `forecast` on many monthly series, beside AutoETS on a sample of them.

python forecast_scale.py [SERIES]
"""

import os
import resource
import sys
import time

import numpy as np
import pandas as pd

import taskwise

MONTHS, HORIZON, SAMPLE = 60, 12, 200


def history(count: int) -> pd.DataFrame:
    rng, months = np.random.default_rng(0), pd.date_range("2020-01-01", periods=MONTHS, freq="MS")
    season = rng.normal(0, 0.15, (count, 12))[:, months.month - 1]
    logs = rng.normal(4, 2, (count, 1)) + rng.normal(0, 0.03, (count, MONTHS)).cumsum(1) + season
    values = np.exp(logs + rng.normal(0, 0.08, logs.shape)).ravel()
    return pd.DataFrame(
        {"unique_id": np.arange(count).repeat(MONTHS), "ds": np.tile(months, count), "y": values}
    )


if __name__ == "__main__":
    os.environ["TASKWISE_QUIET"] = "1"
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 100_000
    table, started, used = history(count), time.perf_counter(), time.process_time()
    said = taskwise.forecast(table, task="unique_id", target="y", order="ds", horizon=HORIZON)
    seconds, cpu = time.perf_counter() - started, time.process_time() - used
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(
        f"{len(said):,} forecasts of {count:,} series: {seconds:.0f} s, {cpu:.0f} CPU s, {peak:.2f} GB",
        flush=True,
    )

    from statsforecast import StatsForecast
    from statsforecast.models import AutoETS

    peer, used = StatsForecast([AutoETS(season_length=12)], "MS"), time.process_time()
    peer.forecast(h=HORIZON, df=table[: SAMPLE * MONTHS], level=[90])
    theirs = (time.process_time() - used) * count / SAMPLE
    print(f"AutoETS, scaled from {SAMPLE} series: {theirs:,.0f} CPU s, or {theirs / cpu:.0f} times that")
