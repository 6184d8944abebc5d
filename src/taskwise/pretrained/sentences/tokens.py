"""From texts to token ids."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, Field

from taskwise.errors import warn
from taskwise.pretrained.hubs import fetching, quiet_transformers
from taskwise.pretrained.sentences.card import MULTILINGUAL_MODEL, Card, location

PADDING = 2**31 - 1
"""The id that fills a row after its text. No vocabulary has it, so it needs no mask beside it."""

_CHARACTERS_A_TOKEN = 50  # far more than tokens average, and it spares tokenising a megabyte to keep a page
_TEXTS_AT_ONCE = 2000


class Tokenizer(BaseModel, frozen=True):
    """A model's tokenizer with its prompt, letter case, length and padding built in.

    Attributes:
        definition: The whole tokenizer, as the JSON that the tokenizers library reads.
        length: The most tokens that a text keeps.
        unknown: The id of whatever is not in the vocabulary, if there is one.
    """

    definition: str = Field(repr=False)
    length: int
    unknown: int | None = None

    @classmethod
    def of(cls, card: Card) -> Self:
        """Fetch the tokenizer of the model that `card` describes."""
        with quiet_transformers() as library, fetching(card.name):
            from tokenizers import normalizers

            loaded = library.AutoTokenizer.from_pretrained(location(card.name), trust_remote_code=False)
            backend = loaded.backend_tokenizer
        steps = [normalizers.Prepend(card.prompt)] if card.prompt else []
        steps += [normalizers.Lowercase()] if card.lower_case else []
        if steps:
            backend.normalizer = normalizers.Sequence([*steps, *filter(None, [backend.normalizer])])
        backend.enable_truncation(card.length)
        backend.enable_padding(pad_id=PADDING)
        return cls(definition=backend.to_str(), length=card.length, unknown=loaded.unk_token_id)

    def ids(self, texts: Sequence[str]) -> np.ndarray:
        """Give int32 rows as wide as the longest text, and warn of texts that the model cannot read whole."""
        limit, rows, cut = self.length * _CHARACTERS_A_TOKEN, [], 0
        for start in range(0, len(texts), _TEXTS_AT_ONCE):
            batch = texts[start : start + _TEXTS_AT_ONCE]
            encodings = self._backend.encode_batch([text[:limit] for text in batch])
            rows += [np.array(encoding.ids, np.int32) for encoding in encodings]
            cut += sum(bool(e.overflowing) or len(t) > limit for e, t in zip(encodings, batch, strict=True))
        ids = np.full((len(rows), max([1, *map(len, rows)])), PADDING, np.int32)
        for padded, row in zip(ids, rows, strict=True):
            padded[: len(row)] = row
        if cut:
            warn(
                f"{cut:,} of {len(texts):,} texts were cut short, as the encoder reads only the first "
                f"{self.length} tokens of each."
            )
        self._warn_of_unknown_words(ids)
        return ids

    def _warn_of_unknown_words(self, ids: np.ndarray) -> None:
        words = (ids != PADDING).sum(1) - self._backend.num_special_tokens_to_add(False)
        if count := int((2 * (ids == self.unknown).sum(1) > np.maximum(words, 0)).sum()):
            warn(
                f"{count:,} of {len(ids):,} texts are mostly signs that this encoder does not know, so it "
                f"cannot tell them apart. For other scripts and emoji, use {MULTILINGUAL_MODEL}."
            )

    @cached_property
    def _backend(self) -> Any:
        with quiet_transformers():  # which says what to install, if need be
            import tokenizers

        backend = tokenizers.Tokenizer.from_str(self.definition)
        backend.no_padding()
        return backend
