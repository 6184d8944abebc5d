"""Writing an HTML page of sections and panels. Images are inlined, and all text is escaped."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader
from matplotlib.figure import Figure
from PIL import Image

from taskwise.report.figures import rendered
from taskwise.storage import atomic_file

_LONGEST_CELL = 200


@dataclass(frozen=True)
class Panel:
    """One card of a page: a title, above whichever of the other fields are given.

    Attributes:
        pictures: Images as (height, width, channels) uint8 pixels, by caption.
        wide: Whether the panel takes the page's whole width.
        headline: One number in large type, which makes the panel a small tile at the top of its section.
    """

    title: str
    text: Sequence[str] = ()
    figure: Figure | None = None
    table: pd.DataFrame | None = None
    pictures: dict[str, np.ndarray] = field(default_factory=dict)
    code: str = ""
    wide: bool = False
    headline: str = ""


@dataclass(frozen=True)
class Section:
    """Panels under a title and an opening sentence."""

    title: str
    lead: str
    panels: Sequence[Panel]


def rounded(table: pd.DataFrame) -> pd.DataFrame:
    """Format a table's cells as text: numbers to four digits, long cells cut, and missing ones empty."""

    def cell(value: object) -> str:
        if isinstance(value, float):
            return f"{value:.4g}" if abs(value) < 1e4 else f"{value:,.0f}"
        text = str(value)
        return text if len(text) <= _LONGEST_CELL else text[: _LONGEST_CELL - 1] + "…"

    return table.astype(object).where(table.notna(), "").map(cell)


def write_page(path: Path, title: str, sections: Sequence[Section]) -> Path:
    """Write the sections as one HTML file at `path`, and return the path."""
    environment = Environment(loader=PackageLoader("taskwise", "report"), autoescape=True, trim_blocks=True)
    environment.filters["png"] = _data_uri
    page = environment.get_template("page.html").render(title=title, sections=sections)
    with atomic_file(path) as partial:
        partial.write_text(page, "utf-8")
    return path


def _data_uri(picture: Figure | np.ndarray) -> str:
    if isinstance(picture, Figure):
        content = rendered(picture, "png")
    else:
        image = Image.fromarray(picture[..., 0] if picture.shape[2] == 1 else picture)
        image.save(buffer := io.BytesIO(), "png")
        content = buffer.getvalue()
    return "data:image/png;base64," + base64.b64encode(content).decode()
