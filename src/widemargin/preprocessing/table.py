"""The table encoder, whose terms turn a table into features.

Frames hold Float64 columns (finite or null) and String columns (stripped or null).
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from typing import TYPE_CHECKING, cast

import numpy as np
import polars as pl

from widemargin.core.types import Floats, Integers, Matrix
from widemargin.preprocessing.categorical import CategoricalTerms
from widemargin.preprocessing.column_kinds import LeftOutReason
from widemargin.preprocessing.knots import MAX_KNOTS
from widemargin.preprocessing.numeric import NumericTerms
from widemargin.preprocessing.pairs import PairTerms
from widemargin.preprocessing.ragged import run_starts
from widemargin.preprocessing.sparse import Sparse, csr_from_dense, csr_from_rows, csr_hstack
from widemargin.preprocessing.terms import TabularTerms, get_column, spell_number
from widemargin.preprocessing.text import TextTerm
from widemargin.preprocessing.unseen import Unseen, count_empty_texts

if TYPE_CHECKING:  # it imports the compiler
    from widemargin.preprocessing.hashing import HashEncoder

_LEFT_OUT_AS: dict[LeftOutReason, str] = {
    "id": "ids or row numbers",
    "date": "dates",
    "constant": "constant",
    "empty": "empty",
}


@dataclass(frozen=True)
class LeftOutColumn:
    """A column that gives no features, and why."""

    name: str
    reason: LeftOutReason


@dataclass(frozen=True, eq=False)
class TableEncoder:
    """A fitted encoding of a table. Its features are those of its terms, side by side.

    Terms are numbered in the same order: the numbers, the categories, the pairs and the texts.
    """

    numbers: NumericTerms
    categories: CategoricalTerms
    texts: tuple[TextTerm, ...]
    left_out: tuple[LeftOutColumn, ...]
    pairs: PairTerms = field(default_factory=PairTerms)
    """Of columns that are among the numbers and the categories."""
    hashed: "HashEncoder | None" = None
    """Of the texts, once `learn` has continued the model. Its features follow all the terms'."""

    def __post_init__(self) -> None:
        if not 0 < len(self.names) - len(self.pairs) == len(self.columns):
            raise ValueError("a table encoder needs terms, with distinct names")
        if self.hashed and self.hashed.columns != self.names[self.n_tabular :]:
            raise ValueError("the hashed columns of a table encoder must be its texts")

    @property
    def tabular_kinds(self) -> tuple[TabularTerms, ...]:
        """The terms over numbers and categories, kind by kind."""
        return self.numbers, self.categories, self.pairs

    @property
    def tabular(self) -> list[tuple[int, TabularTerms]]:
        """Those kinds that have any terms, each with the number of its first."""
        kinds = [terms for terms in self.tabular_kinds if len(terms)]
        return list(zip(accumulate(map(len, kinds), initial=0), kinds, strict=False))

    @property
    def n_tabular(self) -> int:
        """The number of terms over numbers and categories."""
        return sum(map(len, self.tabular_kinds))

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The name of each term."""
        tabular = (name for terms in self.tabular_kinds for name in terms.names)
        return (*tabular, *(text.name for text in self.texts))

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """The input columns that give features."""
        tabular = (column for terms in self.tabular_kinds for column in terms.columns)
        return tuple(dict.fromkeys([*tabular, *(text.name for text in self.texts)]))

    @property
    def identifiers(self) -> tuple[str, ...]:
        """The columns that were left out as identifiers, whether or not their values repeat."""
        return tuple(column.name for column in self.left_out if column.reason == "id")

    @cached_property
    def starts(self) -> Integers:
        """The first feature of each term, and lastly the number of all their features."""
        widths = [np.diff(terms.starts) for _, terms in self.tabular]
        return run_starts(np.hstack([*widths, *(text.n_features for text in self.texts)]))

    @property
    def n_features(self) -> int:
        return int(self.starts[-1]) + (self.hashed.n_features if self.hashed else 0)

    @property
    def is_sparse(self) -> bool:
        """Whether the features are CSR: with text, or where that at least halves their size."""
        max_nonzeros = sum(terms.max_nonzeros for terms in self.tabular_kinds)
        return bool(self.texts) or self.n_features > 4 * max_nonzeros

    @property
    def prefers_lookup(self) -> bool:
        """Whether a linear model is scored by `linear_scores`, since the features are many."""
        is_fine = len(self.pairs) > 0 or self.numbers.n_knots.max(initial=0) > MAX_KNOTS
        return bool(is_fine and not self.texts and not self.numbers.is_raw)

    def features_of(self, term: int, n_terms: int = 1) -> slice:
        """Return the position of the features of a term, or of several in a row."""
        return slice(int(self.starts[term]), int(self.starts[term + n_terms]))

    def text_features(self) -> list[tuple[TextTerm, slice]]:
        """Return each text with the position of its features."""
        numbered = enumerate(self.texts, self.n_tabular)
        return [(text, self.features_of(term)) for term, text in numbered]

    def transform(self, frame: pl.DataFrame) -> Matrix:
        """Return the features of a frame. Columns are found by name, and others are ignored."""
        return self.join_features(frame, (text.transform(frame) for text in self.texts))

    def join_features(self, frame: pl.DataFrame, text_features: Iterable[Sparse]) -> Matrix:
        """Return the features of a frame, given those of its texts."""
        if self.is_sparse:
            tabular = [terms.transform_sparse(frame) for _, terms in self.tabular]
            hashed = [self.hashed.transform(frame)] if self.hashed else []
            return csr_hstack([*tabular, *text_features, *hashed])
        features = np.zeros((frame.height, self.n_features), self.numbers.dtype)
        for first, terms in self.tabular:
            terms.fill(frame, features[:, self.features_of(first, len(terms))])
        return features

    def hashed_features(self, texts: pl.Series) -> Sparse:
        """Return rows of features that have only the `hashed` ones of one text column."""
        assert self.hashed is not None
        own = self.hashed.select(texts.name).transform(texts.to_frame())
        indices = own.indices + self.starts[-1]
        return csr_from_rows(own.data, indices, np.diff(own.indptr), self.n_features)

    def linear_scores(self, frame: pl.DataFrame, coef: Floats) -> Floats:
        """Return each tabular term's part of ``features @ coef.T``, without the features.

        The shape is (n_tabular, n_samples, n_scores). No work is done for each knot or cell.
        """
        parts = [
            terms.linear_scores(frame, coef[:, self.features_of(first, len(terms))].T)
            for first, terms in self.tabular
        ]
        return np.concatenate(parts)

    def feature_names(self, renamed: Mapping[str, str] | None = None) -> list[str]:
        """Return a name for each feature. ``renamed`` maps column names to others to show."""
        parts: list[TabularTerms | TextTerm] = [*self.tabular_kinds, *self.texts]
        return [name for part in parts for name in part.feature_names(renamed)]

    def reference_features(self) -> Matrix:
        """Return the features of a row of medians, most frequent categories and empty texts."""
        features = np.zeros((1, self.n_features), self.numbers.dtype)
        for first, terms in self.tabular:
            features[0, self.features_of(first, len(terms))] = terms.reference_features()
        return csr_from_dense(features) if self.is_sparse else features

    def describe(self) -> list[str]:
        """Return a line of text for each kind of column, listing all columns of that kind."""
        special = self.numbers.special
        groups = {
            "Numbers": self.numbers.names,
            "Special codes": [
                f"{self.names[term]} ({', '.join(map(spell_number, special.codes_of(term)))})"
                for term in np.flatnonzero(special.n_codes).tolist()
            ],
            "Categories": self.categories.names,
            "Pairs": self.pairs.names,
            "Text": self.names[self.n_tabular :],
        }
        lines = [_list_names(heading, names) for heading, names in groups.items() if names]
        return lines + describe_left_out(self.left_out)

    def describe_row(self, features: Floats) -> Iterator[str]:
        """Yield for each term a phrase for the input that gave one row of features."""
        for first, terms in self.tabular:
            for term in range(len(terms)):
                yield terms.describe(term, features[self.features_of(first + term)])
        for text, positions in self.text_features():
            yield text.describe_row(features[positions])

    def count_unseen(self, frame: pl.DataFrame, features: Matrix | None) -> Counter[Unseen]:
        """Count the rows with values unlike any in training. Only texts need the features."""
        counts = Counter[Unseen]()
        for _, terms in self.tabular:
            counts.update(terms.count_unseen(frame))
        for text in self.texts:
            counts.update(count_empty_texts(frame[text.name], is_only_input=len(self.names) == 1))
        if self.hashed:  # any word may have been learnt
            return counts
        for text, positions in self.text_features():
            assert features is not None
            block = features[:, positions] if len(self.names) > 1 else features
            texts = get_column(frame, text.name, pl.String)
            counts.update(text.encoder.count_unseen(text.name, texts, cast(Sparse, block)))
        return counts


def describe_left_out(columns: Sequence[LeftOutColumn]) -> list[str]:
    """Return a line of text for each reason, listing the columns left out for it."""
    lines = []
    for reason, phrase in _LEFT_OUT_AS.items():
        if names := [column.name for column in columns if column.reason == reason]:
            lines.append(_list_names(f"Left out as {phrase}", names))
    return lines


def _list_names(heading: str, names: Sequence[str]) -> str:
    return f"{heading}: {', '.join(names)}"
