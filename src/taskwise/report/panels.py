"""The panels about one run that are for researchers. One that has nothing to show is not made."""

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
class Subject:
    """A run that a page is about."""

    run: Run

    @cached_property
    def inspection(self) -> Inspection:
        """The measurements of an episodic run."""
        assert isinstance(self.run._record, EpisodicRecord)
        return Inspection(self.run._record, self.run._training_data())

    @property
    def is_on_episodes(self) -> bool:
        """Whether the run is scored on episodes, as one of domains or of trials is not."""
        return isinstance(self.run._record, EpisodicRecord) and self.run._record.trained.scenario.on_episodes

    @cached_property
    def evaluation(self) -> Evaluation:
        """The run's score."""
        return self.inspection.evaluation if self.is_on_episodes else self.run.evaluate()


def research_panels(subject: Subject) -> Iterator[Panel]:
    """The panels that follow a run's summary, in the order of the page."""
    run, result = subject.run, subject.evaluation
    yield from _baselines(result)
    yield from _learning(run.history)
    if isinstance(run._record, DomainRecord):
        yield from _domains(run._record.findings, result)
        yield _made_by("domains", run, run._record.findings.config.model_dump(mode="json"))
        return
    if not subject.is_on_episodes:
        yield _made_by("fit", run, run.config.model_dump(mode="json"))
        return
    seen = subject.inspection
    diagnosis = result.diagnosis
    gap = pd.DataFrame(
        {
            "tasks": ["training", "held out"],
            "loss": [f"{diagnosis[k]:.4g}" for k in ("train_error", "test_error")],
        }
    )
    yield Panel("Generalisation gap", diagnosis["lines"][:2], table=gap)
    yield _worst(seen, result)
    yield from _calibration(seen, result)
    yield from _choices(seen)
    yield Panel("The bounds' ingredients", diagnosis["lines"][2:])
    yield _made_by("fit", run, run.config.model_dump(mode="json"))


def _baselines(result: Evaluation) -> Iterator[Panel]:
    for scored in filter(None, (result, result.log_loss)):
        rows = [("taskwise", shown(scored.metric, scored.mean, scored.ci95), "")]
        for name, score in scored.baselines.items():
            paired = shown(scored.metric, score.difference, score.difference_ci95)
            rows.append((name, shown(scored.metric, score.mean, score.ci95), paired))
        metric = scored.metric.replace("_", "-")
        table = pd.DataFrame(rows, columns=["method", metric, "taskwise minus it"])
        yield Panel(
            f"Against the baselines: {metric}", [f"On {scored.setting}, with 95% intervals."], table=table
        )


def _learning(history: pd.DataFrame) -> Iterator[Panel]:
    if len(history):
        curves = history.rename(columns={"loss": "training loss", "validation_error": "validation error"})
        curves = curves.melt("step", var_name="curve")
        yield Panel("Learning curves", figure=figures.lines(curves, "step", "value", "curve"))


def _worst(seen: Inspection, result: Evaluation) -> Panel:
    ranked = sorted(result.by_unit.items(), key=lambda item: item[1], reverse=result.metric != "accuracy")
    worst = {name: shown(result.metric, score) for name, score in ranked[:4]}
    if result.metric != "accuracy":
        curves = seen.curves(list(worst) or [f"new task {number}" for number in range(1, 5)])
        scores = ", ".join(f"{score} for {name}" for name, score in worst.items())
        text = [f"The {result.metric} is {scores}."] if worst else []
        return Panel("The worst tasks" if worst else "Fitted curves", text, figures.fitted_curves(curves))
    captions = {name: f"{name}: {score}" for name, score in worst.items()}
    pictures = {
        caption: pixels for name, caption in captions.items() if (pixels := seen.thumbnails(name)) is not None
    }
    title = f"The worst {'tasks' if result.log_loss else 'classes'}"
    return Panel(title, pictures=pictures) if pictures else Panel(title, table=_by_unit(ranked[:8]))


def _by_unit(ranked: list[tuple[str, float]]) -> pd.DataFrame:
    return pd.DataFrame([(name, f"{score:.1%}") for name, score in ranked], columns=["name", "accuracy"])


def _calibration(seen: Inspection, result: Evaluation) -> Iterator[Panel]:
    figures_ = ", ".join(
        f"{name.replace('_', ' ')} {value:.3g}" for name, value in result.uncertainty.items()
    )
    text = [f"At a nominal 90%: {figures_}. On the dotted line, promise and result agree."]
    if result.reliability:
        confidence, accuracy, _ = zip(*result.reliability, strict=True)
        yield Panel(
            "Calibration", text, figures.against_diagonal(confidence, accuracy, ("confidence", "accuracy"))
        )
    elif result.metric != "accuracy" and (table := seen.coverage()) is not None:
        labels = ("nominal coverage", "measured coverage")
        yield Panel(
            "Calibration",
            text,
            figures.against_diagonal(list(table["nominal"]), list(table["measured"]), labels),
        )


def _choices(seen: Inspection) -> Iterator[Panel]:
    spread = seen.choices().quantile([0.05, 0.5, 0.95]).T
    if len(spread):
        varies = seen.record.trained.method.chooses_by_task
        text = "Over held-out episodes." if varies else "The policy is constant, so every task gets the same."
        table = spread.map("{:.3g}".format).set_axis(["5%", "median", "95%"], axis=1)
        table = table if varies else table["median"].to_frame("value")
        yield Panel(
            "What the policy chose",
            [text + " A vector is shown by its root mean square."],
            table=table.rename_axis("hyperparameter").reset_index(),
        )


def _domains(findings: DomainFindings, result: Evaluation) -> Iterator[Panel]:
    yield Panel(
        "The worst classes" if len(findings.targets) == 1 else "By target",
        table=_by_unit(sorted(result.by_unit.items(), key=lambda item: item[1])[:8]),
    )
    sources = findings.validation_accuracy
    rows = [("sources, validation", f"{sources:.1%}"), ("targets", f"{result.mean:.1%}")]
    for name, scored in findings.targets.items():
        rows += [
            (f"{name}, {n} shots", shown("accuracy", s["mean"], s["ci95"]))
            for n, s in scored["few_shot"].items()
        ]
    text = [f"The targets score {100 * (result.mean - sources):+.1f} points against the sources."]
    yield Panel("Generalisation gap", text, table=pd.DataFrame(rows, columns=["domains", "accuracy"]))
    pairs = pd.DataFrame(
        [(f"{a} / {b}", f"{d:.2f}") for a, b, d in findings.discrepancy], columns=["pair", "discrepancy"]
    )
    bound = "infinite" if findings.bound is None else f"{findings.bound:.3g}"
    text = [
        f"Discrepancies are estimates from below. Shu's section 7.1 bound is {bound}; above 1 it is vacuous."
    ]
    yield Panel("The bound's ingredients", text, table=pairs)


def _made_by(command: str, run: Run, config: dict) -> Panel:
    words = ["taskwise", command, run._data.path or "DATA", "--out", "RUN"]
    for key, value in run._request.items():
        if key in ("recipe", "minutes", "holdout", "method.name"):
            words += [f"--{key.removesuffix('.name')}", str(value)]
        elif key != "encoder.architecture":
            words += ["--set", f"{key}={value if isinstance(value, str) else json.dumps(value)}"]
    sections = (f"{name}: " + _section(values) for name, values in config.items())
    return Panel(
        "Command and configuration", code="\n\n".join([shlex.join(words), "\n".join(sections)]), wide=True
    )


def _section(values: object) -> str:
    if not isinstance(values, dict):
        return str(values)
    return (
        ", ".join(f"{k}={v}" for k, v in values.items() if k != "architecture" and v not in (None, []))
        or "none"
    )
