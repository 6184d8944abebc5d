"""The first half of a run's report, which is for practitioners: headline numbers, and their plots."""

from collections.abc import Iterator

import pandas as pd

from taskwise.diagnosis.explanation import RunExplanation, explain_run
from taskwise.diagnosis.inspection import Inspection
from taskwise.errors import counted
from taskwise.evaluation import Evaluation
from taskwise.evaluation.coverage import LEVEL, shortfalls
from taskwise.evaluation.regret import Replay
from taskwise.evaluation.result import shown
from taskwise.inference.explaining.base import CAUTION
from taskwise.report import figures
from taskwise.report.forecasts import backtest_panels, backtest_tiles
from taskwise.report.page import Panel, rounded
from taskwise.report.panels import ReportedRun
from taskwise.report.search import replay_panels


def _score_tiles(result: Evaluation, target: str | None, scope: str) -> Iterator[Panel]:
    """Yield a tile with the run's score, and one with its gain over the best baseline.

    Args:
        result: The score.
        target: The name of what is predicted, if it has one.
        scope: A phrase that says where the score applies, such as "for a new task with 5 examples".
    """
    margin = f"Give or take {shown(result.metric, float(f'{result.ci95:.2g}'))}, {scope}."
    if result.metric == "accuracy":
        yield Panel("Right answers", [margin], headline=f"{result.mean:.1%}")
    else:
        what = "The mean squared error" if result.metric == "mse" else "The root mean square error"
        units = f", in the units of {target}." if target else "."
        yield Panel("Typical error", [what + units, margin], headline=f"{result.mean:.3g}")
    compared = result.log_loss or result
    if not compared.baselines:
        return
    sign = 1 if compared.metric == "accuracy" else -1
    name, best = max(compared.baselines.items(), key=lambda item: sign * item[1].mean)
    scale, unit = (100, " points") if sign > 0 else (100 / max(best.mean, 1e-30), "%")
    gain, ci95 = sign * best.difference * scale, best.difference_ci95 * scale
    change = f"{abs(gain):.1f}{unit} {'better' if gain > 0 else 'worse'}"
    metric = compared.metric.replace("_", "-")
    against = f"That method is {name}, whose {metric} is {shown(compared.metric, best.mean)}."
    text = [against, f"The gain is {gain:+.1f}{unit} ± {ci95:.1f}."]
    headline = change if abs(gain) > ci95 else "No clear gain"
    yield Panel("Against the best simple method", text, headline=headline)


def summary_panels(subject: ReportedRun) -> Iterator[Panel]:
    """Return the panels of a run's summary, whether it is scored on episodes, as a search or on domains."""
    if subject.is_on_episodes:
        return _episode_panels(subject.inspection)
    if isinstance(result := subject.evaluation, Replay):
        return replay_panels(result)
    return _score_tiles(result, None, f"on {result.setting}")


def _episode_panels(inspection: Inspection) -> Iterator[Panel]:
    result, explanation = inspection.evaluation, explain_run(inspection)
    trained = inspection.record.trained
    examples = counted(inspection.shape().shots, "example") + " of each class" * (
        not trained.likelihood.is_shared
    )
    given = "a task with its history" if trained.scenario.extrapolates else f"a new task with {examples}"
    if result.backtest:
        yield from backtest_tiles(result.backtest, trained.scenario.outlook)
    else:
        yield from _score_tiles(result, trained.config.data.target, f"for {given}{trained.scenario.outlook}")
    if "coverage" in result.uncertainty:
        regions = "sets" if result.metric == "accuracy" else "intervals"
        text = [f"of truths lay inside the {LEVEL:.0%} {regions}."]
        text += [shortfalls(result.coverage)] if result.coverage else []
        yield Panel(f"Do the {regions} hold?", text, headline=f"{result.uncertainty['coverage']:.0%}")
    yield Panel("Examples needed", [explanation.advice()], headline=str(explanation.examples_needed))
    yield from backtest_panels(inspection, result.backtest) if result.backtest else _forecasts(inspection)
    yield from _columns(explanation)
    yield Panel("What examples buy", figure=figures.lines(explanation.shots, "shots", result.metric))
    if result.coverage:
        rows = [(g.by, g.group, f"{g.coverage:.0%} ± {100 * g.ci95:.0f}", g.size) for g in result.coverage]
        size = "classes in a set" if result.metric == "accuracy" else "width"
        table = pd.DataFrame(rows[:30], columns=["grouped by", "group", "coverage", size])
        yield Panel("Coverage, group by group", [shortfalls(result.coverage)], table=rounded(table))


def _forecasts(inspection: Inspection) -> Iterator[Panel]:
    """Plot a forecasting run's held-out tasks that lie in the middle of each quartile of error."""
    result = inspection.evaluation
    if not inspection.record.trained.scenario.extrapolates or result.metric != "rmse":
        return
    ranked = sorted(result.by_unit, key=result.by_unit.__getitem__)
    names = list(dict.fromkeys(ranked[len(ranked) * eighths // 8] for eighths in (1, 3, 5, 7)))
    errors = ", ".join(f"{g.rmse:.3g} at {g.group}" for g in result.coverage if g.by == "horizon")
    text = ["Four held-out tasks, from well to badly predicted, each forecast from a past origin."]
    text += [f"By how far ahead it looks, the error is {errors}."] * bool(errors)
    yield Panel("Forecasts", text, figures.fitted_curves(inspection.curves(names)))


def _columns(explanation: RunExplanation) -> Iterator[Panel]:
    if len(columns := explanation.shown_columns().head(10)):
        label = "rise in error when the column is shuffled"
        names, importances, ci95 = (list(columns[name]) for name in ("column", "importance", "ci95"))
        figure = figures.dots(names, importances, ci95, label)
        table = rounded(columns.drop(columns=["importance", "ci95"]))
        yield Panel("Which columns matter", [explanation.variation(), CAUTION], figure, table)
