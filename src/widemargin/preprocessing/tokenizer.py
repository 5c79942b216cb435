"""The tokeniser: splits texts into tokens and counts them.

A token is a lower-cased word, a punctuation mark or a symbol. In scripts that are written without
spaces, the tokens are the characters and the character bigrams. `_tokenize` is the definition.

Regular expressions are slow, so texts are first split into segments that no token spans, and only
the distinct segments are tokenised.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import NamedTuple, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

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

_WORD_CHARACTER = r"\w"
_TOKEN_CHARACTER = r"\S"

# Small chunks repeat work on the same words, and large ones take too much memory.
_CHUNK_BYTES = 12 << 20
# Below this size, loading the compiled splitter takes longer than it saves.
_MIN_BYTES_FOR_COMPILED = 1 << 19

_Chunk = TypeVar("_Chunk")
_Result = TypeVar("_Result")


class TokenCounts(NamedTuple):
    """The document-term matrix of some texts, in canonical CSR form, and its sorted tokens."""

    tokens: pl.Series
    matrix: Sparse


def script_pattern(scripts: Sequence[str]) -> str:
    """Return the regular expression for one character of any of some Unicode scripts."""
    return "[" + "".join(rf"\p{{{script}}}" for script in scripts) + "]"


def check_scripts(scripts: Sequence[str]) -> None:
    """Raise a `ValueError` unless there are some scripts, all known to be unspaced."""
    if not scripts or not set(scripts) <= set(UNSPACED_SCRIPTS):
        raise ValueError(f"this release has no tokeniser with unspaced_scripts={scripts!r}")


def count_tokens(
    texts: pl.Series, unspaced_scripts: Sequence[str] = UNSPACED_SCRIPTS
) -> list[TokenCounts]:
    """Return the token counts of consecutive chunks of the texts. A null is an empty text.

    >>> [(tokens, matrix)] = count_tokens(pl.Series(["Go, go 吃饭"]))
    >>> tokens.to_list(), matrix.toarray().tolist()
    ([',', 'go', '吃', '吃饭', '饭'], [[1.0, 2.0, 1.0, 1.0, 1.0]])
    """
    count = partial(_count_chunk, unspaced=script_pattern(unspaced_scripts))
    return map_chunks(count, _split_into_chunks(texts.fill_null("")))


def map_chunks(function: Callable[[_Chunk], _Result], chunks: Iterable[_Chunk]) -> list[_Result]:
    """Apply a function to chunks in as many threads as Polars has. It should release the GIL."""
    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        return list(pool.map(function, chunks))


def _tokenize(strings: pl.Series, unspaced: str) -> pl.Series:
    """Return the list of tokens of each string, given the pattern of an unspaced character."""
    lowered = strings.str.normalize("NFC").str.to_lowercase()
    unigrams = lowered.str.extract_all(f"[{_WORD_CHARACTER}--{unspaced}]+|{_TOKEN_CHARACTER}")
    if not lowered.str.contains(unspaced).any():
        return unigrams
    # Matches cannot overlap, so the bigrams at odd offsets are found in a second pass, after
    # removing the first character of each run.
    bigram = f"{unspaced}{{2}}"
    shifted = lowered.str.replace_all(f"{unspaced}({unspaced}*)", "$1")
    return unigrams.list.concat([lowered.str.extract_all(bigram), shifted.str.extract_all(bigram)])


@cache
def _classify_ascii() -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Return which ASCII characters `_tokenize` treats as white space, and as parts of words."""
    characters = pl.Series([chr(code) for code in range(128)])
    is_space = ~characters.str.contains(_TOKEN_CHARACTER).to_numpy()
    return is_space, characters.str.contains(_WORD_CHARACTER).to_numpy()


def _split_into_chunks(texts: pl.Series) -> Iterator[pl.Series]:
    """Yield chunks of about equal size: as many for each thread, unless they would be tiny."""
    ends = np.cumsum(texts.str.len_bytes().to_numpy() + 1, dtype=np.int64)
    n_bytes = int(ends[-1]) if len(ends) else 0
    n_threads = pl.thread_pool_size()
    chunks_per_thread = 1 + n_bytes // (n_threads * _CHUNK_BYTES)
    n_chunks = min(n_threads * chunks_per_thread, 1 + 16 * n_bytes // _CHUNK_BYTES)
    chunk_of_text = (ends - 1) * n_chunks // max(n_bytes, 1)
    boundaries = (np.flatnonzero(np.diff(chunk_of_text)) + 1).tolist()
    for start, stop in zip([0, *boundaries], [*boundaries, len(texts)], strict=True):
        yield texts[start:stop]


def _count_chunk(texts: pl.Series, unspaced: str) -> TokenCounts:
    """Return the counts as the product (texts × segments) @ (segments × tokens)."""
    if texts.str.len_bytes().sum() < _MIN_BYTES_FOR_COMPILED:
        segments, segment_counts = _count_items(texts.str.split(" "))
    else:
        from widemargin.preprocessing.segments import count_segments

        segments, segment_counts = count_segments(texts, *_classify_ascii())
    tokens, token_counts = _count_items(_tokenize(segments, unspaced))
    order = tokens.arg_sort()
    # Going through CSC both orders the columns and sorts each row's indices, in linear time.
    by_token = (segment_counts @ token_counts).tocsc()
    return TokenCounts(tokens.gather(order), by_token[:, order.to_numpy()].tocsr())


def _count_items(lists: pl.Series) -> tuple[pl.Series, Sparse]:
    """Return the distinct strings of some lists, and a matrix with a 1 for each occurrence."""
    codes, distinct = factorize(lists.explode(empty_as_null=False))
    ones = np.ones(len(codes), np.float32)
    return distinct, csr_from_rows(ones, codes, lists.list.len().to_numpy(), len(distinct))
