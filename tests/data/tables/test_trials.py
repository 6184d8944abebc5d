"""Tables of trials: failures, Optuna's columns, and settings on a log scale."""

import numpy as np
import pandas as pd
import pytest

from taskwise import TaskwiseError, TaskwiseWarning
from taskwise.config import DataConfig
from taskwise.data.reading import read
from taskwise.data.tables.format import TableFormat

CONFIG = DataConfig(task="job", target="value", goal="minimise")


def test_a_trial_without_a_score_is_the_worst_and_a_diverged_one_is_kept(tmp_path):
    cells = ["0.5", "", "nan", "inf", "-inf", "diverged", "1e30", "0.4", "0.3", "0.2", "0.1", "0.6"]
    pd.DataFrame({"job": "a", "x": range(12), "value": cells}).to_csv(tmp_path / "trials.csv", index=False)
    assert read(tmp_path / "trials.csv", CONFIG).labels[:7].tolist() == [0.5, *[np.inf] * 5, 1e30]
    upwards = CONFIG.model_copy(update={"goal": "maximise"})
    assert read(tmp_path / "trials.csv", upwards).labels[:7].tolist() == [0.5, *[-np.inf] * 5, 1e30]


def test_a_code_for_failure_does_not_pass_for_the_best_score():
    frame = pd.DataFrame({"job": "a", "x": range(4), "value": [0.5, -999, 0.2, 0.3]})
    with pytest.warns(TaskwiseWarning, match="-999.* count as failed"):
        assert read(frame, CONFIG).labels[1] == np.inf


def test_optunas_own_columns_are_no_settings_and_its_states_are_heeded():
    states = ["COMPLETE", "PRUNED", "FAIL", "RUNNING", "COMPLETE"]
    frame = pd.DataFrame({"number": range(5), "value": [0.5, 0.1, None, None, 0.3], "state": states})
    frame = frame.assign(job="a", params_x=range(5), duration=pd.Timedelta(1), user_attrs_test_score=0.9)
    data = read(frame.set_axis([0, 1, 0, 1, 2]), CONFIG)
    assert list(data.inputs) == ["params_x"]
    assert data.labels.tolist() == [0.5, np.inf, np.inf, 0.3]


def test_a_target_of_words_is_refused():
    with pytest.raises(TaskwiseError, match="holds yes, no"):
        read(pd.DataFrame({"job": "a", "x": [1, 2], "value": ["yes", "no"]}), CONFIG)


def test_only_settings_that_span_orders_of_magnitude_go_on_a_log_scale():
    settings = {
        "rate": 10.0 ** np.arange(-9, -3),
        "decay": [0, 1e-4, 1e-3, 1e-2, 1e-1, 1],
        "share": np.linspace(0.01, 1, 6),
        "offset": [-1, 0.01, 0.1, 1, 10, 30],
    }
    data = read(pd.DataFrame(settings).assign(job="a", value=range(6)), CONFIG)
    table = TableFormat.fit(data, CONFIG)
    assert [column.type for column in table.columns] == ["logarithm", "logarithm", "number", "number"]
    evenly = (np.arange(6) - 2.5) / np.arange(6).std()
    np.testing.assert_allclose(table.encode(data.inputs).rows[:, :3].T, [evenly] * 3, atol=1e-5)
    assert TableFormat.fit(data, DataConfig()).columns[0].type == "number"
