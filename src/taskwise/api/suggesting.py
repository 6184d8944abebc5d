"""`suggest`: which candidates to try or to label next, from a model, a run or a bare encoder."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from taskwise.api.joint import JointRun
from taskwise.api.loading import load
from taskwise.api.pretrained import Pretrained
from taskwise.api.run import Run
from taskwise.config.options import Overrides, listed, overrides
from taskwise.errors import TaskwiseError
from taskwise.inference.model import Model
from taskwise.inference.suggesting.choosing import SuggestRequest, choose_picks
from taskwise.inference.suggesting.options import Options, require_candidates
from taskwise.joint.model import JointModel
from taskwise.models.trained import Trained


def suggest(
    model: Any,
    candidates: Any,
    count: int = 1,
    *,
    goal: str | None = None,
    text: str | Iterable[str] = (),
    device: str = "auto",
    set: Overrides = (),
    allow_import: bool = False,
) -> np.ndarray:
    """Choose the candidates to try or to label next, and give their positions, best first.

    >>> import taskwise
    >>> len(taskwise.suggest(taskwise.fit("sine", steps=2), [-4.0, -2.0, 0.0, 2.0, 4.0], count=2))
    2

    Args:
        model: A `Model` or a `Run`, the folder of either, or a pretrained encoder's name. A run or an
            encoder chooses before any label exists.
        candidates: Inputs without labels, in any form that `Model.predict` takes.
        count: How many to choose, for each task among the candidates.
        goal: As for `Model.suggest`.
        text: For a sentence encoder's name, the table's columns that hold the text.
        device: Where to open a folder or an encoder: `auto`, `cpu`, `cuda` or `mps`.
        set: Settings for a pretrained encoder. A run or a model takes those that `Model.predict` does.
        allow_import: As for `load`.
    """
    return np.array(suggestions(model, candidates, count, goal, text, device, set, allow_import).index)


def suggestions(
    model: Any,
    given: Any,
    count: int,
    goal: str | None,
    text: str | Iterable[str],
    device: str,
    set: Overrides,
    allow_import: bool,
) -> pd.DataFrame:
    """What `taskwise suggest` writes, indexed by the candidates' positions. The arguments are `suggest`'s."""
    opened = load(model, device=device, allow_import=allow_import) if isinstance(model, str | Path) else model
    if isinstance(opened, Pretrained):
        require_candidates(given)
        encoder = opened.with_read_options(set) if overrides(set) else opened
        return _before_any_label(encoder.trained_for_queries(given, text), given, count, goal)
    if isinstance(opened, JointRun | JointModel):
        (opened.as_model() if isinstance(opened, JointRun) else opened).suggest(given)
    if not isinstance(opened, Model | Run):
        raise TaskwiseError(
            f"A {type(model).__name__} cannot suggest. Pass a model, a run or an encoder's name, and then "
            "the candidates."
        )
    trained = opened._trained if isinstance(opened, Model) else opened._record.trained
    if listed(text) not in ([], trained.config.data.text):
        raise TaskwiseError("A run knows its own columns. Drop --text, which is for an encoder's name.")
    if isinstance(opened, Run) and not trained.likelihood.is_shared:
        return _before_any_label(trained.with_read_options(set), given, count, goal)
    adapted = opened if isinstance(opened, Model) else opened.adapt()
    return adapted.suggest_table(given, count, goal=goal, set=set)


def _before_any_label(trained: Trained, given: Any, count: int, goal: str | None) -> pd.DataFrame:
    """Where each task brings its own classes, there is no model yet, and nothing to predict."""
    request, candidates = SuggestRequest.of(trained, goal, count), Options.read(trained, given)
    return candidates.shown(choose_picks(trained, candidates, request, known=None), {})
