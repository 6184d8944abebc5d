"""What the defaults notice of a table."""

import numpy as np
import pandas as pd
import pytest
from made import make_table

from taskwise import TaskwiseError, fit
from taskwise.config.options import data_config
from taskwise.data.reading import read_data
from taskwise.defaults.candidates import candidates

RANDOM = np.random.default_rng(0)


def configs(table, **settings):
    given = {"data.task": "shop", "data.target": "sales"} | settings
    return candidates(read_data(table, data_config(given)), given)


@pytest.mark.parametrize(
    ("sales", "kind"),
    [
        (RANDOM.poisson(0.7, 720), "count"),
        (RANDOM.lognormal(size=720), "positive"),
        (RANDOM.normal(size=720), "number"),
        (RANDOM.poisson(500, 720), "whole"),
        (RANDOM.beta(5, 1, 720), "share"),
        (RANDOM.beta(2, 9, 720), "positive"),
    ],
    ids=["mostly zeros", "skewed", "signed", "far from zero", "rates", "small amounts"],
)
def test_the_kind_of_target_is_noticed_and_said(sales, kind, monkeypatch):
    said = []
    monkeypatch.setattr("taskwise.candidates.recipe.note", said.append)
    chosen = configs(make_table().assign(sales=sales))
    assert {config.data.target_kind for config in chosen.values()} == {kind}
    assert chosen["process"].learner.options["skewed"] == (kind in ("count", "positive"))
    assert bool(said) == (kind != "number")


def test_a_setting_or_a_released_learner_leaves_counts_as_numbers():
    table = make_table().assign(sales=RANDOM.poisson(0.7, 720))
    for settings in ({"data.target_kind": "number"}, {"learner.name": "ridge"}):
        for config in configs(table, **settings).values():
            assert config.data.target_kind == "number" and not config.learner.options.get("skewed")


@pytest.mark.parametrize(
    "settings", [{"strategy": "loo"}, {"learner.name": "gp", "policy.name": "conditional"}]
)
def test_nested_training_is_left_out_where_it_cannot_be_honoured(settings):
    assert configs(make_table())["process"].training.nested
    assert not any(config.training.nested for config in configs(make_table(), **settings).values())


def test_a_calendar_of_dates_adds_a_candidate_without_a_trend():
    table = make_table().assign(week=np.tile(pd.date_range("2024-01-01", periods=24, freq="7D"), 30))
    assert "process without trend" in configs(table, **{"data.order": "week"})
    assert "process without trend" not in configs(table, **{"data.order": "week", "data.forecast": False})


def test_an_option_goes_to_the_candidates_that_have_it_and_keeps_the_blend():
    chosen = configs(make_table(), **{"learner.rank": 32, "learner.penalty": 2.0, "policy.name": "constant"})
    options = {name: config.learner.options for name, config in chosen.items()}
    assert {name: (each.get("rank"), each.get("penalty")) for name, each in options.items()} == {
        "neural process": (32, None),
        "prior": (32, None),
        "process": (32, None),
        "linear": (None, 2.0),
    }


def test_an_option_that_no_candidate_has_is_refused():
    with pytest.raises(TaskwiseError, match=r"no setting 'learner\.rnak'"):
        fit(make_table(), task="shop", target="sales", set={"learner.rnak": 32})
