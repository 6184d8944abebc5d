import numpy as np
import pandas as pd
import pytest
from made import QUICK

import taskwise
from taskwise.data.task_keys import TaskKeys


def pupils(classes, seed):
    """Schools differ by far more than their classes do. Class numbers begin again in each school."""
    school, number = np.repeat(np.indices((12, len(classes))).reshape(2, -1), 6, 1)
    score = 10 * np.sin(school) + np.random.default_rng(seed).normal(size=len(school))
    return pd.DataFrame({"school": school, "class": np.array(classes)[number], "score": score})


def test_a_new_class_in_a_known_school_borrows_from_that_school(cli, tmp_path):
    pupils([1, 2, 3, 4], 0).to_csv(tmp_path / "pupils.csv", index=False)
    flags = ["--task", "school", "--task", "class", "--target", "score", "--set", "data.folds=3"]
    flags += [f"--set={key}={value}" for key, value in QUICK.items()]
    assert cli("fit", tmp_path / "pupils.csv", *flags, "--out", tmp_path / "run").code == 0
    run, new = taskwise.load(tmp_path / "run"), pupils([5], 1)
    assert (run.adapt().predict(new) - new["score"]).std() < 0.4 * new["score"].std()

    model = run.adapt(new)
    assert model.tasks_[:2] == ["0 / 5", "1 / 5"]
    as_floats = new[["school", "class"]].to_numpy(float)
    np.testing.assert_array_equal(model.predict(new, tasks=as_floats), model.predict(new))
    with pytest.raises(taskwise.TaskwiseError, match="no column 'class'"):
        model.predict(new.drop(columns="class"))


def test_parts_cannot_run_into_each_other_and_a_missing_part_is_no_task():
    keys = TaskKeys.of(pd.DataFrame({"a": ["x / y", "x", "x"], "b": ["z", "y / z", None]}))
    assert keys[0] != keys[1]
    assert pd.isna(keys[2])
