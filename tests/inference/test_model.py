import numpy as np
import pytest
from made import make_table

import taskwise
from taskwise import TaskwiseWarning

NEW = make_table(tasks=2, rows=6, seed=2, first=7)


@pytest.fixture(scope="module")
def run(table_run):
    return taskwise.load(table_run)


def test_rows_are_routed_by_task_and_a_stranger_gets_the_prior(run):
    model, mixed = run.adapt(NEW), NEW.sample(frac=1, random_state=0)
    alone = run.adapt(NEW[NEW["shop"] == "008"].drop(columns="shop"))
    np.testing.assert_allclose(
        model.predict(mixed)[mixed["shop"] == "008"], alone.predict(mixed[mixed["shop"] == "008"]), rtol=1e-6
    )
    with pytest.warns(TaskwiseWarning, match="as a typical task: 7"):
        assert 45 < model.predict(NEW.iloc[:1].assign(shop="7", price=0))[0] < 57
