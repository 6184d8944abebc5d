"""Text as a kind of input."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import torch

from taskwise.config import DataConfig
from taskwise.data.base import Encoded, Format, GraphInput, Queries
from taskwise.data.collection import Collection
from taskwise.data.comparable import Comparable
from taskwise.data.later import LaterConfig
from taskwise.data.tables.files import is_parquet_folder
from taskwise.data.tables.frames import is_frame
from taskwise.data.text.graph import are_blank, token_input
from taskwise.data.text.reading import holds_texts, is_table, labelled_texts, unlabelled_texts
from taskwise.errors import TaskwiseError, quietly
from taskwise.pretrained.sentences.card import Card
from taskwise.pretrained.sentences.files import USUAL_MODEL
from taskwise.pretrained.sentences.tokens import PADDING, Tokenizer

_BAG_WIDTH = 2048  # the baseline hashes token ids into this many features
_WORD = re.compile(r"[^\W\d_]{3}|[^\x00-\u024f\W]{2}")  # three letters, or two of a non-Latin script


class TextFormat(Format, frozen=True):
    """Texts as rows of token ids. A text is unreadable if it is empty, or in a script that the model lacks.

    Attributes:
        tokenizer: The sentence model's tokenizer, whole, so that a stored model needs no hub.
    """

    noun: ClassVar[str] = "texts"
    wanted: ClassVar[str] = "texts"
    ready_encoder: ClassVar[str | None] = USUAL_MODEL
    adapt_flags: ClassVar[str] = " --text COL --target COL"
    ignores: ClassVar[tuple[str, ...]] = ("order", "forecast", "image_size", "channels", "max_per_class")
    inputs_can_coincide: ClassVar[bool] = False

    kind: str = "text"
    tokenizer: Tokenizer

    @classmethod
    def read(cls, given: Any, config: DataConfig, training: bool) -> Collection | None:
        """Read texts and their labels. A table with `--text` and `--task` is left to the table format."""
        named = bool(config.text) and not config.task
        if isinstance(config, LaterConfig):
            named = isinstance(config.inputs, cls)
        if isinstance(given, tuple):
            is_text = holds_texts(given[0]) or named
        else:
            is_file = isinstance(given, Path) and (given.is_file() or is_parquet_folder(given))
            is_text = named and (is_frame(given) or is_file)
        return labelled_texts(given, config) if is_text else None

    @classmethod
    def read_unlabelled(cls, given: Any, config: DataConfig) -> pd.Series | None:
        if not config.text and is_table(given):
            raise TaskwiseError("An encoder takes images or text. Name this table's text column with --text.")
        is_text = config.text or (not isinstance(given, str) and holds_texts(given))
        return unlabelled_texts(given, config).inputs if is_text else None

    @classmethod
    def fit(cls, data: Collection, config: DataConfig) -> Self:
        return cls(tokenizer=Tokenizer.of(Card.of(config)).fitted_to(data.inputs.tolist()))

    @classmethod
    def fingerprint(cls, inputs: pd.Series) -> memoryview:
        return pd.util.hash_array(inputs.to_numpy(object)).data

    @classmethod
    def name(cls, inputs: pd.Series, row: int) -> str:
        return f"row {inputs.index[row]}"

    @property
    def shape(self) -> tuple[int, ...]:
        """The limit on tokens. Encoded rows are only as wide as their longest text."""
        return (self.tokenizer.length,)

    def queries(self, given: Any, config: DataConfig) -> Queries:
        return unlabelled_texts(given, config)

    def encode(self, inputs: pd.Series) -> Encoded:
        texts = inputs.tolist()
        empty = {row: "it is empty" for row, text in enumerate(texts) if not text}
        unreadable = dict(sorted((empty | self.tokenizer.unreadable(texts)).items()))
        return Encoded(self.tokenizer.ids(texts), unreadable)

    def class_names(self, labels: Sequence[Any]) -> Encoded | None:
        """Encode `card_arrival` and `CardArrival` as their words. A code such as `c07` is unreadable."""
        names = [re.sub(r"(?<=[a-z])(?=[A-Z])|[_\-./]+", " ", str(label)).strip() for label in labels]
        if len({re.sub(r"\d", "", name) for name in names}) == 1:  # as with "class 1" and "class 2"
            return None
        texts = [
            name if isinstance(label, str) and _WORD.search(name) else ""
            for label, name in zip(labels, names, strict=True)
        ]
        with quietly():
            return self.encode(pd.Series(texts, dtype=object)) if any(texts) else None

    def plain_features(self, rows: np.ndarray, used: np.ndarray) -> tuple[str, np.ndarray]:
        """A hashed bag of tokens, weighted by inverse document frequency and scaled to length 1."""
        rows = rows[used]
        texts, places = np.nonzero(rows != PADDING)
        bags = np.zeros((len(rows), _BAG_WIDTH), np.float32)
        bags[texts, rows[texts, places] % _BAG_WIDTH] = 1
        bags *= np.log((len(rows) + 1) / (bags.sum(0) + 0.5))
        return "words", torch.nn.functional.normalize(torch.from_numpy(bags)).numpy()

    @classmethod
    def comparable(cls, data: Collection, config: DataConfig) -> Comparable:
        return Comparable.of_texts(data.inputs)

    def describe(self, data: Collection, encoded: Encoded, config: DataConfig) -> list[str]:
        lengths = (encoded.rows != PADDING).sum(1)
        return [
            f"Texts have {np.median(lengths):.0f} tokens at the median and {lengths.max()} at most. "
            f"The encoder reads {self.tokenizer.length}."
        ]

    def axes(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        return {}

    def graph_inputs(self) -> list[GraphInput]:
        return [token_input("tokens", self.tokenizer)]

    def unreadable_in_graph(self, inputs: list[torch.Tensor]) -> dict[str, torch.Tensor]:
        why = "unreadable: it is empty, or written in a script which the encoder has no words for"
        return {why: are_blank(inputs[0], self.tokenizer)}
