import numpy as np
import torch
from sklearn.ensemble import HistGradientBoostingRegressor

from taskwise.encoders.grown import TrainingRows
from taskwise.encoders.trees import Trees


def test_trees_predict_new_rows_as_well_as_scikit_learns():
    x = np.random.default_rng(0).normal(size=(2000, 3)).astype("f4")
    y, trees, tasks = np.sin(2 * x[:, 0]) * x[:, 1], Trees((3,), count=40), np.arange(1000) // 20
    y = (y - y[:1000].mean()) / y[:1000].std()
    out_of_fold = trees.grow(TrainingRows(x[:1000], y[:1000], tasks, tasks % 3))[:, -1]
    model = HistGradientBoostingRegressor(max_iter=40, max_depth=4).fit(x[:1000], y[:1000])
    errors = (trees(torch.from_numpy(x))[:, -1].numpy() - y) ** 2
    assert errors[1000:].mean() < 1.15 * np.mean((model.predict(x[1000:]) - y[1000:]) ** 2)
    assert errors[:1000].mean() < np.mean((out_of_fold - y[:1000]) ** 2) < 0.7
