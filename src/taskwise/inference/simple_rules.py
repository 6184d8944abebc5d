"""What one would predict from a model's own support without the model, which it is scored beside."""

import numpy as np
import pandas as pd

from taskwise.data.rows import Rows
from taskwise.inference.support import Support
from taskwise.scenarios import Scenario
from taskwise.scenarios.series import Series


def simple_rules(scenario: Scenario, support: Support, rows: Rows) -> dict[str, pd.Series]:
    """Predict each row's number or class code by each rule. A row whose task has no support gets NaN."""
    values, tasks = support.likelihood.decode(support.codes).numpy(), pd.Series(rows.tasks)
    known = pd.DataFrame({"task": support.tasks, "value": values})[np.isfinite(values)]
    if support.likelihood.classes:
        commonest = known.value_counts().reset_index().drop_duplicates("task")
        return {"commonest class": tasks.map(commonest.set_index("task")["value"])}
    said = {"support mean": tasks.map(known.groupby("task")["value"].mean())}
    if support.rows.times is None or rows.times is None:
        return said
    known = known.assign(time=support.rows.times[known.index]).sort_values("time", kind="stable")
    said["last value"] = tasks.map(known.groupby("task")["value"].last())
    if isinstance(scenario, Series) and (season := scenario.seasons.short) > 1:
        phases = scenario.numbered(known["time"].to_numpy(copy=True)) % season
        latest = known.groupby(["task", phases])["value"].last()
        found = latest.reindex(pd.MultiIndex.from_arrays([tasks, scenario.numbered(rows.times) % season]))
        said["last season's value"] = found.reset_index(drop=True).fillna(said["last value"])
    return said
