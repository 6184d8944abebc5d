import numpy as np
import pytest
from made import QUICK

import taskwise
from taskwise.defaults.recipes import RECIPES


@pytest.mark.parametrize("recipe", RECIPES)
def test_each_recipe_trains(recipe, photos):
    images = "bilevel" not in recipe
    settings = QUICK | {
        "validation.episodes": 2,
        "validation.calibration_episodes": 0,
        "training.batch": 2,
        "encoder.width": 4,
    }
    run = taskwise.fit(photos if images else "sine", recipe=recipe, steps=2, set=settings)
    assert run.history["step"].tolist() == [1, 2]
    assert np.isfinite(run.history["loss"]).all()
