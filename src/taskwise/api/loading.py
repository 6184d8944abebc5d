"""Opening a run or a model, and using a pretrained encoder in a run's place."""

from pathlib import Path
from typing import Any

from pydantic import ValidationError
from torch import nn

from taskwise.api.evaluating import Request, evaluate_on
from taskwise.api.options import Overrides, data_config, overrides
from taskwise.api.run import Run
from taskwise.assembly import assemble
from taskwise.config import Config, merge, validated
from taskwise.data.collection import Collection
from taskwise.data.images.survey import survey
from taskwise.data.pool import Preprocessing
from taskwise.data.reading import is_family, read
from taskwise.data.splits import Split
from taskwise.data.targets import Targets
from taskwise.defaults.candidates import PARTS, frozen_settings, image_settings
from taskwise.devices import pick_device
from taskwise.encoders.pretrained import is_pretrained
from taskwise.errors import TaskwiseError
from taskwise.evaluation import Evaluation
from taskwise.fitting.preparing import image_format
from taskwise.inference.adapting import adapt_to
from taskwise.inference.model import Model
from taskwise.trained import Loading, Trained


class Pretrained:
    """A pretrained encoder, frozen, with the prototype learner. It evaluates and adapts as a run does."""

    def __init__(self, name: str, device: str = "auto", set: Overrides = ()) -> None:
        self._name, self._device, self._given = name, pick_device(device), overrides(set)

    def evaluate(
        self, data: Any = None, *, episodes: int | None = None, seed: int = 0, **shape: Any
    ) -> Evaluation:
        if data is None or shape.pop("diagnose", False) | shape.pop("retrain", False):
            raise TaskwiseError(
                f"{self._name} was not fitted here. Give it images as DATA, without --diagnose."
            )
        trained, images = self._on(data)
        return evaluate_on(trained, images, None, Request.of(trained.config, shape, episodes, seed))

    def adapt(self, support: Any) -> Model:
        return adapt_to(*self._on(support))

    def _on(self, data: Any) -> tuple[Trained, Collection]:
        """The image size is chosen from the images, so the network is built only once they are known."""
        is_table = isinstance(data, str | Path) and Path(data).suffix.lower() in (".csv", ".xlsx", ".parquet")
        images = None if is_table or is_family(data) else read(data, data_config(self._given), training=False)
        if images is None or images.kind != "images":
            raise TaskwiseError(f"{self._name} takes images. Pass a folder with one folder for each class.")
        frozen = frozen_settings(self._name, self._given.get("learner.name", "prototype"))
        sized = image_settings(survey(images.inputs), frozen | self._given)
        config = validated(Config, merge(PARTS, frozen, sized, self._given))
        preprocessing = Preprocessing(inputs=image_format(config.data), targets=Targets(classes=[]))
        meta = assemble(config, preprocessing.inputs.shape, None).to(self._device).eval()
        return Trained(config, preprocessing, meta, Split([], [], [])), images


def load(
    path: str | Path, *, device: str = "auto", encoder: nn.Module | None = None, allow_import: bool = False
) -> Any:
    """The `Run` or `Model` in a folder. A pretrained encoder's name gives something that acts as a run.

    Args:
        encoder: A module of the same architecture, if `fit` was given your own.
        allow_import: Let the folder name `package.module:Class` parts, which are then imported.
    """
    folder = Path(path).expanduser()
    if is_pretrained(str(path)) and not folder.exists():
        return Pretrained(str(path), device)
    kind = Run if (folder / "run.json").exists() else Model if (folder / "model.json").exists() else None
    if kind is None:
        raise TaskwiseError(_why_not(folder))
    try:
        return kind.load(folder, Loading(pick_device(device), encoder, allow_import))
    except (KeyError, TypeError, ValidationError, RuntimeError) as error:
        cause = " ".join(str(error).split())[:200]
        remedy = "Pass the architecture that it was fitted with" if encoder else "Restore it from a copy"
        raise TaskwiseError(f"{folder} is damaged, or does not fit its parts ({cause}). {remedy}.") from error


def _why_not(folder: Path) -> str:
    if not folder.exists():
        return f"{folder} does not exist. Give a folder that fit or adapt wrote, or timm:NAME or hf:NAME."
    if (folder / "checkpoints").exists():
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
) -> Evaluation:
    """`Run.evaluate` for a run, its folder or a pretrained encoder's name. `set` is for the last."""
    return as_run(run, device, set, allow_import).evaluate(data, **options)


def adapt(
    run: Any, support: Any, *, device: str = "auto", set: Overrides = (), allow_import: bool = False
) -> Model:
    """`Run.adapt` for a run, its folder or a pretrained encoder's name. `set` is for the last."""
    return as_run(run, device, set, allow_import).adapt(support)


def as_run(
    run: Any, device: str = "auto", set: Overrides = (), allow_import: bool = False
) -> Run | Pretrained:
    opened = load(run, device=device, allow_import=allow_import) if isinstance(run, str | Path) else run
    if isinstance(opened, Model):
        raise TaskwiseError(
            "This is a model, which is adapted already. Give the run that it was adapted from."
        )
    if overrides(set) and not isinstance(opened, Pretrained):
        raise TaskwiseError(
            "A run's settings are fixed by fit. Here --set is for a pretrained encoder's name."
        )
    return Pretrained(run, device, set) if overrides(set) else opened


def as_model(path: str | Path, device: str = "auto", allow_import: bool = False) -> Model:
    opened = load(path, device=device, allow_import=allow_import)
    if isinstance(opened, Pretrained):
        raise TaskwiseError(f"{path} knows no classes yet. First: taskwise adapt {path} SUPPORT --out MODEL")
    return opened.as_model() if isinstance(opened, Run) else opened
