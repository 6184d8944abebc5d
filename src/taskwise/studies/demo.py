"""`taskwise demo`: sine waves, and the World Bank's fertility series."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import pandas as pd

from taskwise.api.fitting import fit
from taskwise.report.figures import fitted_curves, rendered
from taskwise.report.page import write_page
from taskwise.report.panels import Subject
from taskwise.report.runs import sections_of
from taskwise.storage import atomic_file, require_free


def run_demo(out: Path | None = None) -> Iterator[str]:
    """Yields what to print, as it goes."""
    names = (Path("taskwise-demo" + f"-{number}" * (number > 1)) for number in itertools.count(1))
    out = out or next(path for path in names if not path.exists())
    require_free(out)
    seen = {"Sine waves": Subject(fit("sine", out=out / "sine", regularizer="tanh", steps=1000))}
    yield f"Sine waves, from 5 points each\n{_without_diagnosis(seen['Sine waves'])}"
    curves = seen["Sine waves"].inspection.curves([f"new sine wave {number}" for number in (1, 2, 3)])
    if (table := fertility()) is None:
        yield 'The fertility table needs the demo extra, pip install ".[demo]", so it is left out.'
    else:
        with atomic_file(out / "fertility.csv") as partial:
            table.to_csv(partial, index=False)
        settings = {"data.folds": 0, "encoder.activation": "tanh", "encoder.span": 2.0}
        run = fit(
            out / "fertility.csv",
            out=out / "fertility",
            task="country",
            target="births",
            encoder="mlp",
            steps=800,
            set=settings,
        )
        seen["Fertility"] = births = Subject(run)
        yield f"Births per woman in unseen countries, from 5 years each\n{_without_diagnosis(births)}"
        countries = list(births.evaluation.by_unit)
        curves += births.inspection.curves(countries[len(countries) // 6 :: len(countries) // 3][:3])
    with atomic_file(out / "curves.png") as partial:
        partial.write_bytes(rendered(fitted_curves(curves, columns=3), "png"))
    page = write_page(out / "report.html", "taskwise demo", sections_of(seen))
    yield f"The fitted curves are in {out / 'curves.png'}, and the report in {page}."


def fertility() -> pd.DataFrame | None:
    """A row for each country and year from 1960 on, as statsmodels ships it. None without statsmodels."""
    try:
        from statsmodels.datasets import fertility as dataset
    except ImportError:
        return None
    wide = dataset.load_pandas().data.rename(columns={"Country Name": "country"})
    years = [name for name in wide.columns if name.isdigit()]
    table = wide.melt("country", years, "year", "births").dropna().astype({"year": int})
    return table[table.groupby("country")["year"].transform("size") >= 20].sort_values(["country", "year"])


def _without_diagnosis(seen: Subject) -> str:
    return str(replace(seen.evaluation, diagnosis={}))
