"""Running a study: do its unfinished pieces, then write the tables, figures and report."""

import re
import shutil
import time
from collections.abc import Iterable
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import pandas as pd

from taskwise.compute.console import note
from taskwise.compute.devices import pick_device
from taskwise.config import validated
from taskwise.config.options import Overrides, listed, overrides
from taskwise.data.tables.output import to_csv
from taskwise.errors import choose
from taskwise.report.figures import rendered
from taskwise.report.page import Panel, Section, write_page
from taskwise.storage import atomic_file, read_json, write_json
from taskwise.studies.base import Findings, Piece, Request, Rows, Study
from taskwise.studies.domain_tables import Decathlon, Pacs
from taskwise.studies.few_shot import CrossDomain, FewShot
from taskwise.studies.gaps import GapVsShots, GapVsTasks
from taskwise.studies.policies import Policies
from taskwise.studies.regularizers import RegularizersSine
from taskwise.training import Ranks
from taskwise.training.ranks import apart
from taskwise.training.workspace import Workspace, workspace

STUDIES: dict[str, type[Study]] = {
    "regularizers-sine": RegularizersSine,
    "gap-vs-tasks": GapVsTasks,
    "gap-vs-shots": GapVsShots,
    "few-shot": FewShot,
    "cross-domain": CrossDomain,
    "policies": Policies,
    "pacs": Pacs,
    "decathlon": Decathlon,
}


def study(
    name: str,
    *,
    out: str | Path,
    budget: str = "laptop",
    data: str | Iterable[str] = (),
    test_data: str | None = None,
    encoder: str | Iterable[str] = (),
    learner: str | Iterable[str] = (),
    seeds: int | None = None,
    device: str = "auto",
    set: Overrides = (),
    resume: bool = False,
) -> Findings:
    """Rerun one of the papers' experiments. The arguments are the flags of `taskwise study`.

    Settings that begin with `study.` change the study's own options. All others apply to each of its runs.
    """
    kind, given = choose("study", name, STUDIES), overrides(set)
    changes = {key.removeprefix("study."): value for key, value in given.items() if key.startswith("study.")}
    changes |= {} if seeds is None else {"seeds": seeds}
    options = validated(kind.schema, {**choose("budget", budget, kind.budgets), **changes}, "study.")
    settings = {key: value for key, value in given.items() if not key.startswith("study.")}
    paths = [str(path) for path in ([data] if isinstance(data, Path) else listed(data))]
    lists = {
        "data": paths,
        "test_data": test_data and str(test_data),
        "encoders": listed(encoder),
        "learners": listed(learner),
    }
    chosen = kind(Request(options, budget, settings, pick_device(device), **lists))  # type: ignore[arg-type]
    ranks = Ranks.join(chosen.request.device)
    request = {
        "study": name,
        "budget": budget,
        **options.model_dump(),
        **settings,
        **lists,
        "data": chosen.fingerprint(),
    }
    with workspace(out, request, resume, ranks) as space:
        with apart():
            rows = _run_pieces(chosen.pieces(space), space)
        results, curves = (
            pd.DataFrame([row for piece in rows for row in piece[table]]) for table in ("results", "curves")
        )
        findings = chosen.findings(results, curves)
        findings = replace(findings, results=_public_columns(results), writes=ranks.writes)
        space.finish(lambda folder: _write(folder, f"{name}, {budget} budget", findings, curves))
    return findings


def _run_pieces(pieces: list[Piece], space: Workspace) -> list[Rows]:
    """Run the pieces that have no saved rows yet, and return the rows of all pieces in order.

    Under torchrun each rank takes one piece in each turn. Rank 0 saves every piece's rows, and is the only
    rank that writes checkpoints during its piece.
    """
    assert space.folder is not None
    ranks, paths = space.ranks, [space.folder / "pieces" / f"{number}.json" for number in range(len(pieces))]
    done = ranks.first({n: read_json(path) for n, path in enumerate(paths) if ranks.writes and path.exists()})
    pending, started, cost_done = [n for n in range(len(pieces)) if n not in done], time.monotonic(), 0.0
    while pending:
        turn, pending = pending[: ranks.count], pending[ranks.count :]
        cost_left = sum(pieces[n].cost for n in turn + pending)
        estimate = _time_left(time.monotonic() - started, cost_done, cost_left)
        note(f"Piece {len(done) + 1} of {len(pieces)}: {pieces[turn[0]].name}.{estimate}")
        scratch = space.folder / "checkpoints" / f"piece{turn[0]}"
        own_rows = (
            pieces[turn[ranks.rank]].run(Workspace(scratch if ranks.writes else None))
            if ranks.rank < len(turn)
            else {}
        )
        for number, rows in zip(turn, ranks.gather(own_rows), strict=False):
            done[number], cost_done = rows, cost_done + pieces[number].cost
            if ranks.writes:
                write_json(paths[number], rows)
                shutil.rmtree(scratch, ignore_errors=True)
    return [done[number] for number in range(len(pieces))]


def _time_left(seconds: float, spent: float, to_come: float) -> str:
    """Return a sentence that estimates the time left, from the cost `spent` and the cost `to_come`.

    It is empty until a twentieth of the cost is done, because small pieces are dominated by fixed overheads.
    """
    if spent < (spent + to_come) / 20 or not spent:
        return ""
    return f" About {timedelta(seconds=round(seconds * to_come / spent))} left."


def _public_columns(table: pd.DataFrame) -> pd.DataFrame:
    return table[[name for name in table.columns if not name.startswith("_")]]


def _write(folder: Path, title: str, findings: Findings, curves: pd.DataFrame) -> None:
    """Write the study's CSV files, figures and `report.html` into `folder`."""
    files = {"results.csv": to_csv(findings.results).encode()}
    files["curves.csv"] = to_csv(curves).encode() if len(curves) else b"method,seed,epoch\n"
    for name, figure in findings.figures.items():
        stem = re.sub(r"\W+", "-", name.lower()).strip("-")
        files |= {f"{stem}.{kind}": rendered(figure, kind) for kind in ("png", "pdf")}
    for name, content in files.items():
        with atomic_file(folder / name) as partial:
            partial.write_bytes(content)
    panels = [Panel("Conclusions", findings.conclusions, wide=True)] if findings.conclusions else []
    panels += [Panel(name, figure=figure, wide=True) for name, figure in findings.figures.items()]
    panels += [Panel(name, table=table, wide=True) for name, table in findings.tables.items()]
    write_page(folder / "report.html", "taskwise study", [Section(title, findings.protocol, panels)])
