"""Writes api.md from the docstrings: `make docs`."""

import inspect
import re
from functools import cached_property
from pathlib import Path

import taskwise
from taskwise.diagnosis.explanation import RunExplanation
from taskwise.inference.explaining.rows import RowExplanation
from taskwise.inference.explaining.tasks import ModelExplanation

PAGE = Path(__file__).with_name("api.md")
INTERNAL = {"Run.load", "Run.write", "Model.load", "Model.of", "Evaluation.of", "Evaluation.of_examples"}
MADE_BY_TASKWISE = {"Run", "Model", "Evaluation", "Distribution"}
INTRODUCTION = """# Python reference

The names of the `taskwise` package, from their docstrings; `make docs` writes this page. Every command is a
call of one of these, and its flags are the keywords. [Your own parts](extending.md) covers the subpackages.
"""


def signature(name, thing):
    """The call without its types, which the prose gives."""
    parameters = [p for p in inspect.signature(thing).parameters.values() if p.name not in ("self", "cls")]
    bare = [p.replace(annotation=p.empty) for p in parameters]
    return f"`{name}{inspect.Signature(bare)}`"


def prose(thing):
    """The docstring as Markdown: examples are fenced, and each argument or attribute is an item."""
    blocks = []
    for block in inspect.cleandoc(thing.__doc__ or "").split("\n\n"):
        heading, _, body = block.partition("\n")
        if block.startswith(">>>"):
            blocks.append(f"```pycon\n{block}\n```")
        elif heading in ("Args:", "Attributes:"):
            blocks.append(re.sub(r"^    (\w+):", r"- `\1`:", re.sub(r"\n {8}", "\n  ", body), flags=re.M))
        else:
            blocks.append(f"Returns: {body.strip()}" if heading == "Returns:" else block)
    return "\n\n".join(blocks)


def members(kind):
    """The public methods and properties that taskwise itself defines and documents."""
    ours = [base for base in reversed(kind.__mro__) if base.__module__.startswith("taskwise")]
    for member, value in {name: value for base in ours for name, value in vars(base).items()}.items():
        name = f"{kind.__name__}.{member}"
        if member.startswith(("_", "set_")) or name in INTERNAL:
            continue
        if isinstance(value, property | cached_property):
            yield f"`{name}`\n\n{prose(value)}"
        elif inspect.isroutine(value) and (method := getattr(kind, member)).__doc__:
            yield f"{signature(name, method)}\n\n{prose(method)}"


def entry(name, thing):
    is_called = name not in MADE_BY_TASKWISE and not (inspect.isclass(thing) and issubclass(thing, Exception))
    parts = [f"## {name}", signature(name, thing) if is_called else "", prose(thing)]
    return "\n\n".join(filter(None, [*parts, *(members(thing) if inspect.isclass(thing) else ())]))


def page():
    names = sorted(taskwise.__all__, key=lambda name: (name[0].isupper(), name))
    explanations = [
        f"### {kind.__name__}\n\n{prose(kind)}" for kind in (RunExplanation, ModelExplanation, RowExplanation)
    ]
    entries = [entry(name, getattr(taskwise, name)) for name in names]
    return "\n\n".join([INTRODUCTION.strip(), *entries, "## Explanations", *explanations]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
