"""Choosing a head, class names and unlabelled examples."""

import numpy as np
import pytest
import torch
from made import QUICK, make_clusters
from made_text import TOPICS, make_sentence_model, make_texts

import taskwise
from taskwise import Examples
from taskwise.errors import TaskwiseError
from taskwise.inference.unlabelled import new_rows
from taskwise.uncertainty.novelty import held_out_strangeness, strangeness

WIDTH = 64


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return taskwise.load(make_sentence_model(tmp_path_factory.mktemp("bert")))


@pytest.fixture(scope="module")
def run():
    """The Gaussian learner on arrays as they are."""
    inputs, labels = draw(np.random.default_rng(0), np.eye(12, WIDTH), [10] * 12)
    settings = {"validation.episodes": 2, "validation.calibration_episodes": 0, "encoder.neck": False}
    return taskwise.fit((inputs, labels), learner="gaussian", steps=0, set=settings)


def draw(random, centres, counts, noise=0.22):
    labels = np.repeat(np.arange(len(counts)), counts)
    return centres[labels] + noise * random.normal(size=(len(labels), WIDTH)), labels


def remarks(model):
    return " ".join(model.notes.remarks)


@pytest.mark.parametrize("counts", [[30, 30, 30], [70, 15, 5], [20, 20, 20, 15, 15]], ids=str)
def test_unlabelled_examples_help_one_shot_whatever_their_shares(run, counts):
    """In the last case a third of them belong to two classes that the support lacks."""
    random, centres, gains = np.random.default_rng(1), np.eye(5, WIDTH), []
    for _ in range(8):
        support, (queries, truths) = draw(random, centres, [1] * 3), draw(random, centres, counts[:3])
        models = run.adapt(support), run.adapt(support, unlabelled=draw(random, centres, counts)[0])
        gains.append(np.diff([np.mean(model.predict(queries) == truths) for model in models]))
    assert np.mean(gains) > 0.05
    np.testing.assert_allclose(
        models[1].predict_proba(queries[:1]), models[1].predict_proba(queries)[:1], 1e-5
    )


def test_unlabelled_examples_help_five_shots_among_many_classes(run):
    random, centres = np.random.default_rng(3), np.eye(60, WIDTH)
    support, pile, (queries, truths) = (draw(random, centres, [count] * 60) for count in (5, 40, 40))
    plain, helped = run.adapt(support), run.adapt(support, unlabelled=pile[0])
    assert np.mean(helped.predict(queries) == truths) > np.mean(plain.predict(queries) == truths) + 0.02


def test_unlabelled_examples_that_mislead_are_left_out(run):
    """They cluster by something that the labels do not follow."""
    random, centres = np.random.default_rng(2), np.eye(4, WIDTH)
    support = draw(random, centres, [8] * 4)
    pile = draw(random, 0.3 * centres + np.roll(centres, 1, 0) + 3 * np.eye(4, WIDTH, 4), [100] * 4)[0]
    pile = np.concatenate([pile, support[0] + 3 * np.eye(WIDTH)[10]])
    model = run.adapt(support, unlabelled=pile)
    assert "not used" in remarks(model)
    np.testing.assert_allclose(
        model.predict_proba(pile).argmax(1), run.adapt(support).predict_proba(pile).argmax(1)
    )


def test_copies_in_the_pile_count_once_and_labelled_ones_not_at_all():
    rows = torch.eye(4)
    assert new_rows(rows[[0, 1, 1, 2, 3]], rows[:1] + 1e-6).sum(0).tolist() == [0, 1, 1, 1]


def test_runs_that_cannot_use_unlabelled_examples_say_so(table_run, table_file):
    with pytest.raises(TaskwiseError, match="Drop --unlabelled"):
        taskwise.adapt(table_run, table_file, unlabelled=table_file)


def test_a_run_with_another_learner_keeps_it_and_its_calibration():
    run = taskwise.fit(make_clusters(), steps=1, set=QUICK)
    inputs, labels = make_clusters(classes=3, seed=5)
    firsts = np.unique(labels, return_index=True)[1]
    model = run.adapt((inputs[firsts], labels[firsts]), unlabelled=inputs)
    assert "unlabelled examples place" in remarks(model) and "held-out tasks" in str(model)
    assert np.mean(model.predict(inputs) == labels) > 0.9


def test_names_count_only_where_they_are_words_that_fit(encoder):
    table = make_texts(TOPICS[:5], each=1)
    texts, topics = table["message"].tolist(), table["topic"].to_numpy()
    assert "names of 5 classes count" in remarks(encoder.adapt((texts, [f"my_{t}" for t in topics])))
    assert "names are not used" in remarks(encoder.adapt((texts, np.roll(topics, 1))))
    for codes in (range(5), [f"c{n}" for n in range(5)], [f"class {n}" for n in range(5)]):
        assert "names" not in remarks(encoder.adapt((texts, list(codes))))


def test_names_let_one_shot_be_calibrated_and_can_be_turned_off(encoder):
    support = (["apples apple bank", "banks bank", "clouds cloud"], ["apple", "bank", "cloud"])
    without = taskwise.adapt(encoder.name, support, set={"adapting.names": False})
    apples = make_texts(["apple"], each=20)["message"]
    named = encoder.adapt(support)
    assert named.notes.left_out == 3 and without.notes.left_out == 0
    assert not np.allclose(named.predict_proba(apples), without.predict_proba(apples), atol=1e-3)


def test_the_head_with_the_lowest_left_out_loss_is_chosen(encoder, monkeypatch):
    from taskwise.config import Part
    from taskwise.inference import heads

    blind = Part.model_validate({"name": "bilevel", "steps": 1, "rate": 1e-9, "start": "random"})
    table = make_texts()
    for listed in ([blind, Part(name="prototype")], [Part(name="prototype"), blind]):
        monkeypatch.setattr(heads, "HEADS", listed)
        assert "The head is prototype" in remarks(encoder.adapt(table, text="message", target="topic"))


def test_a_named_learner_is_kept(encoder):
    model = taskwise.adapt(
        encoder.name, make_texts(), text="message", target="topic", set={"learner.name": "ridge"}
    )
    assert "head" not in remarks(model) and "penalty" in model.notes.chosen


@pytest.mark.parametrize(("classes", "each"), [(8, 20), (4, 20), (4, 6)], ids=["spare", "none spare", "few"])
def test_evaluate_says_what_abstaining_catches_and_turns_away(encoder, classes, each):
    table = make_texts(TOPICS[:classes], each)
    shares = encoder.evaluate(table, text="message", target="topic", episodes=30).uncertainty
    assert shares["strangers_caught"] > 0.9 and 0.01 < shares["abstained"] < 0.2


def test_left_out_strangeness_is_that_of_new_members():
    random = torch.Generator().manual_seed(0)
    labels = torch.arange(3).repeat(400, 6)
    points = 0.8 * torch.eye(3, WIDTH)[labels] + 0.1 * torch.randn(400, 18, WIDTH, generator=random)
    support = Examples.of(points[:, :9], labels[:, :9])
    limit = strangeness(support.class_centres(), points[:, 9:]).quantile(0.9)
    assert float((held_out_strangeness(support) > limit).double().mean()) == pytest.approx(0.1, abs=0.04)
