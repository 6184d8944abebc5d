"""Text from end to end, as users give it."""

import io
import json
import shutil

import numpy as np
import pandas as pd
import pytest
from made_text import TOPICS, in_cyrillic, make_default_models, make_sentence_model, make_texts
from sklearn.model_selection import cross_val_score

import taskwise
from taskwise.errors import TaskwiseError, TaskwiseWarning

COLUMNS = {"text": "message", "target": "topic"}
FLAGS = ("--text", "message", "--target", "topic")
NEW = make_texts(seed=1)


@pytest.fixture(scope="module")
def name(tmp_path_factory):
    return make_sentence_model(tmp_path_factory.mktemp("bert"))


@pytest.fixture(scope="module")
def encoder(name):
    return taskwise.load(name)


@pytest.fixture(scope="module")
def model(encoder):
    return encoder.adapt(make_texts(), **COLUMNS)


def test_every_form_of_input_gives_the_same_model(encoder, model, tmp_path):
    table, expected = make_texts(), model.predict_proba(NEW)
    assert model.predict(NEW).tolist() == NEW["topic"].tolist()
    table.assign(id=range(len(table))).to_csv(tmp_path / "a.csv", index=False)
    table.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    for given in (tmp_path / "a.csv", str(tmp_path / "a.jsonl"), (table[["message"]], table["topic"])):
        np.testing.assert_allclose(encoder.adapt(given, **COLUMNS).predict_proba(NEW), expected, atol=1e-5)
    from_lists = encoder.adapt((table["message"].tolist(), table["topic"].tolist()))
    (tmp_path / "lines.txt").write_text("\n".join(NEW["message"]) + "\n  \n")
    for queries in (
        NEW["message"],
        NEW["message"].tolist(),
        NEW["message"].to_numpy(),
        tmp_path / "lines.txt",
    ):
        np.testing.assert_allclose(from_lists.predict_proba(queries), expected, atol=1e-5)


def test_several_text_columns_are_one_text(encoder, model):
    def halves(table):
        return table.join(table["message"].str.split(n=1, expand=True).set_axis(["subject", "body"], axis=1))

    joined = encoder.adapt(halves(make_texts()), text=["subject", "body"], target="topic")
    np.testing.assert_allclose(joined.predict_proba(halves(NEW)), model.predict_proba(NEW), atol=1e-5)


def test_a_saved_model_predicts_and_updates_without_the_encoder(tmp_path):
    name, first, more = make_sentence_model(tmp_path / "bert"), make_texts(), make_texts(TOPICS[2:5], seed=2)
    pile = make_texts(TOPICS[:6], each=20, seed=3)
    at_once = taskwise.adapt(name, pd.concat([first, more]), **COLUMNS, unlabelled=pile)
    taskwise.adapt(name, first, **COLUMNS, unlabelled=pile).save(tmp_path / "model")
    shutil.rmtree(tmp_path / "bert")
    updated = taskwise.load(tmp_path / "model").update(more)
    assert str(updated) == str(at_once)
    np.testing.assert_allclose(updated.predict_proba(pile), at_once.predict_proba(pile), atol=1e-4)


def test_odd_texts_keep_their_rows_and_stay_text(model, cli, tmp_path):
    texts = [
        '=cloud, "clouds"',
        "",
        "apples\r\nappled",
        "  ",
        "😀 银行 banks",
        "NA",
        "banks " * 180_000,
        "clouding",
    ]
    pd.DataFrame({"id": range(8), "message": texts}).to_json(
        tmp_path / "odd.jsonl", orient="records", lines=True
    )
    model.save(tmp_path / "model")
    ended = cli("predict", tmp_path / "model", tmp_path / "odd.jsonl")
    assert ended.code == 0, ended.err
    table = pd.read_csv(io.StringIO(ended.out), keep_default_na=False)
    assert table["id"].tolist() == list(range(8))
    assert table["prediction"][[0, 1, 2, 3, 6, 7]].tolist() == ["cloud", "", "apple", "", "bank", "cloud"]
    assert (table["problem"] != "").tolist() == [n in (1, 3) for n in range(8)]
    assert table["message"][0] == "'" + texts[0]
    assert "1 of 8 texts were cut short" in ended.err


def test_missing_texts_are_named(encoder, model):
    table = make_texts().astype(object)
    table.loc[[1, 7], "message"] = [None, " "]
    with pytest.warns(TaskwiseWarning, match=r"row 1 \(unreadable: it is empty\), row 7"):
        assert encoder.adapt(table, **COLUMNS).notes.left_out == 13
    with pytest.raises(TaskwiseError, match=r"row 1 \(unreadable: it is empty"):
        model.predict(["apples", float("nan")])
    assert model.predict(["apples \ud83d"]).tolist() == ["apple"]


def test_an_empty_file_of_texts_is_refused(model, tmp_path):
    (tmp_path / "none.txt").write_text(" \n")
    with pytest.raises(TaskwiseError, match=r"none\.txt is empty"):
        model.predict_table(tmp_path / "none.txt")


def test_one_text_under_two_labels_is_pointed_out(encoder):
    table = make_texts()
    table.loc[14, "message"] = table.loc[0, "message"]
    with pytest.warns(TaskwiseWarning, match=r"more than one label.*\(apple, cloud\)"):
        encoder.adapt(table, **COLUMNS)


def test_inputs_of_another_kind_are_refused(encoder, model, photos, photo_run):
    table, image = make_texts(), next(photos.glob("*/*.*"))
    refusals = [
        ("reads text, and these are images", lambda: encoder.adapt(photos)),
        ("does not read text", lambda: taskwise.adapt("timm:resnet18", table, **COLUMNS)),
        ("does not read text", lambda: taskwise.fit(table, encoder="conv4", **COLUMNS)),
        ("takes images", lambda: taskwise.adapt(photo_run, table, **COLUMNS)),
        ("--text and --target", lambda: encoder.adapt(table)),
        ("with --target", lambda: encoder.adapt(table, text="message")),
        ("no column 'mesage'", lambda: encoder.adapt(table, text="mesage", target="topic")),
        ("numbers with fractions", lambda: encoder.adapt((table["message"], np.linspace(0, 1, 15)))),
        ("takes text", lambda: model.predict(photos)),
        ("takes text", lambda: model.predict([str(image)])),
        ("takes text", lambda: model.predict(np.zeros((2, 3)))),
        ("a list of strings", lambda: model.predict("my apples")),
        ("no inputs", lambda: model.predict([])),
    ]
    for message, attempt in refusals:
        with pytest.raises(TaskwiseError, match=message):
            attempt()


def test_the_estimator_takes_strings(encoder):
    table = make_texts(each=4)
    classifier = taskwise.FewShotClassifier(encoder.name)
    assert cross_val_score(classifier, table["message"].tolist(), table["topic"], cv=2).min() == 1


def test_meta_training_is_scored_beside_the_untrained_encoder(name, cli, tmp_path):
    make_texts(TOPICS, each=12).to_csv(tmp_path / "all.csv", index=False)
    make_texts().rename(columns={"message": "body"}).to_csv(tmp_path / "few.csv", index=False)
    quick = ("validation.episodes=10", "validation.calibration_episodes=10", "data.held_out=[0.3,0.3]")
    options = ("--encoder", name, "--steps", 4, "--ways", 3, *(f"--set={setting}" for setting in quick))
    assert cli("fit", tmp_path / "all.csv", *FLAGS, *options, "--out", tmp_path / "run").code == 0
    result = json.loads(cli("evaluate", tmp_path / "run", "--episodes", 20, "--json").out)
    assert set(result["baselines"]) == {"chance", "nearest mean of words", "untrained encoder"}
    assert result["mean"] > 0.9 and result["uncertainty"]["strangers_caught"] > 0.5
    assert cli("report", tmp_path / "run").code == 0
    ended = cli(
        "adapt", tmp_path / "run", tmp_path / "few.csv", "--text", "body", "--out", tmp_path / "model"
    )
    assert "The names of 3 classes count" in ended.out
    assert taskwise.load(tmp_path / "model").predict(NEW["message"]).tolist() == NEW["topic"].tolist()


RUSSIAN = ["Когда привезут посылку?", "Курьер не приехал", "Верните мне деньги", "Прошу вернуть всю сумму"]


def test_a_text_that_the_model_cannot_read_gets_no_answer(model, tmp_path):
    model.save(tmp_path / "model")
    texts = ["apples", RUSSIAN[0], "พัสดุอยู่ไหน", "😀!", "my banks 😀 да", "?"]
    table = taskwise.load(tmp_path / "model").predict_table(texts)
    assert table["prediction"].isna().tolist() == [False, True, True, True, False, False]
    assert "written in Cyrillic" in table["problem"][1]
    with pytest.raises(TaskwiseError, match=r"row 2 \(unreadable: it is written in Greek"):
        model.predict(["apples", "banks", "Πού είναι το δέμα"])


def test_a_named_model_answers_in_the_script_of_its_examples_and_names_a_better_one(encoder, model):
    with pytest.warns(TaskwiseWarning, match=r"4 of 4 texts .*\(Cyrillic\).*multilingual"):
        model = encoder.adapt(pd.DataFrame({"message": RUSSIAN, "topic": [0, 0, 1, 1]}), **COLUMNS)
    assert model.predict_proba(["Где мой заказ"]).max() < 0.8


@pytest.mark.parametrize("russian", [False, True])
def test_fit_takes_a_model_that_reads_the_script(russian, tmp_path, monkeypatch, capsys):
    default_models = make_default_models(tmp_path, monkeypatch)
    table = make_texts(TOPICS, each=8)
    table["message"] = table["message"].map(in_cyrillic) if russian else table["message"]
    quick = {"validation.episodes": 5, "validation.calibration_episodes": 5, "data.held_out": [0.3, 0.3]}
    run = taskwise.fit(table, **COLUMNS, steps=1, ways=3, shots=2, set=quick)
    assert run.config.data.text_encoder == default_models[russian]
    assert run.evaluate(episodes=10).mean > 0.8
    assert capsys.readouterr().err.count("not all in Latin letters") == russian


def test_the_graph_takes_the_ids_of_the_tokenizer_beside_it(model, tmp_path):
    import onnxruntime
    from tokenizers import Tokenizer

    model.export(tmp_path / "topics.onnx")
    tokenizer = Tokenizer.from_file(str(tmp_path / "topics.tokenizer.json"))
    session = onnxruntime.InferenceSession(tmp_path / "topics.onnx")
    for texts in (["apples"], ["my banks", "the clouds " * 20, "apples please my the", "night"]):
        ids = np.array([encoding.ids for encoding in tokenizer.encode_batch(texts)])
        probabilities, labels = session.run(["probabilities", "label"], {"tokens": ids})
        np.testing.assert_allclose(probabilities, model.predict_proba(texts), atol=1e-4)
        assert labels.tolist() == model.predict(texts).tolist()
