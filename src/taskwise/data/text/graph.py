"""How an exported graph takes text: as token ids, from a tokenizer that is written beside it."""

import re
import unicodedata
from collections.abc import Iterable
from functools import cache
from itertools import groupby

import torch
from torch import Tensor

from taskwise.data.base import GraphInput
from taskwise.pretrained.sentences.scripts import LATIN, script_of
from taskwise.pretrained.sentences.tokens import PADDING, Tokenizer

# The numbers of letters at which a text's scripts are compared: each up to 100, and then every 5%.
_COUNTS = [*range(1, 100), *(round(100 * 1.05**n) for n in range(100))]


def token_input(name: str, tokenizer: Tokenizer) -> GraphInput:
    """Describe an input of token ids, of any width, whose tokenizer is written beside the graph."""
    example = torch.ones(3, min(5, tokenizer.length), dtype=torch.long)
    example[0, -1] = PADDING
    about = (
        f"token ids, padded on the right with {PADDING}, as `encode_batch` of the tokenizers library gives "
        "them with the `tokenizer` beside this file"
    )
    return GraphInput(
        name,
        example,
        {"about": about},
        free_width=True,
        beside={"tokenizer.json": _screening(tokenizer)},
    )


def are_blank(ids: Tensor, tokenizer: Tokenizer) -> Tensor:
    """Tell which rows of ids stand for an empty text, or for one that the tokenizer has screened out."""
    return (ids != PADDING).sum(1) <= int((tokenizer.ids([""]) != PADDING).sum())


def _screening(tokenizer: Tokenizer) -> str:
    """Define a tokenizer that tidies texts as `as_sentences` does, and empties those that are unreadable."""
    import tokenizers
    from tokenizers import normalizers

    backend = tokenizers.Tokenizer.from_str(tokenizer.with_prompt_built_in())
    steps = [normalizers.NFC(), normalizers.Replace("\r\n", "\n"), normalizers.Strip()]
    steps += [normalizers.Replace(tokenizers.Regex(pattern), "") for pattern in _unreadable(tokenizer)]
    backend.normalizer = normalizers.Sequence([*steps, *filter(None, [backend.normalizer])])
    return backend.to_str()


def _unreadable(tokenizer: Tokenizer) -> list[str]:
    """Write `Tokenizer.unreadable` as regular expressions that match a whole text."""
    scripts, signs = _characters()
    names = list(scripts)
    unread = {names[row] for row in tokenizer.unreadable([scripts[name][0] for name in names])}
    patterns = []
    if unread:
        # A regular expression cannot compare counts, so it tries each n: n foreign letters, and fewer others.
        others = _one_of(letter for name in names if name not in unread for letter in scripts[name])
        parts = rf"(?<f>(?:\P{{L}}|{others})*+\p{{L}}){{0}}(?<r>[^{others[1:]}*+{others}){{0}}"
        counts = "|".join(rf"(?!\g<r>{{{n}}})(?=\g<f>{{{n}}})" for n in _COUNTS)
        patterns.append(rf"{parts}\A(?=\g<f>)(?:{counts})[\s\S]*")
    if unknown := [signs[row] for row in tokenizer.unreadable(signs)]:
        patterns.append(rf"\A(?=[^\p{{L}}\p{{N}}]*+\z)(?=[\s\S]*?{_one_of(unknown)})[\s\S]*")
    return patterns


@cache
def _characters() -> tuple[dict[str, list[str]], list[str]]:
    """Unicode's letters by script, and its punctuation and symbols."""
    scripts: dict[str, list[str]] = {LATIN: []}
    signs = []
    for character in map(chr, range(0x40000)):  # the later planes have none
        if character.isalpha():
            scripts.setdefault(script_of(character), []).append(character)
        elif re.match("[PS]", unicodedata.category(character)):
            signs.append(character)
    return scripts, signs


def _one_of(characters: Iterable[str]) -> str:
    """A character class, with runs of code points as ranges."""
    points = enumerate(sorted(map(ord, characters)))
    runs = ([point for _, point in run] for _, run in groupby(points, lambda pair: pair[1] - pair[0]))
    return "[" + "".join(rf"\x{{{run[0]:x}}}-\x{{{run[-1]:x}}}" for run in runs) + "]"
