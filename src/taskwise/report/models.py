"""The page about a model: its tasks, and its answers to some inputs. Its size does not grow with either."""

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

_PLOTTED, _LISTED, _POINTS = 12, 12, 300


def model_section(name: str, model: Model, inputs: Any) -> Section:
    """The panels about this model, and about its answers to `inputs` unless that is None."""
    probe, panels = WhatIfModel(model._answerer), []
    explanation = explain_tasks(probe)
    rows = replace(probe.support.rows[np.zeros(0, int)], features=probe.support.columns[:0])
    if inputs is not None:
        queries, rows = model._read(inputs, ids=None, set=())
        answers = answer_table(probe.answerer, queries, rows, Layout())
        panels += [_least_sure(probe, answers, rows.features), *_labels(answers)]
    panels = [*_fits(probe, explanation, rows[rows.usable]), *_unusual(explanation), *panels]
    if len(explanation.suspects):
        text = ["The other examples led the model to expect something else. They are worth checking."]
        panels.append(Panel("Support examples that look wrong", text, table=rounded(explanation.suspects)))
    return Section(name, str(model).replace("\n", " "), panels)


def _fits(probe: WhatIfModel, explanation: ModelExplanation, rows: Rows) -> Iterator[Panel]:
    support, tasks = probe.support, rows.tasks
    assert tasks is not None
    if support.likelihood.classes or not support.columns.shape[1]:
        return
    ranked = pd.Index(support.names).get_indexer(explanation.tasks.get("task", []))
    wanted = [*ranked, len(support.names)] if len(tasks) else ranked
    chosen = [
        task for task, asked in zip(wanted, np.isin(wanted, tasks), strict=True) if asked or not len(tasks)
    ]
    if curves := [_curve(probe, task, rows[tasks == task]) for task in chosen[:_PLOTTED]]:
        text = "Each task's support, and the predictions with their 90% intervals."
        text += f" These are the {_PLOTTED} most unusual of {len(chosen):,} tasks." * (len(chosen) > _PLOTTED)
        # Two columns stay legible on a phone, and a wide page sets the pieces side by side.
        for start in range(0, len(curves), 4):
            figure = figures.fitted_curves(curves[start : start + 4])
            yield Panel("Predictions" + ", continued" * bool(start), [text] * (not start), figure)


def _curve(probe: WhatIfModel, task: int, queries: Rows) -> Curve:
    support = probe.support
    known, queries = support.members[task][-_POINTS:], queries[np.arange(len(queries))[:_POINTS]]
    rows = support.rows[known].with_features(support.columns[known]).followed_by(queries)
    truths = np.concatenate([probe.truths(support.codes[known])[:, 0], np.full(len(queries), np.nan)])
    answer = probe.answerer.answer(rows).distribution
    assert isinstance(answer, NumberDistribution)
    fit = np.column_stack([answer.mean, *answer.interval()])
    return Curve.of(
        [*support.names, "the prior"][task], probe.trained, rows.features, truths, fit, len(known)
    )


def _unusual(explanation: ModelExplanation) -> Iterator[Panel]:
    if len(tasks := explanation.tasks):
        text = [
            f"How the first {min(len(tasks), _LISTED)} of {len(tasks):,} differ from the prior, in "
            f"{explanation.subject}. Sureness runs from 0 to 1.",
            CAUTION,
        ]
        yield Panel("The most unusual tasks", text, table=rounded(tasks.head(_LISTED)))


def _least_sure(probe: WhatIfModel, answers: pd.DataFrame, rows: np.ndarray) -> Panel:
    doubt = answers["upper"] - answers["lower"] if "upper" in answers else -answers["confidence"]
    places = doubt.reset_index(drop=True).sort_values(ascending=False, kind="stable").index[:_LISTED]
    least, form = answers.iloc[places], probe.trained.format
    those = "widest intervals" if "upper" in answers else "lowest confidence"
    text = [f"Of {len(answers):,} answers, those with the {those}."]
    pictures = {}
    for number, (place, answer) in enumerate(
        zip(places, rounded(least).itertuples(index=False), strict=True), 1
    ):
        if (pixels := form.picture(rows[place : place + 1])) is not None:
            pictures[f"{number}. {', '.join(answer[1:3])}"] = pixels
    table = least.iloc[:, sorted({*range(least.shape[1])[:4], *range(least.shape[1])[-3:]})]
    return Panel("The least sure answers", text, table=rounded(table), pictures=pictures)


def _labels(answers: pd.DataFrame) -> Iterator[Panel]:
    if "confidence" in answers:
        counts = answers.groupby("prediction")["confidence"].agg(
            **{"answers": "size", "mean confidence": "mean"}
        )
        table = counts.sort_values("answers", ascending=False).head(2 * _LISTED).reset_index()
        yield Panel("The commonest answers", table=rounded(table))
