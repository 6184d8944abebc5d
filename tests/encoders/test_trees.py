import numpy as np
import torch

from taskwise.encoders.trees import Trees


def test_trees_predict_as_scikit_learn_does():
    from sklearn.ensemble import HistGradientBoostingRegressor

    random = np.random.default_rng(0)
    x = random.normal(size=(400, 3)).astype("f4")
    y, trees = np.sin(2 * x[:, 0]) * x[:, 1], Trees((3,), count=20)
    trees.grow(x, y, np.arange(400) // 20)
    model = HistGradientBoostingRegressor(max_iter=20, max_depth=4).fit(x, (y - y.mean()) / y.std())
    np.testing.assert_allclose(trees(torch.from_numpy(x))[:, -1], model.predict(x), atol=1e-5)
