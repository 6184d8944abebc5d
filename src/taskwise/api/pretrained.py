"""A pretrained encoder in a run's place."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from torch.utils.data import Dataset

from taskwise.compute.devices import pick_device
from taskwise.config import Settings
from taskwise.config.options import Overrides, data_config, from_flags, overrides
from taskwise.data.arrays.datasets import as_tuple
from taskwise.data.benchmarks import locate
from taskwise.data.collection import Collection
from taskwise.data.formats import FORMATS, format_of
from taskwise.data.preprocessing import Preprocessing
from taskwise.data.reading import is_family
from taskwise.data.tables.frames import is_frame, plain_frame
from taskwise.defaults.candidates import configured, defaults_for
from taskwise.defaults.classes import bare_settings
from taskwise.diagnosis.scoring import evaluate_on
from taskwise.errors import TaskwiseError
from taskwise.evaluation import Evaluation
from taskwise.evaluation.scoring import Request
from taskwise.inference.model import Model
from taskwise.inference.support import Support
from taskwise.likelihoods import NewClasses
from taskwise.models.assembly import assemble
from taskwise.models.trained import Trained
from taskwise.scenarios import Classes


class Pretrained:
    """A pretrained encoder of images or of text, frozen. It evaluates and adapts as a run does.

    Args:
        name: The encoder's name, such as `timm:resnet18.a1_in1k`.
        device: `auto`, `cpu`, `cuda` or `mps`.
        set: Any settings, as for `fit`.
    """

    def __init__(self, name: str, device: str = "auto", set: Overrides = ()) -> None:
        self.name, self._device, self._given = name, pick_device(device), overrides(set)
        self._built: Trained | None = None

    def with_read_options(self, set: Overrides) -> "Pretrained":
        """The same encoder, with these further settings."""
        return Pretrained(self.name, str(self._device), self._given | overrides(set))

    def evaluate(
        self,
        data: Any = None,
        *,
        text: str | Iterable[str] = (),
        target: str | None = None,
        episodes: int | None = None,
        seed: int = 0,
        **shape: Any,
    ) -> Evaluation:
        """As `Run.evaluate`, which needs `data` here."""
        if data is None or shape.pop("diagnose", False) | shape.pop("retrain", False):
            raise TaskwiseError(
                f"{self.name} was not fitted here. Give it images or texts as DATA, without --diagnose."
            )
        trained, examples = self._built_for(data, from_flags(text=text, target=target))
        return evaluate_on([trained], examples, None, Request.of(trained.config, shape, episodes, seed))

    def adapt(
        self,
        support: Any,
        *,
        text: str | Iterable[str] = (),
        target: str | None = None,
        unlabelled: Any = None,
    ) -> Model:
        """As `Run.adapt`. The head is the one that predicts left-out examples best."""
        trained, examples = self._built_for(support, from_flags(text=text, target=target))
        return Model.of(trained, Support.of(trained, examples).with_unlabelled(trained, unlabelled))

    def trained_for(self, data: Collection, given: Settings) -> Trained:
        """The frozen encoder for these examples, which choose such things as the image size.

        Args:
            data: The examples.
            given: Settings beside those that this encoder was opened with.
        """
        given = given | self._given
        bare = bare_settings(self.name, given)
        config = configured(bare, defaults_for(data, bare | given).inputs(), given)
        preprocessing = Preprocessing(inputs=format_of(data).fit(data, config.data), targets=NewClasses())
        if self._built is not None and self._built.config == config:
            method = self._built.method
        else:
            method = assemble(config, preprocessing.inputs.shape, None).to(self._device).eval()
        self._built = Trained(config, preprocessing, Classes(), method)
        return self._built

    def trained_for_queries(self, given: Any, text: str | Iterable[str]) -> Trained:
        """As `trained_for`, for inputs without labels. `text` names a table's columns of text."""
        columns = from_flags(text=text)
        reading = data_config(columns | self._given)
        attempts = ((name, kind.read_unlabelled(given, reading)) for name, kind in FORMATS.items())
        name, inputs = next((name, inputs) for name, inputs in attempts if inputs is not None)
        return self.trained_for(Collection(name, inputs, np.zeros(len(inputs), int)), columns)

    def _built_for(self, given: Any, columns: Settings) -> tuple[Trained, Collection]:
        source = locate(given) if isinstance(given, str | Path) and not is_family(given) else given
        source = as_tuple(source) if isinstance(source, Dataset) else source
        if isinstance(source, tuple) and source and is_frame(source[0]):  # as an estimator gives its X and y
            columns = {"data.text": list(map(str, plain_frame(source[0]).columns))} | columns
        reading = data_config(columns | self._given)
        for kind in FORMATS.values():
            if kind.ready_encoder and (data := kind.read(source, reading, training=False)) is not None:
                return self.trained_for(data, columns), data
        raise TaskwiseError(
            f"{self.name} takes images or text. Pass a folder with one folder for each class, or for a "
            "sentence model a table, and name its columns with --text and --target."
        )
