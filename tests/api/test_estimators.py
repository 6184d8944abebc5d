import numpy as np
import pytest
from made import QUICK, make_clusters, make_table
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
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
