import numpy as np
import torch
from made import make_photos
from torch import nn

from taskwise.config import DataConfig
from taskwise.data.images.format import ImageFormat
from taskwise.data.pool import Pool
from taskwise.data.reading import read
from taskwise.evaluation.features import through_frozen


def test_cached_features_are_not_used_once_the_modules_code_has_changed(tmp_path):
    class Scaled(nn.Linear):
        factor = 1

        def forward(self, images):
            return self.factor * super().forward(images.mean((2, 3)))

    form, network = ImageFormat(size=8, channels=3, mean=[0] * 3, std=[1] * 3), Scaled(3, 2)
    rows = form.encode(read(make_photos(tmp_path, classes=2, each=100), DataConfig()).inputs).rows
    pool, cpu = Pool.of_inputs(rows, form), torch.device("cpu")
    before = through_frozen(pool, network, cpu).rows.features
    assert isinstance(through_frozen(pool, network, cpu).rows.features, np.memmap)
    Scaled.factor = 2
    np.testing.assert_allclose(through_frozen(pool, network, cpu).rows.features, 2 * before)
