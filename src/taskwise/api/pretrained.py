"""A pretrained encoder in a run's place."""

from pathlib import Path
from typing import Any

from taskwise.assembly import assemble
from taskwise.config.options import Overrides, data_config, overrides
from taskwise.data.benchmarks import locate
from taskwise.data.collection import Collection
from taskwise.data.images.format import ImageFormat
from taskwise.data.preprocessing import Preprocessing
from taskwise.data.reading import is_family
from taskwise.data.targets import Targets
from taskwise.defaults.candidates import configured, defaults_for
from taskwise.defaults.classes import frozen_settings
from taskwise.devices import pick_device
from taskwise.diagnosis.scoring import evaluate_on
from taskwise.errors import TaskwiseError
from taskwise.evaluation import Evaluation
from taskwise.evaluation.exams import Request
from taskwise.inference.model import Model
from taskwise.inference.support import Support
from taskwise.trained import Trained


class Pretrained:
    """A pretrained encoder, frozen, with the prototype learner. It evaluates and adapts as a run does.

    Args:
        name: The encoder's name, such as `timm:resnet18.a1_in1k`.
        device: `auto`, `cpu`, `cuda` or `mps`.
        set: Any settings, as for `fit`.
    """

    def __init__(self, name: str, device: str = "auto", set: Overrides = ()) -> None:
        self.name, self._device, self._given = name, pick_device(device), overrides(set)

    def told(self, set: Overrides) -> "Pretrained":
        """The same encoder, with these further settings."""
        return Pretrained(self.name, str(self._device), self._given | overrides(set))

    def evaluate(
        self, data: Any = None, *, episodes: int | None = None, seed: int = 0, **shape: Any
    ) -> Evaluation:
        """As `Run.evaluate`, which needs `data` here."""
        if data is None or shape.pop("diagnose", False) | shape.pop("retrain", False):
            raise TaskwiseError(
                f"{self.name} was not fitted here. Give it images as DATA, without --diagnose."
            )
        examples = self._read(data)
        trained = self._built_for(examples)
        return evaluate_on(trained, examples, None, Request.of(trained.config, shape, episodes, seed))

    def adapt(self, support: Any) -> Model:
        """As `Run.adapt`."""
        examples = self._read(support)
        trained = self._built_for(examples)
        return Model.of(trained, Support.of(trained, examples))

    def _read(self, given: Any) -> Collection:
        source = locate(given) if isinstance(given, str | Path) and not is_family(given) else given
        images = ImageFormat.read(source, data_config(self._given), training=False)
        if images is None:
            raise TaskwiseError(f"{self.name} takes images. Pass a folder with one folder for each class.")
        return images

    def _built_for(self, data: Collection) -> Trained:
        """The image size is chosen from the images, so the network is built only once they are known."""
        frozen = frozen_settings(self.name, self._given.get("learner.name", "prototype"))
        config = configured(frozen, defaults_for(data, frozen | self._given).inputs(), self._given)
        preprocessing = Preprocessing(inputs=data.format.fit(data, config.data), targets=Targets(classes=[]))
        meta = assemble(config, preprocessing.inputs.shape, None).to(self._device).eval()
        return Trained(config, preprocessing, meta)
