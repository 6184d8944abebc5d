"""From texts to token ids."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, Field

from taskwise.errors import listing, warn
from taskwise.pretrained.hubs import fetching, quiet_transformers
from taskwise.pretrained.sentences.card import Card
from taskwise.pretrained.sentences.files import MULTILINGUAL_MODEL, Folder
from taskwise.pretrained.sentences.scripts import COMMON_SHARE, LATIN, covered_scripts, script_of

PADDING = 2**31 - 1
"""The id that fills a row after its text. No vocabulary has it, so it needs no mask beside it."""

_CHARACTERS_A_TOKEN = 50  # far more than tokens average, and it spares tokenising a megabyte to keep a page
_TEXTS_AT_ONCE = 2000
_PROBES = ("apple", "The card, please.", "42 night", "é")  # texts that start in different ways


class Tokenizer(BaseModel, frozen=True):
    """A model's tokenizer, which also tells which texts the model cannot read.

    A text is *foreign* if most of its letters are in a script that the vocabulary has no words for, or if it
    has only emoji that the vocabulary lacks. The model sees little more than the spelling of such a text.

    Attributes:
        definition: The whole tokenizer, with its letter case, length and padding, as the JSON that the
            tokenizers library reads.
        length: The most tokens that a text keeps.
        unknown: The id of whatever is not in the vocabulary, if there is one.
        prompt: What goes before each text.
        tolerated: The scripts of foreign texts that were common among the examples. Errors were measured on
            such texts, so later ones are answered too. It is None if no examples were looked at.
    """

    definition: str = Field(repr=False)
    length: int
    unknown: int | None = None
    prompt: str = ""
    tolerated: list[str] | None = None

    @classmethod
    def of(cls, card: Card) -> Self:
        """Fetch the tokenizer of the model that `card` describes."""
        with quiet_transformers() as library, fetching(card.name):
            from tokenizers import normalizers

            loaded = Folder(card.name, card.subfolder).load(library.AutoTokenizer)
            backend = loaded.backend_tokenizer
        if card.lower_case:
            _normalise_first(backend, normalizers.Lowercase())
        backend.enable_truncation(card.length, direction=loaded.truncation_side)
        backend.enable_padding(pad_id=PADDING)
        return cls(
            definition=backend.to_str(), length=card.length, unknown=loaded.unk_token_id, prompt=card.prompt
        )

    def fitted_to(self, texts: Sequence[str]) -> Self:
        """The same tokenizer, tolerating the foreign scripts that are common among these examples."""
        counts, fewest = Counter(self._foreign(texts).values()), COMMON_SHARE * sum(map(bool, texts))
        return self.model_copy(update={"tolerated": sorted(s for s, n in counts.items() if n >= fewest)})

    def unreadable(self, texts: Sequence[str]) -> dict[int, str]:
        """By position, why each foreign text that is not tolerated can get no answer."""
        if self.tolerated is None:
            return {}
        return {
            row: f"it is written in {script}, which the encoder has no words for"
            for row, script in self._foreign(texts).items()
            if script not in self.tolerated
        }

    def ids(self, texts: Sequence[str]) -> np.ndarray:
        """Give int32 rows as wide as the longest text, and warn of texts that the model cannot read whole."""
        rows, cut = [], 0
        for start in range(0, len(texts), _TEXTS_AT_ONCE):
            batch = texts[start : start + _TEXTS_AT_ONCE]
            # A space at the end of the prompt would be a token, and an empty text as long as one of a word.
            whole = [self.prompt + text if text else self.prompt.rstrip() for text in batch]
            kept = list(map(self._shortened, whole))
            encodings = self._backend.encode_batch(kept)
            rows += [np.array(encoding.ids, np.int32) for encoding in encodings]
            cut += sum(bool(e.overflowing) or k != w for e, k, w in zip(encodings, kept, whole, strict=True))
        ids = np.full((len(rows), max([1, *map(len, rows)])), PADDING, np.int32)
        for padded, row in zip(ids, rows, strict=True):
            padded[: len(row)] = row
        if cut:
            warn(
                f"{cut:,} of {len(texts):,} texts were cut short, as the encoder reads only the first "
                f"{self.length} tokens of each."
            )
        if foreign := self._foreign(texts):
            warn(
                f"{len(foreign):,} of {len(texts):,} texts are mostly signs that this encoder has no words "
                f"for ({listing(dict.fromkeys(foreign.values()))}). Most scripts and emoji are known to a "
                f"multilingual model, such as {MULTILINGUAL_MODEL}."
            )
        return ids

    def with_prompt_built_in(self) -> str:
        """A definition that adds the prompt by itself, for use beside an exported graph.

        The prompt's ids go into the template that adds the special tokens, so they come exactly once. Where
        the end of the prompt merges with the text, as a space does in byte-level BPE, a normaliser prepends
        that end instead. It is the second choice because it acts again after each special token in a text.
        """
        if not self.prompt:
            return self.definition
        from tokenizers import Tokenizer as Backend
        from tokenizers import normalizers

        words, expected = self.prompt.rstrip(), [self._backend.encode(self.prompt + t).ids for t in _PROBES]
        for templated, prepended in ((words, ""), (words, self.prompt[len(words) :]), ("", self.prompt)):
            backend = Backend.from_str(self.definition)
            if templated:
                backend.post_processor = _template(backend.encode(templated))
            if prepended:
                _normalise_first(backend, normalizers.Prepend(prepended))
            if [backend.encode(text).ids for text in _PROBES] == expected:
                break
        return backend.to_str()

    def _shortened(self, text: str) -> str:
        """Drop the characters that lie far beyond the limit on tokens, at the end where it cuts."""
        limit = self.length * _CHARACTERS_A_TOKEN
        if len(text) <= limit:
            return text
        return text[-limit:] if self._backend.truncation["direction"] == "left" else text[:limit]

    def _foreign(self, texts: Sequence[str]) -> dict[int, str]:
        """By position, the script of each foreign text, or "emoji"."""
        foreign = {}
        for row, text in enumerate(map(self._shortened, texts)):
            script = script_of(text)
            if script != LATIN and script not in self._scripts:
                foreign[row] = script
            elif self._is_unknown_emoji(text):
                foreign[row] = "emoji"
        return foreign

    def _is_unknown_emoji(self, text: str) -> bool:
        if text.isascii() or any(map(str.isalnum, text)):
            return False
        return self.unknown in self._backend.encode(text, add_special_tokens=False).ids

    @cached_property
    def _scripts(self) -> set[str]:
        every_id = [[number] for number in range(self._backend.get_vocab_size())]
        return covered_scripts(self._backend.decode_batch(every_id))

    @cached_property
    def _backend(self) -> Any:
        with quiet_transformers():  # which says what to install, if need be
            import tokenizers

        backend = tokenizers.Tokenizer.from_str(self.definition)
        backend.no_padding()
        return backend


def _normalise_first(backend: Any, step: Any) -> None:
    from tokenizers import normalizers

    own = backend.normalizer
    backend.normalizer = step if own is None else normalizers.Sequence([step, own])


def _template(prompt: Any) -> Any:
    """A post-processor that puts a text between an encoded prompt and the special tokens that close it."""
    from tokenizers import processors

    end = max((n + 1 for n, sequence in enumerate(prompt.sequence_ids) if sequence is not None), default=0)
    parts = {"opening": slice(end), "closing": slice(end, None)}
    pieces = [{"id": name, "ids": prompt.ids[at], "tokens": prompt.tokens[at]} for name, at in parts.items()]
    return processors.TemplateProcessing(single="opening $A closing", special_tokens=pieces)
