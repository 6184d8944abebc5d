"""`write_report`: one page about a run, several runs side by side, or a model."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from taskwise.api.joint import JointRun
from taskwise.api.loading import load
from taskwise.api.run import Run
from taskwise.errors import TaskwiseError
from taskwise.evaluation.result import Evaluation, shown
from taskwise.inference.model import Model
from taskwise.inference.monitoring.result import Monitoring
from taskwise.joint.model import JointModel
from taskwise.report.forecasts import series_section
from taskwise.report.joint import joint_section
from taskwise.report.models import model_section
from taskwise.report.monitoring import monitoring_section
from taskwise.report.page import Panel, Section, write_page
from taskwise.report.panels import ReportedRun, research_panels
from taskwise.report.summary import summary_panels
from taskwise.storage import require_new


def write_report(
    *runs: Run | Model | JointRun | JointModel | Monitoring | str | Path,
    out: str | Path | None = None,
    data: Any = None,
    device: str = "auto",
    allow_import: bool = False,
) -> Path:
    """Write one self-contained HTML page about runs or a model, and return its path.

    >>> import tempfile, taskwise
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     taskwise.write_report(taskwise.fit("sine", steps=2), out=f"{folder}/sine.html").name
    'sine.html'

    Args:
        runs: One run or its folder, or several to compare; or one model; or what its `monitor` found.
        out: The file to write. By default it is `report.html` in the first run's folder.
        data: For a model, the inputs whose predictions to show.
        device: Where to open the folders: `auto`, `cpu`, `cuda` or `mps`.
        allow_import: As for `load`.
    """
    if not runs or (out is None and not isinstance(runs[0], str | os.PathLike)):
        raise TaskwiseError("Give at least one run, and `out` if it has no folder.")
    if out is not None:
        require_new(Path(out))
    opened: dict[str, Any] = {}
    for number, given in enumerate(runs, 1):
        if not isinstance(given, str | os.PathLike):
            opened[f"{type(given).__name__.lower()} {number}"] = given
        else:
            opened |= {str(f): load(f, device=device, allow_import=allow_import) for f in _run_folders(given)}
    (name, first), *others = opened.items()
    if isinstance(first, JointModel) and not others:
        targets = {} if first.goals_ else first.alone  # a search's scores have no prior to be compared with
        alone = [_about_model(target, model, None) for target, model in targets.items()]
        sections = [joint_section(name, first, data), *alone]
    elif isinstance(first, JointRun) and not others and data is None:
        sections = [joint_section(name, first, None)]
        sections += sections_of({target: ReportedRun(run) for target, run in first.alone.items()})
    elif isinstance(first, Monitoring) and not others:
        sections = [monitoring_section(first)]
    elif isinstance(first, Model) and not others:
        sections = [_about_model(name, first, data)]
    elif data is None and all(isinstance(run, Run) for run in opened.values()):
        subjects = {name: ReportedRun(run) for name, run in opened.items()}
        sections = [*_comparison(subjects), *sections_of(subjects)]
    else:
        raise TaskwiseError(
            "A report is about folders that fit or domains wrote, or about one that adapt wrote. "
            "Only the last takes --data, and a run with several targets has a report to itself."
        )
    path = Path(str(runs[0])) / "report.html" if out is None else Path(out)
    return write_page(path, "taskwise report", sections)


def _about_model(name: str, model: Model, inputs: Any) -> Section:
    return (series_section if model._trained.method.has_shape else model_section)(name, model, inputs)


def _run_folders(run: str | Path) -> list:
    """List the runs inside this folder, as `domains --holdout all` writes them, or else the folder itself."""
    inner = sorted(path.parent for path in Path(run).glob("*/run.json"))
    return inner if inner and not Path(run, "joint-run.json").exists() else [run]


def sections_of(runs: Mapping[str, ReportedRun]) -> list[Section]:
    """Build two sections for each run: a summary under its name, and the details for researchers."""
    sections = []
    for name, subject in runs.items():
        result = subject.evaluation
        lead = result.verdict or f"{_score(result)} on {result.setting}."
        details = "The baselines, how training went, the generalisation gap and the theory's ingredients."
        sections += [
            Section(name, lead, list(summary_panels(subject))),
            Section(f"{name}, for researchers", details, list(research_panels(subject))),
        ]
    return sections


def _comparison(runs: Mapping[str, ReportedRun]) -> list[Section]:
    """Tabulate several runs' scores, each paired with the first run that was scored on the same episodes."""
    if len(runs) < 2:
        return []
    rows = []
    references: dict[tuple, tuple[str, Evaluation]] = {}
    for name, subject in runs.items():
        result = subject.evaluation
        episodes = (subject.run._data.fingerprint, result.setting, result.metric, *result.by_unit)
        other, reference = references.setdefault(episodes, (name, result))
        paired = result.minus(reference)
        difference = f"{shown(result.metric, paired.mean, paired.ci95)} against {other}"
        rows.append((name, _score(result), "–" if other == name else difference))
    table = pd.DataFrame(rows, columns=["run", "score", "paired difference"])
    lead = "A run is compared with the first one that was scored on the same episodes. Intervals are 95%."
    return [Section("Side by side", lead, [Panel("Scores", table=table, wide=True)])]


def _score(result: Evaluation) -> str:
    return f"{result.metric} {shown(result.metric, result.mean, result.ci95)}"
