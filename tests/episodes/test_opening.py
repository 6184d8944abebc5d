"""Where in an ordered task a support begins."""

import numpy as np
import pytest

from taskwise.episodes import Stream, TaskSampler


@pytest.mark.parametrize("opening", [0.0, 0.25, 1.0])
def test_that_share_of_supports_begins_at_the_first_row(opening):
    times = np.arange(200.0)[::-1]
    sampler = TaskSampler([np.arange(200)], np.zeros(200, "f4"), 5, 3, times=times, opening=opening)
    episodes = Stream(sampler)(np.arange(1000))
    assert np.mean(times[episodes.support.inputs[:, 0]] == 0) == pytest.approx(opening, abs=0.04)
