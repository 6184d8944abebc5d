from dataclasses import replace

import torch
from made import QUICK, make_table

import taskwise
from taskwise.fitting.weighing import HeldOutAnswers, blend_weights
from taskwise.likelihoods import Number


def test_no_fold_trains_on_the_tasks_that_it_is_scored_on(table_run):
    folds = taskwise.load(table_run)._record.folds
    assert sorted(name for fold in folds for name in fold.split.test) == [f"{n:03}" for n in range(30)]
    assert not any(set(fold.split.train) & set(fold.split.test) for fold in folds)


def test_fit_prefers_a_bending_model_where_a_line_will_not_do():
    table = make_table(tasks=12, rows=40)
    table["sales"] = 10 * (table["price"].abs() > 0.7) + table["sales"] / 20
    run = taskwise.fit(table, task="shop", target="sales", steps=25, set=QUICK)
    assert run.config.encoder.name == "pooled" and "linear" not in run.config.blend


def answers(*errors, truths=None):
    truths = torch.zeros(40, 100) if truths is None else truths.view(40, 100)
    outputs = torch.stack(errors).view(-1, 40, 100) + truths
    return [HeldOutAnswers(outputs[..., None], truths, truths.isfinite(), Number())]


def shares(answers, has_spread, standings=None):
    return blend_weights(answers, has_spread, standings or ["usual"] * len(has_spread))


def test_votes_follow_the_inverse_variances_of_independent_errors():
    first, second, third = torch.randn(3, 4000, generator=torch.manual_seed(0))
    weights = shares(answers(first, 3**0.5 * second, 10 * third, torch.nan * first), [False] * 4)
    assert weights.tolist() == [0.75, 0.25, 0, 0]


def test_one_huge_task_does_not_buy_the_weights():
    huge = torch.arange(4000) < 100
    careful, careless = torch.where(huge, 1000.0, 0.0), torch.where(huge, 900.0, 30.0)
    assert careless.square().mean() < careful.square().mean()
    assert shares(answers(careful, careless), [False, False]).tolist() == [1, 0]


def test_small_tasks_count_although_the_errors_of_a_few_large_ones_outweigh_theirs():
    huge = torch.arange(4000) < 400
    fair, partial = torch.where(huge, 1000.0, 0.1), torch.where(huge, 900.0, 5.0)
    assert partial.mean() < fair.mean()
    truths = fair * torch.randn(4000, generator=torch.manual_seed(0))
    assert shares(answers(fair, partial, truths=truths), [False, False]).tolist() == [1, 0]


def test_slightly_better_means_do_not_make_up_for_wild_spreads():
    errors = torch.randn(4000, generator=torch.manual_seed(0))
    (both,) = answers(errors, 0.97 * errors, 5 * errors)
    assert shares([both], [True, True, False]).tolist() == [0, 1, 0]
    spreads = torch.tensor([1.0, 10.0, torch.nan])[:, None, None].expand(3, 40, 100)
    assert shares([replace(both, spreads=spreads)], [True, True, False]).tolist() == [1, 0, 0]


def test_one_vote_keeps_a_spread_in_the_blend():
    errors = torch.ones(4000)
    assert shares(answers(0 * errors, errors), [False, True]).tolist() == [0.875, 0.125]


def test_a_fold_has_no_say_in_its_own_weights(monkeypatch):
    def rigged(models, fold):
        """The second candidate is flawless, but fails in the fold that holds shop 000."""
        error = 100.0 if "000" in fold.split.val else 0.0
        return answers(*(torch.full((4000,), value) for value in (1.0, error, 2.0, 2.0)))

    monkeypatch.setattr(HeldOutAnswers, "of", rigged)
    run = taskwise.fit(make_table(tasks=6), task="shop", target="sales", steps=1, set=QUICK)
    has_network = {
        "000" in fold.split.test: "width" not in fold.config.encoder.options for fold in run._record.folds
    }
    assert has_network == {True: False, False: True}


def test_a_favoured_candidate_has_a_vote_unless_it_is_far_behind_and_a_barred_one_has_none():
    errors = torch.randn(4000, generator=torch.manual_seed(0))
    said = answers(errors, 1.2 * errors, 3 * errors, 0.5 * errors)
    assert shares(said, [True] * 4, ["usual", "favoured", "favoured", "barred"]).tolist() == [
        7 / 8,
        1 / 8,
        0,
        0,
    ]
