"""The report on a model: its tasks, and its predictions. It shows a fixed number of each at most."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from taskwise.data.rows import Rows
from taskwise.diagnosis.curves import Curve
from taskwise.inference.explaining.base import CAUTION
from taskwise.inference.explaining.tasks import ModelExplanation, explain_tasks
from taskwise.inference.explaining.what_if import WhatIfModel
from taskwise.inference.model import Model
from taskwise.inference.table import Layout, answer_table
from taskwise.likelihoods.distribution import NumberDistribution
from taskwise.report import figures
from taskwise.report.page import Panel, Section, rounded

_MOST_SHOWN = 12  # tasks that are plotted, and rows of a table
_MOST_POINTS = 300  # support rows in one plot, and as many queries


def model_section(name: str, model: Model, inputs: Any) -> Section:
    """Build the panels about this model, and about its predictions for `inputs` unless that is None."""
    what_if, panels = WhatIfModel(model._answerer), []
    explanation = explain_tasks(what_if)
    rows = replace(what_if.support.rows[np.zeros(0, int)], features=what_if.support.columns[:0])
    if inputs is not None:
        queries, rows = model._read(inputs, ids=None, set=())
        answers = answer_table(what_if.answerer, queries, rows, Layout())
        panels += [_least_sure(what_if, answers, rows.features), *_commonest_answers(answers)]
    panels = [
        *_prediction_plots(what_if, explanation, rows[rows.usable]),
        *_unusual_tasks(explanation),
        *panels,
    ]
    if len(explanation.suspects):
        text = ["The other examples led the model to expect something else. They are worth checking."]
        panels.append(Panel("Support examples that look wrong", text, table=rounded(explanation.suspects)))
    return Section(name, str(model).replace("\n", " "), panels)


def _prediction_plots(what_if: WhatIfModel, explanation: ModelExplanation, rows: Rows) -> Iterator[Panel]:
    """Plot the most unusual tasks that have queries among `rows`, or of all tasks if there are no queries."""
    support, tasks = what_if.support, rows.tasks
    assert tasks is not None
    if support.likelihood.classes or not support.columns.shape[1]:
        return
    ranked = pd.Index(support.names).get_indexer(explanation.tasks.get("task", []))
    queried = set(tasks.tolist())
    chosen = [task for task in [*ranked, what_if.prior] if task in queried] if queried else list(ranked)
    if curves := [_curve(what_if, task, rows[tasks == task]) for task in chosen[:_MOST_SHOWN]]:
        text = "Each task's support, and the predictions with their 90% intervals."
        if len(chosen) > _MOST_SHOWN:
            text += f" These are the {_MOST_SHOWN} most unusual of {len(chosen):,} tasks."
        # Two columns stay legible on a phone, and a wide page sets the pieces side by side.
        for start in range(0, len(curves), 4):
            figure = figures.fitted_curves(curves[start : start + 4])
            yield Panel("Predictions" + ", continued" * bool(start), [text] * (not start), figure)


def _curve(what_if: WhatIfModel, task: int, queries: Rows) -> Curve:
    """Predict one task's latest support rows and its first queries, for a plot."""
    support = what_if.support
    known, queries = support.members[task][-_MOST_POINTS:], queries[np.arange(len(queries))[:_MOST_POINTS]]
    rows = support.rows[known].with_features(support.columns[known]).followed_by(queries)
    truths = np.concatenate([what_if.truths(support.codes[known])[:, 0], np.full(len(queries), np.nan)])
    answer = what_if.answerer.answer(rows).distribution
    assert isinstance(answer, NumberDistribution)
    fit = np.column_stack([answer.mean, *answer.interval()])
    name = [*support.names, "the prior"][task]
    return Curve.of(name, what_if.trained, rows.features, truths, fit, len(known))


def _unusual_tasks(explanation: ModelExplanation) -> Iterator[Panel]:
    if len(tasks := explanation.tasks):
        table, subject = rounded(tasks.head(_MOST_SHOWN)), explanation.subject
        text = f"How the first {len(table)} of {len(tasks):,} differ from the prior, in {subject}."
        yield Panel("The most unusual tasks", [f"{text} Sureness runs from 0 to 1.", CAUTION], table=table)


def _least_sure(what_if: WhatIfModel, answers: pd.DataFrame, rows: np.ndarray) -> Panel:
    """List the predictions with the widest intervals or the lowest confidence, and show any images."""
    uncertainty = answers["upper"] - answers["lower"] if "upper" in answers else -answers["confidence"]
    order = uncertainty.reset_index(drop=True).sort_values(ascending=False, kind="stable").index[:_MOST_SHOWN]
    criterion = "widest intervals" if "upper" in answers else "lowest confidence"
    text = [f"Of {len(answers):,} answers, those with the {criterion}."]
    table, pictures = rounded(answers.iloc[order]), {}
    for number, row in enumerate(order):
        if (pixels := what_if.trained.format.picture(rows[row : row + 1])) is not None:
            pictures[f"{number + 1}. {', '.join(table.iloc[number, 1:3])}"] = pixels
    columns = range(table.shape[1])  # a wide table keeps its first four columns and its last three
    table = table.iloc[:, sorted({*columns[:4], *columns[-3:]})]
    return Panel("The least sure answers", text, table=table, pictures=pictures)


def _commonest_answers(answers: pd.DataFrame) -> Iterator[Panel]:
    if "confidence" in answers:
        counts = answers.groupby("prediction")["confidence"].agg(["size", "mean"])
        counts = counts.set_axis(["answers", "mean confidence"], axis=1)
        table = counts.sort_values("answers", ascending=False).head(2 * _MOST_SHOWN).reset_index()
        yield Panel("The commonest answers", table=rounded(table))
