import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from made import QUICK, make_clusters, make_table
from made_text import make_sentence_model, make_texts
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import StackingClassifier, VotingClassifier
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import taskwise
from taskwise import FewShotClassifier, FewShotRegressor


@parametrize_with_checks([FewShotClassifier(), FewShotRegressor()])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_a_run_in_a_pipeline_and_a_grid_search():
    run = taskwise.fit(make_clusters(), steps=20, set=QUICK)
    pipeline = make_pipeline(StandardScaler(), FewShotClassifier())
    search = GridSearchCV(pipeline, {"fewshotclassifier__run": [None, run]}, cv=3).fit(
        *make_clusters(3, 9, seed=2)
    )
    assert search.cv_results_["mean_test_score"].min() > 0.7


def test_a_table_run_by_its_folder_beats_no_run_at_few_rows(table_run):
    shop, folds = (
        make_table(tasks=1, rows=40, seed=6),
        [(test, train) for train, test in KFold(10).split(np.arange(40))],
    )
    scores = [
        cross_val_score(estimator, inputs, shop["sales"], cv=folds, scoring="neg_mean_squared_error").mean()
        for estimator, inputs in (
            (FewShotRegressor(table_run), shop[["price", "day"]]),
            (FewShotRegressor(), shop[["price"]]),
        )
    ]
    assert scores[0] > scores[1]
    with pytest.raises(ValueError, match="predicts numbers"):
        FewShotClassifier(table_run).fit(shop[["price", "day"]], np.arange(40) % 2)


FRAMES = [pl.from_pandas, lambda frame: pl.from_pandas(frame).lazy(), pa.Table.from_pandas]


@pytest.mark.parametrize("convert", FRAMES)
def test_any_frame_is_read_by_its_columns_names(table_run, convert):
    shop = make_table(tasks=1, rows=12, seed=6)
    X, y = shop[["day", "price"]], shop["sales"]
    expected = taskwise.adapt(table_run, (X, y)).predict(X)
    estimator = FewShotRegressor(table_run).fit(convert(X), pl.from_pandas(y))
    for queries in (convert(X), convert(X[["price", "day"]]), X.to_numpy()):
        assert estimator.predict(queries) == pytest.approx(expected, abs=1e-4)
    bare = FewShotRegressor().fit(convert(X[["price"]]), pa.chunked_array([y]))
    assert bare.feature_names_in_.tolist() == ["price"]


def test_an_array_runs_columns_keep_the_meaning_that_they_had_in_fit():
    inputs, labels = make_clusters(3, 9, seed=2)
    X = pd.DataFrame(inputs).add_prefix("x")
    estimator = FewShotClassifier(taskwise.fit(make_clusters(), steps=2, set=QUICK)).fit(X, labels)
    assert estimator.predict_proba(X.iloc[:, ::-1]) == pytest.approx(estimator.predict_proba(X))


def test_texts_come_in_any_container(tmp_path):
    estimator, table = FewShotClassifier(make_sentence_model(tmp_path)), make_texts()
    texts, column = table["message"], table[["message"]]
    for X in (texts.tolist(), pl.from_pandas(texts), pa.array(texts), column.to_numpy(), FRAMES[1](column)):
        assert estimator.fit(X, table["topic"]).score(X, table["topic"]) == 1


def graded(names, rows=24, shops=20):
    x = np.random.default_rng(0).normal(size=rows * shops)
    kinds = np.array(names)[np.digitize(x, [-0.4, 0.4])]
    return pd.DataFrame({"shop": np.repeat(np.arange(shops), rows), "x": x, "kind": kinds})


def graded_run(names):
    options = {"learner": "logistic", "problem": "classification", "set": QUICK | {"data.folds": 0}}
    return taskwise.fit(graded(names), task="shop", target="kind", steps=60, **options)


@pytest.fixture(scope="module")
def word_run():
    return graded_run(["low", "mid", "top"])


@pytest.mark.filterwarnings("ignore:Number of classes in training fold")
@pytest.mark.parametrize("lacking", ["low", "mid", "top"])
def test_codes_from_a_fold_that_lacks_a_class_get_the_runs_own_probabilities(word_run, lacking):
    shop = graded(["low", "mid", "top"], 40, 1)
    X, y = shop[["x"]], shop["kind"]
    train = np.flatnonzero((y != lacking) & (np.arange(40) < 30))
    test = np.setdiff1d(np.arange(40), train)
    folds = [(train, test), (test, train)]
    shares = cross_val_predict(FewShotClassifier(word_run), X, y, cv=folds, method="predict_proba")
    expected = word_run.adapt(shop.iloc[train]).predict_proba(X.iloc[test])
    expected[:, 2] *= lacking != "top"  # no code tells that a last class exists
    assert shares[test] == pytest.approx(expected / expected.sum(1, keepdims=True), abs=1e-5)


@pytest.mark.parametrize("lacking", ["low", "mid", "top"])
def test_codes_of_labels_that_lack_a_class_altogether_find_their_classes(word_run, lacking):
    shop = graded(["low", "mid", "top"], 40, 1).query("kind != @lacking")
    vote = VotingClassifier([("few", FewShotClassifier(word_run))], voting="soft")
    shares = vote.fit(shop[["x"]], shop["kind"]).predict_proba(shop[["x"]])
    model = word_run.adapt(shop)
    expected = model.predict_proba(shop)[:, model.classes_ != lacking]
    assert shares == pytest.approx(expected / expected.sum(1, keepdims=True), abs=1e-5)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda few: StackingClassifier([("few", few)], cv=2),
        lambda few: VotingClassifier([("few", few)]),
        lambda few: CalibratedClassifierCV(few, cv=2),
        lambda few: CalibratedClassifierCV(few, cv=2, ensemble=False),
    ],
)
def test_wrappers_take_word_labels(word_run, wrap):
    shop = graded(["low", "mid", "top"], 60, 1)
    X, y = shop[["x"]], shop["kind"]
    assert wrap(FewShotClassifier(word_run)).fit(X[:40], y[:40]).score(X[40:], y[40:]) >= 0.7


def test_labels_come_back_as_they_were_spelled(word_run):
    shop = graded(["low", "mid", "Top"], 40, 1)
    estimator = FewShotClassifier(word_run).fit(shop[["x"]], shop["kind"])
    assert estimator.classes_.tolist() == ["Top", "low", "mid"]
    assert estimator.predict(pd.DataFrame({"x": [-2.0, 2.0]})).tolist() == ["low", "Top"]


@pytest.mark.filterwarnings("ignore:Number of classes in training fold")
def test_codes_that_look_like_the_runs_own_numbers_keep_their_columns():
    shop = graded([1, 2, 3], 40, 1)
    train = np.flatnonzero(shop["kind"] != 1)[:20]
    test = np.setdiff1d(np.arange(40), train)
    few, folds = FewShotClassifier(graded_run([1, 2, 3])), [(train, test), (test, train)]
    shares = cross_val_predict(few, shop[["x"]], shop["kind"], cv=folds, method="predict_proba")
    assert not shares[test, 0].any()
    assert (shares[train].argmax(1) + 1 == shop["kind"][train]).mean() > 0.6
