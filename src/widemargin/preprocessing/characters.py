"""Unicode for the tokeniser: the class of each character, and the normal form of a text."""

import re
import sys
import unicodedata
from collections.abc import Sequence
from functools import cache, partial
from itertools import groupby
from typing import Literal, TypeAlias

import numpy as np
import polars as pl

Normalization: TypeAlias = Literal["NFKC", "NFC"]
"""Under "NFKC", compatibility forms such as full-width letters become the plain ones, and invisible
characters are removed. "NFC" only composes accents."""

SPACE, WORD, SYMBOL, UNSPACED = b" wsu"
"""The classes of characters."""

# Unicode's Default_Ignorable_Code_Point, which Python's regular expressions have no name for.
_INVISIBLE = re.compile(
    "[\u00ad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f\u202a-\u202e"
    "\u2060-\u206f\u3164\ufe00-\ufe0f\ufeff\uffa0\ufff0-\ufff8\U0001bca0-\U0001bca3"
    "\U0001d173-\U0001d17a\U000e0000-\U000e0fff]"
)
# Common characters that are in both normal forms, and never compose with the one before them.
_ALWAYS_NORMAL = (
    "\x00-\x9f\xa1-\xa7\xa9\xab\xac\xae\xb0\xb1\xb6\xb7\xbb\xbf-\u0131\u0400-\u045f\u2012-\u2016"
    "\u2018-\u2023\u20ac\u3001\u3002\u4e00-\u9fff"
)
# Combining marks are among these. The last two are letters whose plain forms are marks.
_LONG_RUN_OF_MARKS = re.compile(r"(?:[^\w\x00-\x7f]|[\uff9e\uff9f]){64,}")
_MAX_LENGTH_TO_SORT_SLOWLY = 1000
# The other code points are surrogates, for private use, or not assigned.
_ASSIGNED_RANGES = (0, 0xD800), (0xF900, 0x34000), (0xE0000, 0xE1000)


def normalize_text(text: str, form: Normalization, *, lowercase: bool) -> str:
    """Return the normal form of one text.

    >>> normalize_text("\\uff26\\uff32\\u200bEE", "NFKC", lowercase=True)
    'free'
    """
    if not text.isascii():
        text = normal_form(_INVISIBLE.sub("", text) if form == "NFKC" else text, form)
    return text.lower() if lowercase else text


def normal_form(text: str, form: Normalization) -> str:
    """Return `unicodedata.normalize` of a text, which alone is quadratic in a run of marks."""
    if len(text) > _MAX_LENGTH_TO_SORT_SLOWLY:
        text = _LONG_RUN_OF_MARKS.sub(partial(_in_canonical_order, form=form), text)
    return unicodedata.normalize(form, text)


def _in_canonical_order(match: re.Match[str], form: Normalization) -> str:
    """Return the characters decomposed, with each run of marks sorted by combining class."""
    decompose = partial(unicodedata.normalize, "NFKD" if form == "NFKC" else "NFD")
    runs = groupby("".join(map(decompose, match[0])), lambda c: unicodedata.combining(c) > 0)
    return "".join(c for _, run in runs for c in sorted(run, key=unicodedata.combining))


def normalize_texts(texts: pl.Series, form: Normalization, *, lowercase: bool) -> pl.Series:
    """Return `normalize_text` of each text."""
    rows = (texts.str.len_bytes() != texts.str.len_chars()).arg_true()
    rows = rows.filter(texts.gather(rows).str.contains(f"[^{_ALWAYS_NORMAL}]"))
    if len(rows):
        unusual = texts.gather(rows)
        if form == "NFKC":
            unusual = unusual.str.replace_all(_INVISIBLE.pattern, "")
        is_all = len(rows) == len(texts)
        normal = unusual.str.normalize(form)
        texts = normal if is_all else texts.clone().scatter(rows, normal)
    return texts.str.to_lowercase() if lowercase else texts


def script_pattern(scripts: Sequence[str]) -> str:
    """Return the regular expression for one character of any of some Unicode scripts."""
    return "[" + "".join(rf"\p{{{script}}}" for script in scripts) + "]"


@cache
def character_classes(unspaced_scripts: tuple[str, ...]) -> bytes:
    """Return the class of every code point, as a table for `str.translate`.

    >>> "né, 好".translate(character_classes(("Han",)))
    'wws u'
    """
    import regex  # in place of Polars, so that one text can be split after a fork

    classes = np.full(sys.maxunicode + 1, SYMBOL, np.uint8)
    patterns = {WORD: r"\w", UNSPACED: script_pattern(unspaced_scripts), SPACE: r"\s"}
    for start, stop in _ASSIGNED_RANGES:
        characters = np.arange(start, stop, dtype="<u4").tobytes().decode("utf-32-le")
        for kind, pattern in patterns.items():
            for run in regex.finditer(f"{pattern}+", characters):
                classes[start + run.start() : start + run.end()] = kind
    return classes.tobytes()
