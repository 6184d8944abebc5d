import pandas as pd
import pytest
import torch
from made import QUICK, make_clusters, make_table
from torch import nn

import taskwise
from taskwise import TaskwiseError, TaskwiseWarning


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"strategy": "loo", "shots": 1}, "one shot leaves none"),
        ({"strategy": "traditional", "shots": 1}, "its own prototype"),
        ({"regularizer": "norm"}, "no such term"),
        ({"regularizer": "diverse", "learner": "svm"}, "cannot honour diverse"),
        ({"regularizer": "diverse", "set": {"regularizers.diverse.memory": 2}}, "always 0"),
        ({"learner": "rigde"}, "Did you mean 'ridge'"),
        ({"set": ["training.rat=1"]}, "no setting 'training.rat'"),
        ({"minutes": 1}, "Give one of them"),
    ],
)
def test_what_cannot_work_is_refused_with_the_reason(options, message):
    with pytest.raises(TaskwiseError, match=message):
        taskwise.fit(make_clusters(), steps=1, **options)


def test_small_tasks_are_named_and_used_or_left_out():
    table = make_table()
    table = pd.concat([table, table.iloc[:1].assign(shop="single"), make_table(1, 3, 1).assign(shop="small")])
    with pytest.warns(TaskwiseWarning) as caught:
        taskwise.fit(table, task="shop", target="sales", learner="ridge", steps=1, set=QUICK)
    assert [str(own.message).rpartition(": ")[2] for own in caught] == ["single.", "small."]


def test_your_own_module_and_data_set(tmp_path):
    inputs, labels = map(torch.from_numpy, make_clusters())
    module = nn.Linear(8, 6)
    before = module.weight.clone()
    run = taskwise.fit(torch.utils.data.TensorDataset(inputs, labels), encoder=module, steps=5, set=QUICK)
    run.save(tmp_path / "run")
    assert torch.equal(module.weight, before)
    with pytest.raises(TaskwiseError, match="encoder=module"):
        taskwise.load(tmp_path / "run")
    loaded = taskwise.load(tmp_path / "run", encoder=nn.Linear(8, 6))
    assert loaded.evaluate((inputs, labels), episodes=20).mean == run.evaluate(episodes=20).mean


def test_a_configuration_file_is_under_the_flags(tmp_path):
    (tmp_path / "own.toml").write_text("[training]\nsteps = 9\nrate = 0.5\n[regularizers.tanh]\n")
    config = taskwise.fit("sine", config=tmp_path / "own.toml", steps=1, set=QUICK).config
    assert (config.training.steps, config.training.rate, list(config.regularizers)) == (1, 0.5, ["tanh"])
