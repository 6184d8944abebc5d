"""`suggest`: which candidates to try or to label next, from a model, a run or a bare encoder."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from taskwise.api.joint import JointRun
from taskwise.api.loading import load
from taskwise.api.pretrained import Pretrained
from taskwise.api.run import Run
from taskwise.config.options import Overrides, listed, overrides
from taskwise.errors import TaskwiseError
from taskwise.inference.model import Model
from taskwise.inference.suggesting.choosing import SuggestRequest, first_picks, to_label
from taskwise.inference.suggesting.options import Options, require_candidates
from taskwise.joint.model import JointModel
from taskwise.models.trained import Trained
from taskwise.search.state import Pick, SearchState


def suggest(
    model: Any,
    candidates: Any,
    count: int = 1,
    *,
    goal: str | None = None,
    require: str | Iterable[str] = (),
    pending: Any = None,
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
        goal: As for `Model.suggest`, as are `require` and `pending`.
        text: For a sentence encoder's name, the table's columns that hold the text.
        device: Where to open a folder or an encoder: `auto`, `cpu`, `cuda` or `mps`.
        set: Settings for a pretrained encoder. A run or a model takes those that `Model.predict` does.
        allow_import: As for `load`.
    """
    opened = load(model, device=device, allow_import=allow_import) if isinstance(model, str | Path) else model
    return np.array(suggestions(opened, candidates, count, goal, require, pending, text, set).index)


def suggestions(
    opened: Any,
    given: Any,
    count: int,
    goal: str | None,
    require: str | Iterable[str],
    pending: Any,
    text: str | Iterable[str],
    set: Overrides,
) -> pd.DataFrame:
    """What `taskwise suggest` writes, indexed by the candidates' positions. The arguments are `suggest`'s."""
    if not isinstance(opened, Pretrained | Run | Model | JointRun | JointModel):
        raise TaskwiseError(
            f"A {type(opened).__name__} cannot suggest. Pass a model, a run or an encoder's name, and then "
            "the candidates."
        )
    if isinstance(opened, Pretrained):
        require_candidates(given)
        encoder = opened.with_read_options(set) if overrides(set) else opened
        trained = encoder.trained_for_queries(given, text)
    elif listed(text) not in ([], _trained_of(opened).config.data.text):
        raise TaskwiseError("A run knows its own columns. Drop --text, which is for an encoder's name.")
    elif isinstance(opened, Run) and not _trained_of(opened).likelihood.is_shared:
        trained = _trained_of(opened).with_read_options(set)
    else:
        model = opened.adapt() if isinstance(opened, Run | JointRun) else opened
        return model.suggest_table(given, count, goal=goal, require=require, pending=pending, set=set)
    if listed(require) or pending is not None:
        raise TaskwiseError("--require and --pending are for a search, and this chooses labels. Drop them.")
    return _before_any_label(trained, given, count, goal)


def _trained_of(opened: Run | Model | JointRun | JointModel) -> Trained:
    first = opened._first if isinstance(opened, JointRun | JointModel) else opened
    return first._trained if isinstance(first, Model) else first._record.trained


@torch.no_grad()
def _before_any_label(trained: Trained, given: Any, count: int, goal: str | None) -> pd.DataFrame:
    """Where each task brings its own classes, there is no model yet, and nothing to predict."""
    request, candidates = SuggestRequest.of(trained, goal, count), Options.read(trained, given)

    def ranked(rows: np.ndarray) -> Iterator[Pick]:
        state = SearchState(
            trained.method, candidates.features[rows], candidates.features[:0], torch.zeros(0)
        )
        return to_label(trained, state, request.count, predict=None)

    return candidates.shown(first_picks(candidates, request, ranked), {})
