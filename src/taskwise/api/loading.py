"""`load`, and the functions `evaluate`, `adapt` and `explain`, which take an object or its folder."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from torch import nn

from taskwise.api.joint import JointRun
from taskwise.api.pretrained import Pretrained
from taskwise.api.run import Run
from taskwise.candidates.restoring import Loading
from taskwise.compute.devices import pick_device
from taskwise.config.options import Overrides
from taskwise.encoders.pretrained import is_pretrained
from taskwise.errors import TaskwiseError, listing
from taskwise.evaluation import Evaluation
from taskwise.inference.explaining.base import Explanation
from taskwise.inference.model import Model
from taskwise.joint.model import JointModel
from taskwise.joint.results import JointEvaluation
from taskwise.joint.scoring import Evaluations

_KINDS: dict[str, type[Run | Model | JointRun | JointModel]] = {
    "run.json": Run,
    "model.json": Model,
    "joint-run.json": JointRun,
    "joint-model.json": JointModel,
}


def load(
    path: str | Path, *, device: str = "auto", encoder: nn.Module | None = None, allow_import: bool = False
) -> Any:
    """Open the `Run` or the `Model` in a folder.

    >>> import tempfile, taskwise
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = taskwise.fit("sine", steps=2, out=folder)
    ...     taskwise.load(folder)
    Run(mlp, constant, ridge, on sine)

    Args:
        path: The folder. A pretrained encoder's name gives something that evaluates and adapts as a run.
        device: `auto`, `cpu`, `cuda` or `mps`.
        encoder: A module of the same architecture, if `fit` was given your own.
        allow_import: Let the folder name `package.module:Class` parts, which are then imported.
    """
    folder = Path(path).expanduser()
    if is_pretrained(str(path)) and not folder.exists():
        return Pretrained(str(path), device)
    kind = next((kind for manifest, kind in _KINDS.items() if (folder / manifest).exists()), None)
    if kind is None:
        raise TaskwiseError(_why_not_loadable(folder))
    try:
        return kind.load(folder, Loading(pick_device(device), encoder, allow_import))
    except (KeyError, TypeError, ValidationError, RuntimeError) as error:
        cause = " ".join(str(error).split())[:200]
        remedy = "Pass the architecture that it was fitted with" if encoder else "Restore it from a copy"
        raise TaskwiseError(f"{folder} is damaged, or does not fit its parts ({cause}). {remedy}.") from error


def _why_not_loadable(folder: Path) -> str:
    """Return the error message for a path that holds neither a run nor a model."""
    if not folder.exists():
        return f"{folder} does not exist. Give a folder that fit or adapt wrote, or timm:NAME or hf:NAME."
    if (folder / "checkpoints").exists() or (folder / "target1").exists():
        return f"{folder} is an unfinished run. Repeat its command with --resume."
    return f"{folder} has no run.json or model.json. Give a folder that fit or adapt wrote."


def evaluate(
    run: Any,
    data: Any = None,
    *,
    device: str = "auto",
    set: Overrides = (),
    allow_import: bool = False,
    **options: Any,
) -> Evaluation | JointEvaluation | Evaluations:
    """Score a run or a pretrained encoder on tasks that it never saw, or a model on labelled examples.

    >>> import taskwise
    >>> taskwise.evaluate(taskwise.fit("sine", steps=2), shots=10, episodes=20).setting
    '20 10-shot episodes of new tasks'

    Args:
        run: A `Run` or a `Model`, its folder, or a pretrained encoder's name.
        data: New tasks or examples, in any form that `fit` takes. A run has its held-out ones by default.
        device: Where to open a folder or an encoder: `auto`, `cpu`, `cuda` or `mps`.
        set: Settings for a pretrained encoder. For a run, only those for how the data is spelled.
        allow_import: As for `load`.
        options: The other arguments of `Run.evaluate` or `Model.evaluate`.
    """
    opened = load(run, device=device, allow_import=allow_import) if isinstance(run, str | Path) else run
    if isinstance(opened, Model | JointModel):
        return opened.evaluate(data, set=set, **_for_a_model(data, options))
    if isinstance(opened, Pretrained):
        return opened.with_read_options(set).evaluate(data, **options)
    return opened.evaluate(data, set=set, **options)


def _for_a_model(data: Any, options: dict[str, Any]) -> dict[str, Any]:
    """Keep the options that name columns, and refuse any that shape episodes, since a model has none."""
    if data is None:
        raise TaskwiseError("A model is scored on labelled examples. Give them: taskwise evaluate MODEL DATA")
    given = {name: value for name, value in options.items() if value is not None and value is not False}
    if others := [f"--{name.replace('_', '-')}" for name in given if name not in ("text", "target", "seed")]:
        raise TaskwiseError(
            f"A model is scored as it is, with no episodes. Drop {listing(others)}, or evaluate its run."
        )
    return {name: given[name] for name in ("text", "target") if name in given}


def adapt(
    run: Any,
    support: Any = None,
    *,
    text: str | Iterable[str] = (),
    target: str | None = None,
    unlabelled: Any = None,
    device: str = "auto",
    set: Overrides = (),
    allow_import: bool = False,
) -> Model | JointModel:
    """Learn new tasks from a few labelled examples.

    >>> import taskwise
    >>> taskwise.adapt(taskwise.fit("sine", steps=2), ([0.0, 1.0], [0.0, 0.8])).predict([0.5]).shape
    (1,)

    Args:
        run: A `Run`, its folder, or a pretrained encoder's name.
        support: The examples, as for `Run.adapt`.
        text: The table's column of texts, or several that are read as one text.
        target: The table's column of labels.
        unlabelled: Texts or images without labels, as for `Run.adapt`.
        device: Where to open a folder or an encoder: `auto`, `cpu`, `cuda` or `mps`.
        set: Settings for a pretrained encoder. For a run, only those for how the data is spelled.
        allow_import: As for `load`.
    """
    opened = as_run(run, device, set, allow_import)
    if isinstance(opened, Run | JointRun):
        return opened.adapt(support, text=text, target=target, unlabelled=unlabelled, set=set)
    return opened.adapt(support, text=text, target=target, unlabelled=unlabelled)


def explain(
    subject: Any, inputs: Any = None, *, set: Overrides = (), device: str = "auto", allow_import: bool = False
) -> Explanation:
    """Explain a run, a model, or a model's predictions, in the user's own names and units.

    >>> import taskwise
    >>> model = taskwise.fit("sine", steps=2).adapt(([0.0, 1.0], [0.0, 0.8]))
    >>> list(taskwise.explain(model, [0.5]).rows)[3:]
    ['typical', 'columns', 'prior', 'support', 'prediction']

    Args:
        subject: A `Run` or a `Model`, or its folder.
        inputs: For a model, the inputs whose predictions to explain. For a run, its data if that has moved.
        set: How the inputs are spelled, where they leave that open.
        device: Where to open a folder: `auto`, `cpu`, `cuda` or `mps`.
        allow_import: As for `load`.
    """
    if isinstance(subject, str | Path):
        subject = load(subject, device=device, allow_import=allow_import)
    if isinstance(subject, Pretrained):
        raise TaskwiseError(f"{subject.name} has learned nothing to explain yet. Adapt it, and explain that.")
    return subject.explain(inputs, set=set)


def as_run(
    run: Any, device: str = "auto", set: Overrides = (), allow_import: bool = False
) -> Run | JointRun | Pretrained:
    """Open `run` if it is a folder or an encoder's name, and refuse a model.

    `set` is applied only to a pretrained encoder. A run's own methods take it as an argument.
    """
    opened = load(run, device=device, allow_import=allow_import) if isinstance(run, str | Path) else run
    if isinstance(opened, Model | JointModel):
        raise TaskwiseError(
            "This is a model, which is adapted already. Give the run that it was adapted from."
        )
    return opened.with_read_options(set) if isinstance(opened, Pretrained) else opened


def as_model(path: str | Path, device: str = "auto", allow_import: bool = False) -> Model | JointModel:
    """Open the model in a folder. A run's folder gives the model that predicts without any support."""
    opened = load(path, device=device, allow_import=allow_import)
    if isinstance(opened, Pretrained):
        raise TaskwiseError(f"{path} knows no classes yet. First: taskwise adapt {path} SUPPORT --out MODEL")
    return opened.as_model() if isinstance(opened, Run | JointRun) else opened
