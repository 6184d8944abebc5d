import numpy as np
import pandas as pd
from made import QUICK, make_table

import taskwise


def test_diagnose_finds_the_gap_of_few_tasks_and_calls_bounds_vacuous():
    run = taskwise.fit(
        "sine", tasks=4, queries=2, steps=150, set=QUICK | {"training.batch": 4, "validation.select": "last"}
    )
    result = run.evaluate(diagnose=True)
    found = result.diagnosis
    assert found["gap"] > found["gap_ci95"] > 0
    assert found["outer_stability"] > 0
    assert found["held_out_bound"] < found["clip"] < found["shu_bound"]
    assert "vacuous" in str(result)
    assert "blend" not in str(result)


def test_a_forecast_claims_no_held_out_bound():
    table = make_table(15, 14).assign(date=np.tile(pd.date_range("2024-01-07", periods=14, freq="W"), 15))
    run = taskwise.fit(table, task="shop", target="sales", order="date", learner="ridge", steps=2, set=QUICK)
    result = run.evaluate(episodes=20, diagnose=True)
    assert np.isfinite(result.diagnosis["gap"])
    assert "held_out_bound" not in result.diagnosis
    assert "95% confidence" not in str(result)
    assert "A forecast has no held-out bound" in str(result)


def test_a_blends_diagnosis_names_the_one_member_that_it_measures():
    settings = QUICK | {"data.folds": 3}
    run = taskwise.fit(make_table(15, 14), task="shop", target="sales", steps=8, set=settings)
    members = run._record.tested[0].config.blend  # the first fold's
    assert len(members) > 1
    leader = max(members, key=lambda name: members[name].weight)
    gap, held_out, ingredients, stability, *_ = run.evaluate(episodes=20, diagnose=True).diagnosis["lines"]
    assert all(f"only of the blend's member {leader!r}" in line for line in (gap, ingredients, stability))
    assert "member" not in held_out  # that bound is measured on the whole blend
