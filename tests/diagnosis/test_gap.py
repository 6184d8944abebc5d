from made import QUICK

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
