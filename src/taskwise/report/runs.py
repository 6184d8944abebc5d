"""`write_report`: one page about a run, or about several side by side."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from taskwise.api.loading import as_run
from taskwise.api.run import Run
from taskwise.errors import TaskwiseError
from taskwise.evaluation.result import Evaluation, shown
from taskwise.report.page import Panel, Section, write_page
from taskwise.report.panels import Subject, panels_of
from taskwise.storage import require_new


def write_report(
    *runs: Run | str | Path, out: str | Path | None = None, device: str = "auto", allow_import: bool = False
) -> Path:
    """Write one self-contained HTML page about runs, and return its path.

    >>> import tempfile, taskwise
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     taskwise.write_report(taskwise.fit("sine", steps=2), out=f"{folder}/sine.html").name
    'sine.html'

    Args:
        runs: One run or its folder, or several to compare.
        out: The file to write. By default it is `report.html` in the first run's folder.
        device: Where to open the folders: `auto`, `cpu`, `cuda` or `mps`.
        allow_import: As for `load`.
    """
    if not runs or (out is None and isinstance(runs[0], Run)):
        raise TaskwiseError("Give at least one run, and `out` if it has no folder.")
    if out is not None:
        require_new(Path(out))
    opened = {}
    for number, given in enumerate(runs, 1):
        for member in _within(given):
            run = as_run(member, device, allow_import=allow_import)
            if not isinstance(run, Run):
                raise TaskwiseError(f"{member} is not a run. Give a folder that fit or domains wrote.")
            opened[f"run {number}" if isinstance(member, Run) else str(member)] = Subject(run)
    path = Path(str(runs[0])) / "report.html" if out is None else Path(out)
    return write_page(path, "taskwise report", [*_comparison(opened), *sections_of(opened)])


def _within(run: Run | str | Path) -> list:
    """`domains --holdout all` writes a run for each domain."""
    inner = [] if isinstance(run, Run) else sorted(path.parent for path in Path(run).glob("*/run.json"))
    return inner or [run]


def sections_of(runs: Mapping[str, Subject]) -> list[Section]:
    """A section for each run, under its name."""
    sections = []
    for name, subject in runs.items():
        result = subject.evaluation
        lead = (
            result.verdict
            or f"{result.metric} {shown(result.metric, result.mean, result.ci95)} on {result.setting}."
        )
        sections.append(Section(name, lead, list(panels_of(subject))))
    return sections


def _comparison(runs: Mapping[str, Subject]) -> list[Section]:
    if len(runs) < 2:
        return []
    rows = []
    firsts: dict[tuple, tuple[str, Evaluation]] = {}
    for name, subject in runs.items():
        result = subject.evaluation
        other, first = firsts.setdefault(
            (subject.run._origin.fingerprint, result.setting, result.metric, *result.by_unit), (name, result)
        )
        paired = result.minus(first)
        difference = (
            "–" if other == name else f"{shown(result.metric, paired.mean, paired.ci95)} against {other}"
        )
        rows.append((name, f"{result.metric} {shown(result.metric, result.mean, result.ci95)}", difference))
    table = pd.DataFrame(rows, columns=["run", "score", "paired difference"])
    lead = "A run is compared with the first one that was scored on the same episodes. Intervals are 95%."
    return [Section("Side by side", lead, [Panel("Scores", table=table, wide=True)])]
