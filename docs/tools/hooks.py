"""MkDocs hooks that put the pages at the top of the repository into the site, with their links."""

import re
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).resolve().parents[2]
AT_THE_TOP = ["README.md", "CHANGELOG.md", "CONTRIBUTING.md"]


def on_files(files, config):
    for path in [*AT_THE_TOP, *(f"examples/{script.name}" for script in ROOT.glob("examples/*.py"))]:
        files.append(File.generated(config, path, abs_src_path=str(ROOT / path)))
    return files


def on_page_markdown(markdown, **_):
    """In the site, the pages of `docs/` lie beside those from the top. The theme shows no titles of code."""
    markdown = re.sub(r'^(```\w+) title=".*"$', r"\1", markdown, flags=re.MULTILINE)
    return re.sub(r"\]\((docs|\.\.)/", "](", markdown)
