"""sigrist_wages on its own folds, which hold out rows. Sigrist (2023) gives GPBoost an MSE of 0.0830."""

import time
import warnings

import numpy as np
from league_tables import TABLES

import taskwise

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    (table,) = (table for table in TABLES if table.name == "sigrist_wages")
    rows, errors = table.whole(), []
    for fold, asked in rows.groupby("fold"):
        known, started = rows[rows["fold"] != fold], time.process_time()
        model = taskwise.fit(known, task=table.task, target=table.target, drop="fold").adapt(known)
        errors.append(np.mean((model.predict(asked) - asked[table.target]) ** 2))
        print(
            f"fold {fold}: MSE {errors[-1]:.4f}, {time.process_time() - started:.0f} CPU seconds", flush=True
        )
    print(f"MSE {np.mean(errors):.4f} ± {np.std(errors, ddof=1) / len(errors) ** 0.5:.4f} (standard error)")
