import numpy as np
import pytest
from made import QUICK, make_clusters, make_table
from scipy.special import expit

import taskwise
from taskwise.solvers.plain_logistic import PlainLogistic


def test_the_plain_logistic_model_is_stationary_under_its_penalty():
    inputs, labels = make_clusters(classes=2)
    model = PlainLogistic(30.0).fit(inputs.astype(float), labels).model_
    errors = expit(inputs @ model.coef_[0] + model.intercept_) - labels
    np.testing.assert_allclose(errors @ inputs, -30 * model.coef_[0], atol=0.02)


def test_the_baselines_see_the_same_rows_whether_or_not_the_learner_shares_its_encoder():
    def per_task_error(learner):
        settings = QUICK | {"data.folds": 0, "validation.calibration_episodes": 0}
        run = taskwise.fit(
            make_table(10, 8), task="shop", target="sales", learner=learner, steps=1, set=settings
        )
        return run.evaluate(episodes=10).baselines["per-task model"].mean

    assert per_task_error("maml") == pytest.approx(per_task_error("ridge"))
