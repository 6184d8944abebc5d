"""Suggesting which labels to get."""

import io
from functools import partial
from itertools import islice

import numpy as np
import pandas as pd
import pytest
import timm
import torch
from made import QUICK, make_clusters, make_photos, make_table
from made_text import make_sentence_model, make_texts

import taskwise
from taskwise import TaskwiseError, TaskwiseWarning
from taskwise.search.coverage import coverage
from taskwise.search.population import Population

INPUTS, LABELS = make_clusters(6, 30, width=32, seed=5)


@pytest.fixture(scope="module")
def run():
    settings = QUICK | {"encoder.neck": False, "encoder.unit_length": False}
    return taskwise.fit(make_clusters(width=32), encoder="identity", steps=1, set=settings)


def test_the_lazy_queue_picks_as_plain_greedy_would():
    features = torch.tensor(INPUTS[::3])
    population = Population(torch.arange(60), features, torch.full((60,), 1 / 60), distance=15.0)
    similarity = np.exp(-((INPUTS[::3, None] - INPUTS[::3]) ** 2).sum(2) / 15.0**2)
    labelled = [0]
    for pick in islice(coverage(population, features[:1], None), 10):
        totals = [similarity[[*labelled, row]].max(0).mean() for row in range(60)]
        assert totals[pick.position] == pytest.approx(max(totals), abs=1e-6)
        labelled.append(pick.position)


def test_before_any_label_each_class_gets_one_despite_copies_and_outliers(run):
    random = np.random.default_rng(0)
    copies = np.repeat(INPUTS[:1], 600, 0)
    copies[300:] += random.normal(0, 0.01, (300, 32))
    inputs = np.concatenate([100 * random.normal(size=(8, 32)), copies, INPUTS]).astype("f4")
    labels = np.concatenate([[-1] * 8, [0] * 600, LABELS])
    positions = taskwise.suggest(run, inputs, count=15)
    assert sorted(labels[positions[:6]]) == [0, 1, 2, 3, 4, 5]
    assert -1 not in labels[positions]
    assert ((positions >= 8) & (positions <= 608)).sum() <= 1


def test_a_model_asks_for_the_classes_that_it_has_not_met(run):
    model = run.adapt((INPUTS[:120:10], LABELS[:120:10]))
    assert sorted(LABELS[model.suggest(INPUTS, 2)]) == [4, 5]
    with pytest.raises(TaskwiseError, match=r"no number to maximise\. Use --goal learn"):
        model.suggest(INPUTS, goal="maximise")


def test_repeats_come_last_and_with_a_warning(run):
    with pytest.warns(TaskwiseWarning, match="2 of those chosen are outliers or repeats"):
        positions = taskwise.suggest(run, INPUTS[[0, 0, 0, 40, 80]], count=5)
    assert sorted(positions[:3]) == [0, 3, 4]


@pytest.mark.parametrize("learner", ["gp", "ridge"])
def test_for_numbers_it_goes_where_no_label_is_but_not_to_an_outlier(learner):
    settings = QUICK | {"data.folds": 0}
    run = taskwise.fit(make_table(), task="shop", target="sales", learner=learner, steps=30, set=settings)
    rows = make_table(1, 200, seed=2, first=70)
    rows.loc[:1, "price"] = [-9.0, 9.0]
    model = run.adapt(rows[rows["price"].between(-1.5, -1)].head(6))
    chosen = model.suggest_table(rows.drop(columns="sales"), 3)
    assert chosen["price"].iloc[0] > 0
    assert chosen["price"].abs().max() < 4
    assert set(chosen["reason"]) == {"variance"}


def test_the_command_chooses_images_and_passes_over_a_broken_one(cli, photo_run, tmp_path):
    make_photos(tmp_path, classes=3, each=6, seed=4)
    (tmp_path / "kind00" / "broken.png").write_bytes(b"no image")
    ended = cli("suggest", photo_run, tmp_path, "--count", 3)
    paths = pd.read_csv(io.StringIO(ended.out))["path"]
    assert sorted(paths.str.extract(r"kind(\d+)")[0]) == ["00", "01", "02"]
    assert "broken.png" in ended.err
    assert "broken.png" not in ended.out


def test_an_image_encoder_chooses_by_its_name(cli, tmp_path, monkeypatch):
    tiny = partial(timm.models.ResNet, timm.models.resnet.BasicBlock, [1] * 4, 0, channels=[16] * 4)
    monkeypatch.setattr(timm, "create_model", lambda *_, **__: (torch.manual_seed(0), tiny())[1])
    make_photos(tmp_path / "pool", classes=3, each=6)
    name, settings = "timm:resnet18.a1_in1k", {"data.image_size": 32}
    assert sorted(taskwise.suggest(name, tmp_path / "pool", count=3, set=settings) // 6) == [0, 1, 2]
    assert "Use --goal learn" in cli("suggest", name, tmp_path / "pool", "--goal", "maximise").err


def test_a_sentence_encoder_chooses_by_its_name(cli, tmp_path):
    name, texts = make_sentence_model(tmp_path / "model"), make_texts(each=8)
    positions = taskwise.suggest(name, texts[["message"]], text="message", count=3)
    assert sorted(texts["topic"][positions]) == ["apple", "bank", "cloud"]
    assert taskwise.suggest(name, texts["message"].tolist(), count=3).tolist() == positions.tolist()
    texts.to_csv(tmp_path / "texts.csv", index=False)
    ended = cli("suggest", name, tmp_path / "texts.csv", "--text", "message", "--count", 3)
    assert pd.read_csv(io.StringIO(ended.out))["message"].tolist() == texts["message"][positions].tolist()
    assert "--text" in cli("suggest", name, tmp_path / "texts.csv").err
