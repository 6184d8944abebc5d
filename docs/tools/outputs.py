"""Runs the manual's examples, and writes what they print into its pages: `outputs.py [PAGE]...`.

Each page runs in an empty folder, from top to bottom. Its `sh` and `python` blocks are run, and an `output`
block that follows one is replaced by what that printed. A `python` block with a title is saved under that
name. A PNG file that a page writes replaces the figure of the same name.
"""

import io
import math
import os
import re
import shlex
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import chdir, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

from taskwise.cli import main

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLE = re.compile(
    r'^```(?P<language>sh|python)(?: title="(?P<title>.*?)")?\n(?P<code>.*?)^```\n'
    r"(?:\n```output\n(?P<output>.*?)^```\n)?",
    re.MULTILINE | re.DOTALL,
)


@dataclass(frozen=True)
class Result:
    """What an example `printed`, beside the output that its page `shows` at `span`."""

    code: str
    printed: str
    shows: str
    span: tuple[int, int]


def results(text: str) -> Iterator[Result]:
    """Run a page's examples in the current folder, and yield those whose output it shows."""
    names = {"__name__": "example"}
    for example in EXAMPLE.finditer(text):
        with redirect_stdout(stream := io.StringIO()), redirect_stderr(stream):
            if example["title"]:
                Path(example["title"]).write_text(example["code"], "utf-8")
            elif example["language"] == "python":
                exec(compile(example["code"], "the page", "exec"), names)
            else:
                for line in example["code"].splitlines():
                    run_line(shlex.split(line), stream)
        if example["output"] is not None:
            printed = "".join(f"{line.rstrip()}\n" for line in stream.getvalue().splitlines())
            yield Result(example["code"], printed, example["output"], example.span("output"))


def run_line(words: list[str], stream: io.StringIO) -> None:
    """Run `head -N FILE`, or a taskwise command in this process, which spares it seconds of imports."""
    if words[0] == "head":
        print(*Path(words[2]).read_text("utf-8").splitlines()[: -int(words[1])], sep="\n")
        return
    paths = [str(Path.cwd())] if "PYTHONPATH=." in words else []
    try:
        with patch.object(sys, "path", paths + sys.path):
            main(words[words.index("taskwise") + 1 :])
    except SystemExit as ended:
        if ended.code:
            raise RuntimeError(f"{shlex.join(words)} failed:\n{stream.getvalue()}") from None


def rewrite(page: Path) -> None:
    text = page.read_text("utf-8")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for result in reversed(list(results(text))):
            text = text[: result.span[0]] + result.printed + text[result.span[1] :]
        for picture in Path().glob("*.png"):
            if f"figures/{picture}" in text:
                shutil.copy(picture, ROOT / "docs/figures")
    page.write_text(text, "utf-8")


if __name__ == "__main__":
    os.environ["TASKWISE_QUIET"] = "0"
    with patch("taskwise.compute.console._LOG_SECONDS", math.inf):  # a terminal shows no log of progress
        for page in [Path(name).resolve() for name in sys.argv[1:]] or PAGES:
            print(page.name, flush=True)
            rewrite(page)
