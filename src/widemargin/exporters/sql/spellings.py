"""Match categories as `level_key` does, in databases that have no Unicode normalisation.

The query replaces single characters: capitals, spaces, and forms of another width. The other
differences, such as a last period or a decomposed accent, are listed as spellings of each level.
"""

import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from widemargin.io.numerals import format_numbers
from widemargin.io.schema import Column
from widemargin.preprocessing.categorical import CategoricalTerms, Matching, spelling_key

_SPACES = " \t\n\r\u00a0\u2009\u202f\u3000"
_OTHER_WIDTH = "".join(map(chr, range(0xFF01, 0xFFEF)))


@dataclass(frozen=True)
class Spellings:
    """How the values of one column are matched with its levels."""

    characters: dict[str, str]
    """What the query first puts in place of some characters: another, or nothing."""
    of_level: list[list[str]]
    """The results that then mean each level. The missing level has none."""


def find_spellings(category: CategoricalTerms, column: Column, *, translates: bool) -> Spellings:
    """Return the spellings of one column's levels, as `Dialect.fold` leaves them."""
    keys = [spelling_key(level, category.matching) for level in category.levels]
    forms = [
        [key, unicodedata.normalize("NFD", key), level.lower().replace(" ", "")]
        for key, level in zip(keys, category.levels, strict=True)
    ]
    letters = "".join(form for own in forms for form in own)
    characters = _characters(letters + ".。", "".join(category.levels), category.matching)
    table = str.maketrans(characters)

    candidates = [form + end for own in forms for form in own for end in ("", ".", "。")]
    level_of_key = {key: level for level, key in reversed(list(enumerate(keys)))}
    level_of = dict[str, int]()
    for spelling, key in [
        *zip(keys, keys, strict=True),
        *((form, spelling_key(form, category.matching)) for form in candidates),
        *zip(category.levels, keys, strict=True),
        *_spellings_of_numbers(keys, category, column),
    ]:
        if key and key in level_of_key:
            for folded in [spelling.translate(table)] if translates else _lowered(spelling):
                level_of.setdefault(folded, level_of_key[key])
    of_level: list[list[str]] = [[] for _ in keys]
    for spelling, level in level_of.items():
        of_level[level].append(spelling)
    return Spellings(characters, of_level)


def _lowered(spelling: str) -> list[str]:
    """Return it without spaces, as a LOWER that knows Unicode, or only ASCII, may leave it."""
    bare = spelling.replace(" ", "")
    return [
        bare.lower(),
        "".join(letter.lower()[0] for letter in bare),
        bare.encode().lower().decode(),
    ]


def _characters(letters: str, originals: str, matching: Matching) -> dict[str, str]:
    """Return the characters whose key is one of some letters, or is empty, with those keys."""
    alphabet = set(letters)
    capitals = "".join(letter.upper() + letter.title() for letter in alphabet)
    pool = sorted({*capitals, *originals, *_SPACES, *_OTHER_WIDTH})
    keys = {old: spelling_key(old, matching) for old in pool}
    found = {old: new for old, new in keys.items() if new != old and (not new or new in alphabet)}
    # A capital sigma has two small forms, by its place in the word.
    return found | {"Σ": "σ", "ς": "σ"} if alphabet & {"σ", "ς"} else found


def _spellings_of_numbers(
    keys: list[str], category: CategoricalTerms, column: Column
) -> Iterator[tuple[str, str]]:
    """Yield how a database writes the levels that it may hold as numbers, each with its key."""
    numbers = format_numbers(pl.Series(column.spellings, dtype=pl.String).cast(float, strict=False))
    pairs = [(key, key) for key in keys if key.removeprefix("-").isdecimal()]
    pairs += zip(numbers.fill_null(""), map(str.lower, column.spellings), strict=True)
    pairs += [(digits, keys[level]) for level, digits in category.without_units.items()]
    if column.is_boolean:
        pairs += [("0", "false"), ("1", "true")]
    for digits, key in pairs:
        if digits:
            yield from [(digits, key), (f"{digits}.0", key)]
