"""The second half of a run's report, which is for researchers. Panels with nothing to show are left out."""

import json
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from taskwise.api.run import Run
from taskwise.diagnosis.inspection import Inspection
from taskwise.domains.record import DomainFindings, DomainRecord
from taskwise.evaluation import Evaluation
from taskwise.evaluation.result import shown
from taskwise.fitting.record import EpisodicRecord
from taskwise.report import figures
from taskwise.report.page import Panel


@dataclass(frozen=True)
class ReportedRun:
    """A run that is being reported on, with its measurements, which are made once."""

    run: Run

    @cached_property
    def inspection(self) -> Inspection:
        """The measurements of an episodic run."""
        assert isinstance(self.run._record, EpisodicRecord)
        return Inspection(self.run._record, self.run._training_data())

    @property
    def is_on_episodes(self) -> bool:
        """Whether the run is scored on episodes. Domain runs and searches are not."""
        return isinstance(self.run._record, EpisodicRecord) and self.run._record.trained.scenario.on_episodes

    @cached_property
    def evaluation(self) -> Evaluation:
        """The run's score."""
        return self.inspection.evaluation if self.is_on_episodes else self.run.evaluate()


def research_panels(subject: ReportedRun) -> Iterator[Panel]:
    """Yield the panels that follow a run's summary, in the order of the page."""
    run, result = subject.run, subject.evaluation
    yield from _baselines(result)
    yield from _learning_curves(run.history)
    if isinstance(run._record, DomainRecord):
        yield from _domains(run._record.findings, result)
        yield _command_panel("domains", run, run._record.findings.config.model_dump(mode="json"))
        return
    if subject.is_on_episodes:
        losses = [f"{result.diagnosis[name]:.4g}" for name in ("train_error", "test_error")]
        gap = pd.DataFrame({"tasks": ["training", "held out"], "loss": losses})
        yield Panel("Generalisation gap", result.diagnosis["lines"][:2], table=gap)
        yield _worst_units(subject.inspection, result)
        yield from _calibration(subject.inspection, result)
        yield from _hyperparameters(subject.inspection)
        yield Panel("The bounds' ingredients", result.diagnosis["lines"][2:])
    yield _command_panel("fit", run, run.config.model_dump(mode="json"))


def _baselines(result: Evaluation) -> Iterator[Panel]:
    for scored in filter(None, (result, result.log_loss)):
        rows = [("taskwise", shown(scored.metric, scored.mean, scored.ci95), "")]
        for name, score in scored.baselines.items():
            paired = shown(scored.metric, score.difference, score.difference_ci95)
            rows.append((name, shown(scored.metric, score.mean, score.ci95), paired))
        metric = scored.metric.replace("_", "-")
        table = pd.DataFrame(rows, columns=["method", metric, "taskwise minus it"])
        text = [f"On {scored.setting}, with 95% intervals."]
        yield Panel(f"Against the baselines: {metric}", text, table=table)


def _learning_curves(history: pd.DataFrame) -> Iterator[Panel]:
    if len(history):
        curves = history.rename(columns={"loss": "training loss", "validation_error": "validation error"})
        curves = curves.melt("step", var_name="curve")
        yield Panel("Learning curves", figure=figures.lines(curves, "step", "value", "curve"))


def _worst_units(inspection: Inspection, result: Evaluation) -> Panel:
    """Show the tasks or classes with the worst scores, as fitted curves, as images or in a table."""
    ranked = sorted(result.by_unit.items(), key=lambda item: item[1], reverse=result.metric != "accuracy")
    worst = {name: shown(result.metric, score) for name, score in ranked[:4]}
    if result.metric != "accuracy":
        curves = inspection.curves(list(worst) or [f"new task {number}" for number in range(1, 5)])
        scores = ", ".join(f"{score} for {name}" for name, score in worst.items())
        text = [f"The {result.metric} is {scores}."] if worst else []
        return Panel("The worst tasks" if worst else "Fitted curves", text, figures.fitted_curves(curves))
    thumbnails = {f"{name}: {score}": inspection.thumbnails(name) for name, score in worst.items()}
    pictures = {caption: pixels for caption, pixels in thumbnails.items() if pixels is not None}
    title = f"The worst {'tasks' if result.log_loss else 'classes'}"
    return Panel(title, pictures=pictures) if pictures else Panel(title, table=_accuracy_table(ranked[:8]))


def _accuracy_table(ranked: list[tuple[str, float]]) -> pd.DataFrame:
    return pd.DataFrame([(name, f"{score:.1%}") for name, score in ranked], columns=["name", "accuracy"])


def _calibration(inspection: Inspection, result: Evaluation) -> Iterator[Panel]:
    """Plot a reliability diagram for classes, or for numbers the share of truths below each quantile."""
    text = [f"{line}." for line in result.uncertainty_lines()]
    text.append("On the dotted line, promise and result agree.")
    if result.reliability:
        confidence, accuracy, _ = zip(*result.reliability, strict=True)
        figure = figures.against_diagonal(confidence, accuracy, ("confidence", "accuracy"))
    elif result.metric != "accuracy" and (shares := inspection.shares_below()):
        text.append("A point above it on the left, or under it on the right, is a tail missed too often.")
        labels = ("probability of the quantile", "share of truths below it")
        figure = figures.against_diagonal(list(shares), list(shares.values()), labels)
    else:
        return
    yield Panel("Calibration", text, figure)


def _hyperparameters(inspection: Inspection) -> Iterator[Panel]:
    quantiles = inspection.hyperparameters().quantile([0.05, 0.5, 0.95]).T
    if len(quantiles):
        varies = inspection.record.trained.method.chooses_by_task
        text = "Over held-out episodes." if varies else "The policy is constant, so every task gets the same."
        table = quantiles.map("{:.3g}".format).set_axis(["5%", "median", "95%"], axis=1)
        table = table if varies else table["median"].to_frame("value")
        text += " A vector is shown by its root mean square."
        yield Panel("What the policy chose", [text], table=table.rename_axis("hyperparameter").reset_index())


def _domains(findings: DomainFindings, result: Evaluation) -> Iterator[Panel]:
    """Yield a domain run's panels: its worst classes or targets, its gap, and the domains' discrepancies."""
    worst = _accuracy_table(sorted(result.by_unit.items(), key=lambda item: item[1])[:8])
    yield Panel("The worst classes" if len(findings.targets) == 1 else "By target", table=worst)
    sources = findings.validation_accuracy
    rows = [("sources, validation", f"{sources:.1%}"), ("targets", f"{result.mean:.1%}")]
    for name, scored in findings.targets.items():
        for shots, score in scored["few_shot"].items():
            rows.append((f"{name}, {shots} shots", shown("accuracy", score["mean"], score["ci95"])))
    text = [f"The targets score {100 * (result.mean - sources):+.1f} points against the sources."]
    yield Panel("Generalisation gap", text, table=pd.DataFrame(rows, columns=["domains", "accuracy"]))
    pairs = [(f"{first} / {second}", f"{value:.2f}") for first, second, value in findings.discrepancy]
    bound = "infinite" if findings.bound is None else f"{findings.bound:.3g}"
    text = ["Discrepancies are estimates from below."]
    text += [f"Shu's section 7.1 bound is {bound}; above 1 it is vacuous."]
    yield Panel("The bound's ingredients", text, table=pd.DataFrame(pairs, columns=["pair", "discrepancy"]))


def _command_panel(command: str, run: Run, config: dict) -> Panel:
    """Show a command that would make this run again, and all of the settings that it ended up with."""
    words = ["taskwise", command, run._data.path or "DATA", "--out", "RUN"]
    for key, value in run._request.items():
        if key in ("recipe", "minutes", "holdout", "method.name"):
            words += [f"--{key.removesuffix('.name')}", str(value)]
        elif key != "encoder.architecture":
            words += ["--set", f"{key}={value if isinstance(value, str) else json.dumps(value)}"]
    settings = "\n".join(f"{name}: {_settings_line(values)}" for name, values in config.items())
    return Panel("Command and configuration", code=f"{shlex.join(words)}\n\n{settings}", wide=True)


def _settings_line(values: object) -> str:
    if not isinstance(values, dict):
        return str(values)
    pairs = [f"{k}={v}" for k, v in values.items() if k != "architecture" and v not in (None, [])]
    return ", ".join(pairs) or "none"
