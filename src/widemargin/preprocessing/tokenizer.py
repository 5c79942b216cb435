"""The tokeniser: splits texts into terms and counts them.

A token is a word, a punctuation mark or a symbol. In scripts that are written without spaces, each
character is a token. A term is an n-gram of tokens, or of the characters of a word.

`Tokenizer.terms` is the definition. `term_counting` is its compiled form, for many texts.
"""

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np
import polars as pl

from widemargin.preprocessing.characters import (
    UNSPACED,
    WORD,
    Normalization,
    character_classes,
    normalize_text,
    normalize_texts,
)
from widemargin.preprocessing.sparse import Sparse, csr_from_rows
from widemargin.preprocessing.strings import factorize

UNSPACED_RANGES = {
    "Han": ((0x3400, 0x9FFF), (0xF900, 0xFAFF)),
    "Hiragana": ((0x3040, 0x309F),),
    "Katakana": ((0x30A0, 0x30FF),),
    "Thai": ((0x0E00, 0x0E7F),),
    "Lao": ((0x0E80, 0x0EFF),),
    "Tibetan": ((0x0F00, 0x0FFF),),
    "Myanmar": ((0x1000, 0x109F),),
    "Khmer": ((0x1780, 0x17FF),),
    "Tai_Le": ((0x1950, 0x197F),),
    "New_Tai_Lue": ((0x1980, 0x19DF),),
    "Tai_Tham": ((0x1A20, 0x1AAF),),
    "Balinese": ((0x1B00, 0x1B7F),),
    "Yi": ((0xA000, 0xA4CF),),
    "Javanese": ((0xA980, 0xA9DF),),
    "Tai_Viet": ((0xAA80, 0xAADF),),
}
"""The Unicode scripts that put no spaces between words, with the code points that hashing takes
for each. Saved models depend on these ranges, so they must never change."""

UNSPACED_SCRIPTS = tuple(UNSPACED_RANGES)

EMBEDDED_SCRIPTS = ("Common", "Latin")
"""Digits, punctuation and Latin letters, which amid an unspaced script may be split as it is."""

NgramRange: TypeAlias = tuple[int, int]
"""The least and the greatest n."""

MAX_NGRAM = 8

_RUN = re.compile("w+|u+|s")  # over the classes of a text's characters

# Small chunks repeat work on the same words, and large ones take too much memory.
_CHUNK_BYTES = 12 << 20
# Below this size, importing the compiler takes longer than it saves.
_MIN_BYTES_FOR_COMPILED = 1 << 17

_Chunk = TypeVar("_Chunk")
_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Tokenizer:
    """The settings that decide the terms of a text.

    A character n-gram counts each end of its word as a character. It is spelled with "*" on each
    side where it does not reach that end.

    >>> Tokenizer(word_ngram_range=(1, 2)).terms("Go on! 吃饭")
    ['go', 'on', 'go on', '!', 'on !', '吃', '饭', '吃饭']
    >>> Tokenizer(char_ngram_range=(4, 4)).terms("cash")
    ['cash', 'cas*', '*cash*', '*ash']
    """

    word_ngram_range: NgramRange = (1, 1)
    unspaced_ngram_range: NgramRange = (1, 2)
    """Of characters, in scripts that are written without spaces."""
    char_ngram_range: NgramRange | None = None
    """Of characters, within the words of other scripts."""
    normalization: Normalization = "NFKC"
    lowercase: bool = True
    unspaced_scripts: tuple[str, ...] = UNSPACED_SCRIPTS

    def __post_init__(self) -> None:
        check_scripts(self._native_scripts)
        least = {"word_ngram_range": 1, "unspaced_ngram_range": 1, "char_ngram_range": 2}
        for name, smallest in least.items():
            sizes = getattr(self, name)
            if sizes is not None and not smallest <= sizes[0] <= sizes[1] <= MAX_NGRAM:
                raise ValueError(f"this release has no tokeniser with {name}={sizes!r}")

    @property
    def splits_embedded_words(self) -> bool:
        """Whether Latin words and numbers are taken character by character."""
        return self._native_scripts != self.unspaced_scripts

    @property
    def whole_words(self) -> "Tokenizer":
        """The tokeniser of single words, in the same normal form."""
        return Tokenizer(
            normalization=self.normalization,
            lowercase=self.lowercase,
            unspaced_scripts=self._native_scripts,
        )

    @property
    def _native_scripts(self) -> tuple[str, ...]:
        return tuple(name for name in self.unspaced_scripts if name not in EMBEDDED_SCRIPTS)

    def terms(self, text: str) -> list[str]:
        """Return the terms of one text, with repeats."""
        return self.split(normalize_text(text, self.normalization, lowercase=self.lowercase))

    def char_ngrams(self, word: str) -> list[str]:
        """Return the character n-grams of a word in normal form, other than the whole of it."""
        if self.char_ngram_range is None:
            return []
        low, high = self.char_ngram_range
        size = len(word)
        return [
            "*" * (start >= 0) + word[max(start, 0) : start + n] + "*" * (start + n <= size)
            for n in range(low, min(high, size + 1) + 1)
            for start in range(-1, size + 2 - n)
        ]

    def split(self, normal: str) -> list[str]:
        """Return the terms of a text that is already in normal form."""
        classes = normal.translate(character_classes(self.unspaced_scripts))
        terms: list[str] = []
        tokens: list[str] = []
        for match in _RUN.finditer(classes):
            run = normal[match.start() : match.end()]
            kind = ord(classes[match.start()])
            if kind == UNSPACED:
                tokens.clear()
                low, high = self.unspaced_ngram_range
                for n in range(low, high + 1):
                    terms += [run[start : start + n] for start in range(len(run) - n + 1)]
                continue
            tokens.append(run)
            low, high = self.word_ngram_range
            terms += [" ".join(tokens[-n:]) for n in range(low, min(high, len(tokens)) + 1)]
            if kind == WORD:
                terms += self.char_ngrams(run)
        return terms


class TokenCounts(NamedTuple):
    """The document-term matrix of some texts, in canonical CSR form, and its sorted terms."""

    tokens: pl.Series
    matrix: Sparse


def check_scripts(scripts: Sequence[str]) -> None:
    """Raise a `ValueError` unless there are some scripts, all known to be unspaced."""
    if not scripts or not set(scripts) <= set(UNSPACED_SCRIPTS):
        raise ValueError(f"this release has no tokeniser with unspaced_scripts={scripts!r}")


WORDS = Tokenizer()
"""The default: words, symbols, and the characters and character pairs of unspaced scripts."""


def count_tokens(texts: pl.Series, tokenizer: Tokenizer = WORDS) -> list[TokenCounts]:
    """Return the counts of terms in consecutive chunks of the texts. A null is an empty text.

    >>> [(tokens, matrix)] = count_tokens(pl.Series(["Go, go 吃饭"]))
    >>> tokens.to_list(), matrix.toarray().tolist()
    ([',', 'go', '吃', '吃饭', '饭'], [[1.0, 2.0, 1.0, 1.0, 1.0]])
    """
    count = partial(_count_chunk, tokenizer=tokenizer)
    return map_chunks(count, _split_into_chunks(texts.fill_null("")))


def map_chunks(function: Callable[[_Chunk], _Result], chunks: Iterable[_Chunk]) -> list[_Result]:
    """Apply a function to chunks in as many threads as Polars has. It should release the GIL."""
    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        return list(pool.map(function, chunks))


def _split_into_chunks(texts: pl.Series) -> Iterator[pl.Series]:
    """Yield chunks of about equal size: as many for each thread, unless they would be tiny."""
    ends = np.cumsum(texts.str.len_bytes().to_numpy() + 1, dtype=np.int64)
    n_bytes = int(ends[-1]) if len(ends) else 0
    n_threads = pl.thread_pool_size()
    chunks_per_thread = 1 + n_bytes // (n_threads * _CHUNK_BYTES)
    n_chunks = min(n_threads * chunks_per_thread, 1 + 64 * n_bytes // _CHUNK_BYTES)
    chunk_of_text = (ends - 1) * n_chunks // max(n_bytes, 1)
    boundaries = (np.flatnonzero(np.diff(chunk_of_text)) + 1).tolist()
    for start, stop in zip([0, *boundaries], [*boundaries, len(texts)], strict=True):
        yield texts[start:stop]


def _count_chunk(texts: pl.Series, tokenizer: Tokenizer) -> TokenCounts:
    texts = normalize_texts(texts, tokenizer.normalization, lowercase=tokenizer.lowercase)
    if _is_worth_compiled_code(texts):
        from widemargin.preprocessing.term_counting import count_terms

        terms, counts = count_terms(
            texts,
            character_classes(tokenizer.unspaced_scripts),
            tokenizer.word_ngram_range,
            tokenizer.unspaced_ngram_range,
            tokenizer.char_ngram_range,
        )
    else:
        terms, counts = _count_lists(list(map(tokenizer.split, texts)))
    order = terms.arg_sort()
    # Going through CSC both orders the columns and sorts each row's indices, in linear time.
    by_term = counts.tocsc()
    by_term.sum_duplicates()
    return TokenCounts(terms.gather(order), by_term[:, order.to_numpy()].tocsr())


def _is_worth_compiled_code(texts: pl.Series) -> bool:
    return "numba" in sys.modules or texts.str.len_bytes().sum() >= _MIN_BYTES_FOR_COMPILED


def _count_lists(lists: list[list[str]]) -> tuple[pl.Series, Sparse]:
    """Return the distinct strings of some lists, and a matrix with a 1 for each occurrence."""
    codes, distinct = factorize(pl.Series(list(chain.from_iterable(lists)), dtype=pl.String))
    lengths = np.fromiter(map(len, lists), np.int64)
    return distinct, csr_from_rows(np.ones(len(codes), np.float32), codes, lengths, len(distinct))
