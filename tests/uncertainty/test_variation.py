import numpy as np
import pytest

from taskwise.data.rows import Rows
from taskwise.uncertainty.profile import identity_of
from taskwise.uncertainty.variation import Variation


def test_the_components_are_those_that_made_the_values():
    random = np.random.default_rng(0)
    tasks, times = np.divmod(np.arange(400 * 300), 300)
    parts = (
        random.normal(0, 2, 400)[tasks],
        random.normal(0, 1, 300)[times],
        random.normal(0, 0.5, len(tasks)),
    )
    found = Variation.of(times / 100 + sum(parts), tasks, times.astype(float))
    assert [found.task, found.moment, found.noise] == pytest.approx(np.var(parts, axis=1), rel=0.1)
    assert found.error == pytest.approx(found.task / 400, rel=0.01)
    assert found.expected(2, np.array([50.0, 250.0])) == pytest.approx([0.5, 2.5], abs=0.5)


@pytest.mark.parametrize(
    ("times", "inputs", "identity"),
    [([0, 1], [5, 5], "time"), ([0, 0], [5, 6], "time and inputs"), ([0, 0], [5, 5], "nothing")],
)
def test_what_tells_rows_apart(times, inputs, identity):
    assert identity_of(Rows(np.array(inputs)[:, None], np.zeros(2, int), times=np.array(times))) == identity
