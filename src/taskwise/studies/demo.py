"""`taskwise demo`: sine waves, the World Bank's fertility series, and tuning with past searches."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from taskwise.api.fitting import fit
from taskwise.compute.randomness import generator
from taskwise.report.figures import fitted_curves, rendered
from taskwise.report.page import write_page
from taskwise.report.panels import ReportedRun
from taskwise.report.runs import sections_of
from taskwise.samples.tables import fertility
from taskwise.storage import atomic_file, require_free


def run_demo(out: Path | None = None) -> Iterator[str]:
    """Run the demo, writing into the folder `out`, and yield each text to print as it becomes ready."""
    names = (Path("taskwise-demo" + f"-{number}" * (number > 1)) for number in itertools.count(1))
    out = out or next(path for path in names if not path.exists())
    require_free(out)
    sines = ReportedRun(fit("sine", out=out / "sine", regularizer="tanh", steps=1000))
    yield f"Sine waves, from 5 points each\n{_without_diagnosis(sines)}"
    subjects = {"Sine waves": sines}
    curves = sines.inspection.curves([f"new sine wave {n}" for n in (1, 2, 3)])

    if (table := fertility()) is None:
        yield 'The fertility table needs the demo extra, pip install ".[demo]", so it is left out.'
    else:
        path, settings = _saved(table, out / "fertility.csv"), {"data.folds": 0, "data.target_kind": "number"}
        run = fit(
            path,
            out=out / "fertility",
            task="country",
            target="births",
            forecast=False,
            learner="gp",
            set=settings,
        )
        subjects = {"Fertility": (births := ReportedRun(run))} | subjects
        yield f"Births per woman in unseen countries, from 5 years each\n{_without_diagnosis(births)}"
        countries = list(births.evaluation.by_unit)
        curves = births.inspection.curves(countries[len(countries) // 6 :: len(countries) // 3][:3]) + curves

    path = _saved(past_searches(), out / "trials.csv")
    run = fit(path, out=out / "tuning", task="problem", target="accuracy", goal="maximise")
    subjects["Tuning"] = ReportedRun(run)
    yield f"Tuning an SVM for unseen problems, after others were tuned\n{run.evaluate(trials=5)}"

    with atomic_file(out / "curves.png") as partial:
        partial.write_bytes(rendered(fitted_curves(curves, columns=3), "png"))
    page = write_page(out / "report.html", "taskwise demo", sections_of(subjects))
    yield f"The fitted curves are in {out / 'curves.png'}, and the report in {page}."


def past_searches(problems: int = 12, trials: int = 80) -> pd.DataFrame:
    """Return the trials of random searches for an SVM's C and gamma, on several made-up problems.

    Each problem is to classify four of scikit-learn's digits, with its own level of noise and scale.
    """
    from sklearn.datasets import load_digits
    from sklearn.svm import SVC

    (pixels, digits), random, rows = load_digits(return_X_y=True), generator("demo"), []
    for problem in range(problems):
        kept = random.permutation(np.flatnonzero(np.isin(digits, random.choice(10, 4, replace=False))))[:400]
        inputs = random.normal(pixels[kept], random.uniform(4, 10)) * random.uniform(0.5, 2) / 16
        for cost, gamma in 10 ** random.uniform([-3, -6], [3, 2], (trials, 2)):
            model = SVC(C=cost, gamma=gamma).fit(inputs[:80], digits[kept[:80]])
            rows.append((f"problem {problem}", cost, gamma, model.score(inputs[80:], digits[kept[80:]])))
    return pd.DataFrame(rows, columns=["problem", "C", "gamma", "accuracy"])


def _saved(table: pd.DataFrame, path: Path) -> Path:
    with atomic_file(path) as partial:
        table.to_csv(partial, index=False)
    return path


def _without_diagnosis(subject: ReportedRun) -> str:
    return str(replace(subject.evaluation, diagnosis={}))
