"""Defaults for texts that are sorted into classes."""

from functools import cached_property
from typing import final

from taskwise.compute.console import note
from taskwise.config import Settings
from taskwise.config.options import data_config
from taskwise.defaults.base import Defaults
from taskwise.defaults.classes import for_classes
from taskwise.errors import TaskwiseError
from taskwise.pretrained.sentences.card import Card
from taskwise.pretrained.sentences.files import USUAL_MODEL
from taskwise.pretrained.sentences.scripts import model_for

_NECK: Settings = {"training.steps": 300, "training.rate": 1e-4, "training.head_rate": 100.0}
_FINE_TUNING: Settings = {"training.steps": 200, "training.rate": 2e-5, "training.head_rate": 500.0}


@final
class TextDefaults(Defaults):
    """A frozen sentence model, a trained linear layer after it (the neck), and the Gaussian learner."""

    @cached_property
    def _named_model(self) -> str | None:
        return self.given.get("encoder.name") or self.given.get("data.text_encoder")

    @cached_property
    def _model(self) -> str:
        """The sentence model that the user named, or else one that can read the texts' script."""
        return self._named_model or model_for(self.data.inputs)

    def inputs(self) -> Settings:
        given, name = self.given, self._model
        source = f"hf:{given['encoder.weights']}" if given.get("encoder.weights") else name
        settings = {
            "data.text": given.get("data.text") or ["text"],
            "data.target": given.get("data.target") or "label",
            "data.text_encoder": source,
        }
        card = Card.of(data_config(given | settings))
        return settings | {
            "encoder.name": name,
            "encoder.card": card.model_dump_json(),
            "adapting.names": True,
        }

    def methods(self) -> dict[str, Settings]:
        given = {"learner.name": "gaussian"} | self.given
        settings = for_classes(given, self._model, {})
        return {"only": settings | (_NECK if settings["encoder.tune"] == "none" else _FINE_TUNING)}

    def domains(self) -> Settings:
        raise TaskwiseError("Domain training does not take text. Use taskwise fit with --text.")

    def advise(self, has_recipe: bool) -> None:
        if has_recipe:
            raise TaskwiseError("The papers' recipes are not for text. Drop --recipe.")
        if self.given.get("learner.name") == "maml":
            raise TaskwiseError("MAML does not fit a sentence model. Use --learner gaussian, or bilevel.")
        if not self._named_model and self._model != USUAL_MODEL:
            note(f"The texts are not all in Latin letters, so {self._model} reads them.")
