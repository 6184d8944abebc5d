"""Scoring a metalearner on new data: in episodes, or by leave-one-out where there is too little for those."""

from collections import Counter

import pandas as pd

from taskwise.data.collection import Collection
from taskwise.data.copies import without_copies
from taskwise.data.reading import Data
from taskwise.errors import TaskwiseError
from taskwise.evaluation import Evaluation
from taskwise.evaluation.intervals import wilson
from taskwise.evaluation.scoring import Request, scored
from taskwise.evaluation.splits import new_split
from taskwise.evaluation.strangers import abstention_in
from taskwise.inference.left_out import left_out_errors
from taskwise.inference.support import Support
from taskwise.models.trained import Trained

_MOST_CLASSES_AT_ONCE = 50


def evaluate_on(
    models: list[Trained], data: Data, trained_on: Collection | None, request: Request
) -> Evaluation:
    """Score on new data. The arguments are those of `new_split`, and what to score."""
    trained = models[0]
    if isinstance(data, Collection):
        data = without_copies(data, trained.config.data)
    if isinstance(data, Collection) and not trained.likelihood.is_shared:
        sizes, shape = pd.Series(data.labels).value_counts(), request.shape
        if sizes.median() < shape.shots + min(shape.queries, 5) and len(sizes) <= _MOST_CLASSES_AT_ONCE:
            return _by_leave_one_out(trained, data)
    return scored([new_split(models, data, trained_on)], request, "new")


def _by_leave_one_out(trained: Trained, data: Collection) -> Evaluation:
    support = Support.of(trained, data)
    errors, labels = (
        left_out_errors(trained, support, everything=True),
        support.likelihood.labels(),
    )
    if len(labels) < 2:
        raise TaskwiseError(f"Scoring needs two classes or more, and there is only {labels[0]}. Add another.")
    if not len(errors):
        raise TaskwiseError("Each class has a single example, so none can be left out. Add a second of each.")
    pairs = pd.DataFrame(
        {"true": labels[errors.targets.numpy()], "said": labels[errors.outputs.argmax(1).numpy()]}
    )
    right = pairs["true"] == pairs["said"]
    low, high = wilson(int(right.sum()), len(right))
    mean, mistakes = float(right.mean()), Counter(pairs[~right].astype(str).itertuples(index=False))
    half, by_class = max(mean - low, high - mean), right.groupby(pairs["true"].astype(str)).mean()
    return Evaluation(
        metric="accuracy",
        mean=mean,
        ci95=half,
        ci95_episodes=half,
        episodes=len(right),
        setting=f"{len(right)} examples of {len(labels)} classes, each left out in turn",
        verdict=f"There are too few examples for episodes. The 95% interval is {low:.0%} to {high:.0%}.",
        uncertainty=abstention_in(next(support.batches(trained)).examples, trained.calibration),
        by_unit={str(name): float(share) for name, share in by_class.items()},
        confusions=[(true, said, count) for (true, said), count in mistakes.most_common()],
    )
