"""Regular expressions, in the syntax of RE2, for the spellings that count as one category.

ONNX cannot compute a `level_key`: it has no Unicode normalisation, and its one way to change letter
case, StringNormalizer, depends on the locales that are installed where the model runs.
"""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache

import polars as pl

from widemargin.preprocessing.categorical import Matching, level_key

_SPACES = r"[\s\v\x85\pZ]*"  # any run of Unicode's white space

_SURROGATES = range(0xD800, 0xE000)
_N_CODE_POINTS = 0x30000  # no later character has another case or form


def any_of(words: Iterable[str]) -> str:
    """Return a pattern for some exact words, with any white space around them."""
    return f"{_SPACES}(?:{'|'.join(map(_escape, words))}){_SPACES}"


def level_patterns(levels: Sequence[str], matching: Matching) -> list[str]:
    """Return for each level a pattern for the strings that have its key.

    A character that stands for several, such as ﬁ, is known only where the level is spelt with it.
    """
    alphabet = _alphabet(matching)
    keys = level_key(pl.Series(levels, dtype=pl.String), matching)
    patterns = []
    for level, key in zip(levels, keys, strict=True):
        forms = [list(key)]
        own = [part for part in map(alphabet.key, level) if part]
        if any(len(part) > 1 for part in own):
            forms.append(own)
        pattern = "|".join("".join(map(alphabet.pattern, form)) for form in forms)
        if matching == "folded" and key[-1:].isalpha():
            pattern = f"(?:{pattern})(?:{alphabet.pattern('.')}|{alphabet.pattern('。')})?"
        patterns.append(f"{_SPACES}(?:{pattern})")
    return patterns


class _Alphabet:
    """The characters that are not their own `level_key`."""

    def __init__(self, matching: Matching) -> None:
        points = (point for point in range(_N_CODE_POINTS) if point not in _SURROGATES)
        characters = pl.Series(list(map(chr, points)))
        keys = level_key(characters, matching)
        differs = keys != characters
        self._keys: dict[str, str] = dict(
            zip(characters.filter(differs), keys.filter(differs), strict=True)
        )
        self._variants = defaultdict(str, {"ς": "Σ"})  # its lower case at the end of a word
        for character, key in self._keys.items():
            self._variants[key] += character

    def key(self, character: str) -> str:
        return self._keys.get(character, character)

    def pattern(self, key: str) -> str:
        """Return a pattern for a character with this key, whole or in parts, and spaces after."""
        whole = f"[{_escape(self._variants[key] + (key if len(key) == 1 else ''))}]"
        parts = unicodedata.normalize("NFD", key)
        if len(parts) == 1:
            return whole + _SPACES
        return f"(?:{whole}{_SPACES}|{''.join(map(self.pattern, parts))})"


_alphabet = cache(_Alphabet)


def _escape(text: str) -> str:
    return "".join(rf"\x{ord(c):02x}" if c.isascii() and not c.isalnum() else c for c in text)
