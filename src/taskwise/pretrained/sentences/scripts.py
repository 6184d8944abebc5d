"""Which script, such as Latin or Cyrillic, a text is written in, and which scripts a vocabulary covers."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache

from taskwise.pretrained.sentences.files import MULTILINGUAL_MODEL, USUAL_MODEL

LATIN = "Latin"
COMMON_SHARE = 0.05
"""A script is common among some texts if at least this share of them are written in it."""

_IDEOGRAPHIC = ("CJK", "IDEOGRAPHIC", "HIRAGANA", "KATAKANA", "KATAKANA-HIRAGANA")
# English vocabularies have up to 64 word pieces in another script, and up to 700 single signs of Chinese
# and Japanese. For the scripts of their languages, multilingual ones have at least 200 pieces.
_ENOUGH_PIECES = 100
_ENOUGH_SIGNS = 2000


def script_of(text: str) -> str:
    """The script that most of the text's letters are in. A text without letters counts as Latin."""
    if text.isascii():
        return LATIN
    letters = Counter(map(_letter_script, filter(str.isalpha, unicodedata.normalize("NFKC", text))))
    latin = letters.pop(LATIN, 0)
    return letters.most_common(1)[0][0] if letters.total() > latin else LATIN


def covered_scripts(vocabulary: Sequence[str]) -> set[str]:
    """The scripts that a vocabulary of decoded tokens has words for. Every vocabulary covers Latin.

    A model that has only a script's single letters can spell a word, but has not learned what it means.
    """
    tokens = [(script_of(token), token) for token in vocabulary if not token.isascii()]
    signs = Counter(script for script, _ in tokens)
    pieces = Counter(script for script, token in tokens if sum(map(str.isalpha, token)) > 1)
    enough = min(_ENOUGH_PIECES, COMMON_SHARE * len(vocabulary))
    return {LATIN} | {name for name in signs if pieces[name] >= enough or signs[name] >= _ENOUGH_SIGNS}


def model_for(texts: Iterable[str]) -> str:
    """The sentence model to take where none is named: the English one, unless other scripts are common."""
    scripts = [script_of(text) for text in texts if text]
    others = len(scripts) - scripts.count(LATIN)
    return MULTILINGUAL_MODEL if others and others >= COMMON_SHARE * len(scripts) else USUAL_MODEL


@cache
def _letter_script(letter: str) -> str:
    """Unicode names a letter after its script, as in "CYRILLIC SMALL LETTER A"."""
    script = unicodedata.name(letter, "CJK").split()[0]
    if script in _IDEOGRAPHIC:
        return "Chinese or Japanese"
    return LATIN if script == "MODIFIER" else script.title()
