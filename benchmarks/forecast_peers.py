"""The forecasters that users would otherwise pick. Each answers for a panel's future rows from its past.

They are told the season, which taskwise has to read from the dates. MLForecast and Chronos-2 also get the
columns that are known ahead. All of them need a row for every period, so gaps are interpolated.
"""

import functools

import numpy as np
import pandas as pd
from forecast_panels import ANSWERS, KEYS, Panel

NAMES = {"id_col": "series", "time_col": "date", "target_col": "y"}


def without_gaps(panel: Panel, past: pd.DataFrame, future: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Both tables with a row for every period since each series began."""
    end = past["date"].max()
    rows = pd.concat([past, future]).set_index(KEYS).astype(float)
    dates = pd.date_range(past["date"].min(), end=future["date"].max(), freq=panel.frequency)
    grid = pd.MultiIndex.from_product([past["series"].unique(), dates], names=KEYS)
    if len(grid) > len(rows):
        rows = rows.reindex(grid).groupby("series").transform(lambda column: column.interpolate())
    rows = rows.dropna(subset="y").reset_index()
    return rows[rows["date"] <= end], rows[rows["date"] > end].drop(columns="y")


def aligned(future: pd.DataFrame, said: pd.DataFrame, point: str, lower: str, upper: str) -> pd.DataFrame:
    """A peer's answers in the order of the future rows."""
    said = future[KEYS].merge(said.astype({"date": future["date"].dtype}), how="left")
    return said[[point, point, lower, upper]].set_axis(ANSWERS, axis=1)


def statistical(name: str, panel: Panel, past: pd.DataFrame, future: pd.DataFrame) -> pd.DataFrame:
    from statsforecast import StatsForecast, models

    history = without_gaps(panel, past, future)[0][[*KEYS, "y"]]
    model = getattr(models, name)(season_length=panel.season)
    forecaster = StatsForecast([model], panel.frequency, fallback_model=models.Naive())
    said = forecaster.forecast(h=panel.horizon, df=history, level=[90], **NAMES)
    answers = aligned(future, said, name, f"{name}-lo-90", f"{name}-hi-90")
    last = future["series"].map(past.groupby("series")["y"].last())
    return answers.apply(lambda column: column.fillna(last))  # a short history has no season to repeat


def boosted(panel: Panel, past: pd.DataFrame, future: pd.DataFrame) -> pd.DataFrame:
    """LightGBM on lags and rolling means. A backtest chooses its differencing, and gives its intervals."""
    from lightgbm import LGBMRegressor
    from mlforecast import MLForecast
    from mlforecast.lag_transforms import ExpandingMean, RollingMean
    from mlforecast.target_transforms import Differences, LocalStandardScaler

    history, ahead = without_gaps(panel, past, future)
    shortest, season = int(history.groupby("series").size().min()), panel.season
    horizon = min(panel.horizon, shortest // 2)
    lags = {*range(1, min(max(season, 4), 24) + 1), season, 2 * season, *[168] * (season == 24)}
    dates = {"h": ["hour", "dayofweek"], "D": ["dayofweek", "day"]}.get(panel.frequency, ["month"])

    def forecaster(differences: list[int]) -> MLForecast:
        return MLForecast(
            {"y_hat": LGBMRegressor(n_estimators=300, learning_rate=0.04, verbosity=-1, n_jobs=1)},
            panel.frequency,
            lags=sorted(lags),
            lag_transforms={1: [ExpandingMean(), RollingMean(max(season, 4), min_samples=1)]},
            date_features=dates,
            target_transforms=[*[Differences(differences)] * bool(differences), LocalStandardScaler()],
        )

    options = {"static_features": [], "dropna": False, **NAMES}
    sizes = history.groupby("series")["y"].agg(lambda values: values.diff().abs().mean() or 1.0)
    backtests = {}
    for lag in {0, 1, season if shortest > 2 * season + horizon else 0} if shortest > 4 else {0}:
        tried = forecaster([lag] * bool(lag)).cross_validation(history, 1, horizon, **options)
        backtests[lag] = (tried["y"] - tried["y_hat"]).abs() / tried["series"].map(sizes)
    lag = min(backtests, key=lambda lag: backtests[lag].mean())
    model = forecaster([lag] * bool(lag)).fit(history, **options)
    said = model.predict(panel.horizon, X_df=ahead if ahead.shape[1] > len(KEYS) else None)
    by_step = backtests[lag].groupby(tried.groupby("series").cumcount()).quantile(0.9).to_numpy()
    half = by_step[said.groupby("series").cumcount().clip(upper=horizon - 1)] * said["series"].map(sizes)
    return aligned(future, said.assign(lo=said["y_hat"] - half, hi=said["y_hat"] + half), "y_hat", "lo", "hi")


@functools.cache
def chronos_pipeline():
    from chronos import BaseChronosPipeline

    return BaseChronosPipeline.from_pretrained("amazon/chronos-2", device_map="cpu")


def chronos(panel: Panel, past: pd.DataFrame, future: pd.DataFrame) -> pd.DataFrame:
    history, ahead = without_gaps(panel, past, future)
    said = chronos_pipeline().predict_df(
        history,
        ahead if ahead.shape[1] > len(KEYS) else None,
        id_column="series",
        timestamp_column="date",
        target="y",
        prediction_length=panel.horizon,
        quantile_levels=[0.05, 0.5, 0.95],
        freq=panel.frequency,
    )
    return aligned(future, said, "0.5", "0.05", "0.95")


def never_negative(past: pd.DataFrame, answers: pd.DataFrame) -> pd.DataFrame:
    """Cut a peer's answers at zero where the history has no negative value, as its user would."""
    return answers.clip(lower=0 if past["y"].min() >= 0 else -np.inf)


PEERS = {
    "seasonal naive": functools.partial(statistical, "SeasonalNaive"),
    "AutoETS": functools.partial(statistical, "AutoETS"),
    "AutoTheta": functools.partial(statistical, "AutoTheta"),
    "MLForecast": boosted,
    "Chronos-2": chronos,
}
