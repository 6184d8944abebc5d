"""A column of sentences."""

import hashlib
import shlex
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Literal, Self, final
from weakref import WeakValueDictionary

import numpy as np
import pandas as pd
import torch
from pydantic import PrivateAttr
from torch import Tensor

from taskwise.compute.console import note, progress
from taskwise.compute.randomness import seeded
from taskwise.config import DataConfig
from taskwise.data.base import GraphInput
from taskwise.data.tables.cells import Dialect, header_key, sample
from taskwise.data.tables.columns.base import Column
from taskwise.data.text.cells import as_sentences
from taskwise.data.text.graph import token_input
from taskwise.errors import listing, quietly, warn
from taskwise.pretrained.sentences.card import Card
from taskwise.pretrained.sentences.files import USUAL_MODEL
from taskwise.pretrained.sentences.network import SentenceNetwork
from taskwise.pretrained.sentences.scripts import model_for
from taskwise.pretrained.sentences.tokens import PADDING, Tokenizer

_MEASURED = 1000  # the most distinct texts that the principal components are estimated from
_TEXTS_AT_ONCE = 1000
_MOST_PHRASES = 12  # a column with no more distinct texts than this is a fixed list of answers
_NETWORKS: WeakValueDictionary[str, SentenceNetwork] = WeakValueDictionary()
"""The networks in use, by digest. All columns and folds share one, and so embed each text once."""


@final
class Text(Column, frozen=True):
    """The leading principal components of a frozen sentence model's vectors.

    An empty cell gets the average features, which are zeros. So does a text that the model cannot read.

    Attributes:
        card: What the sentence model's files declare.
        tokenizer: Its tokenizer.
        digest: A hash of the card and the weights, which prefixes the keys of the stored weights.
        mean: The mean vector of the training texts.
        components: The principal directions, scaled together so that the first feature has variance 1.
        blank: How many tokens an empty text has.
    """

    type: Literal["text"] = "text"
    card: Card
    tokenizer: Tokenizer
    digest: str
    mean: list[float]
    components: list[list[float]]
    blank: int
    _network: SentenceNetwork = PrivateAttr()

    @classmethod
    def claims(cls, cells: pd.Series, dialect: Dialect, config: DataConfig) -> bool:
        return header_key(cells.name) in map(header_key, config.text)

    @classmethod
    def fit(cls, cells: pd.Series, dialect: Dialect, config: DataConfig) -> Self | None:
        texts = [text for text in dict.fromkeys(as_sentences(cells)) if text]
        if len(texts) < 2:
            return None
        card = Card.of(config, default=model_for(texts))
        tokenizer, fetched = Tokenizer.of(card).fitted_to(texts), _frozen(card, load=True)
        unreadable = tokenizer.unreadable(texts)
        texts = [text for row, text in enumerate(texts) if row not in unreadable]
        digest = _digest(card, fetched)
        is_new = digest not in _NETWORKS  # and not the model of an earlier fold
        if is_new and not config.text_encoder and card.name != USUAL_MODEL:
            note(f"Column {cells.name!r} is not all in Latin letters, so {card.name} reads it.")
        network = _shared(digest, lambda: fetched)
        with quietly():  # `features` warns of all the texts
            ids = tokenizer.ids(texts[:: len(texts) // _MEASURED + 1])
        vectors = _unit_vectors(network, torch.from_numpy(ids)).double()
        _, sizes, directions = torch.linalg.svd(vectors - vectors.mean(0), full_matrices=False)
        width = min(config.text_width, int((sizes > 1e-4).sum()))
        if not width:
            tokenizer.ids(texts)  # which warns if the texts are all alike because the model cannot read them
            return None
        column = cls(
            name=str(cells.name),
            card=card,
            tokenizer=tokenizer,
            digest=digest,
            mean=vectors.mean(0).round(decimals=6).tolist(),
            components=(directions[:width] * len(vectors) ** 0.5 / sizes[0]).round(decimals=6).tolist(),
            blank=int((tokenizer.ids([""]) != PADDING).sum()),
        )
        column._network = network  # type: ignore[misc]  # pydantic freezes only the fields
        return column

    @property
    def width(self) -> int:
        return len(self.components)

    def features(self, cells: pd.Series, dialect: Dialect) -> np.ndarray:
        texts = as_sentences(cells)
        ids, parts = torch.from_numpy(self.tokenizer.ids(texts)), []
        with progress(f"Reading {self.name}", len(ids)) as advance:
            for batch in ids.split(_TEXTS_AT_ONCE):
                parts.append(self.in_graph(batch))
                advance(len(batch))
        features = torch.cat(parts).numpy()
        if rows := list(self.tokenizer.unreadable(texts)):
            features[rows] = 0
            warn(
                f"Column {self.name!r} counts as empty where its encoder cannot read it, in rows "
                f"{listing(cells.index[rows])}."
            )
        return features

    def in_graph(self, cells: Tensor) -> Tensor:
        centred = _unit_vectors(self._network, cells) - torch.tensor(self.mean)
        return (
            centred @ torch.tensor(self.components).T * ((cells != PADDING).sum(1, keepdim=True) > self.blank)
        )

    def describe(self) -> str:
        return f"text ({self.width} features from {self.card.name})"

    def axis(self, features: np.ndarray) -> None:
        return None

    def graph_input(self, name: str) -> GraphInput:
        tokens = token_input(name, self.tokenizer)
        return replace(tokens, metadata={"column": self.name} | tokens.metadata)

    def tensors(self) -> dict[str, Tensor]:
        return {f"{self.digest}.{name}": tensor for name, tensor in self._network.state_dict().items()}

    def restore(self, tensors: Mapping[str, Tensor]) -> None:
        def stored() -> SentenceNetwork:
            network = _frozen(self.card, load=False)
            network.load_state_dict({name: tensors[f"{self.digest}.{name}"] for name in network.state_dict()})
            return network

        self._network = _shared(self.digest, stored)  # type: ignore[misc]


def _frozen(card: Card, load: bool) -> SentenceNetwork:
    with seeded(0, "weights"):  # building draws weights, which must not move the caller's random state
        return SentenceNetwork(card, load).requires_grad_(False).eval()


def _shared(digest: str, build: Callable[[], SentenceNetwork]) -> SentenceNetwork:
    network = _NETWORKS.get(digest)
    if network is None:
        network = _NETWORKS[digest] = build()
    return network


def _digest(card: Card, network: SentenceNetwork) -> str:
    digest = hashlib.sha256(card.model_dump_json().encode())
    for tensor in network.state_dict().values():
        digest.update(tensor.contiguous().numpy().data)
    return digest.hexdigest()[:16]


def _unit_vectors(network: SentenceNetwork, ids: Tensor) -> Tensor:
    return torch.nn.functional.normalize(network(ids), dim=1)


def warn_of_sentences(cells: pd.Series) -> None:
    """Point to `--text` if these cells, which are about to be read as categories, look like sentences."""
    texts = sample(cells)
    # Thai, Lao, Japanese and Chinese put no spaces between words, so their signs are counted.
    words, signs = texts.str.count(r"\S+"), texts.str.count("[\u0e00-\u0eff\u3040-\u9fff]")
    if texts.nunique() > _MOST_PHRASES and (words.median() >= 4 or signs.median() >= 6):
        warn(
            f"Column {cells.name!r} holds sentences, whose words are not read. "
            f"To learn from them, add --text {shlex.quote(str(cells.name))}."
        )
