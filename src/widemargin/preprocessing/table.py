"""The table encoder, a list of terms that turns a table into features, and its fit.

Frames hold Float64 columns (finite or null) and String columns (stripped or null).

A fit has three steps, whether the rows are in memory or in blocks:

1. `plan_table` infers each column's kind from a sample.
2. `TablePlan.statistics` collects ranges, missing values, categories and document frequencies
   from all rows. The statistics of separate blocks add up.
3. `TablePlan.fit` builds the terms from those statistics, with quantiles from the sample.

`fit_table` does all three, with the whole table as the sample.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import cast, get_args

import numpy as np
import polars as pl

from widemargin.core.exceptions import InputError
from widemargin.core.types import Matrix
from widemargin.preprocessing.categorical import (
    CategoricalTerm,
    category_from_counts,
    count_spellings,
)
from widemargin.preprocessing.column_kinds import FeatureKind, LeftOutReason, infer_kind
from widemargin.preprocessing.column_stats import NumericStats, TableStats
from widemargin.preprocessing.numeric import NumberEncoding, NumericTerm, fit_numeric
from widemargin.preprocessing.sparse import Sparse, csr_hstack
from widemargin.preprocessing.terms import TabularTerm, Term, get_column
from widemargin.preprocessing.text import (
    TextTerm,
    document_frequencies,
    text_encoder_from_frequencies,
)
from widemargin.preprocessing.tokenizer import TokenCounts, count_tokens
from widemargin.preprocessing.unseen import Unseen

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


@dataclass(frozen=True)
class TableEncoder:
    """A fitted encoding of a table. Its features are those of its terms, side by side."""

    terms: tuple[Term, ...]
    """A fit puts the numeric terms first, then the categorical ones, then the texts."""
    left_out: tuple[LeftOutColumn, ...]

    def __post_init__(self) -> None:
        if not self.terms or len({term.name for term in self.terms}) < len(self.terms):
            raise ValueError("a table encoder needs terms, with distinct names")

    @property
    def numbers(self) -> tuple[NumericTerm, ...]:
        return tuple(term for term in self.terms if isinstance(term, NumericTerm))

    @property
    def categories(self) -> tuple[CategoricalTerm, ...]:
        return tuple(term for term in self.terms if isinstance(term, CategoricalTerm))

    @property
    def texts(self) -> tuple[TextTerm, ...]:
        return tuple(term for term in self.terms if isinstance(term, TextTerm))

    @cached_property
    def tabular_terms(self) -> tuple[TabularTerm, ...]:
        """The terms over numbers and categories."""
        return tuple(term for term in self.terms if isinstance(term, TabularTerm))

    @property
    def columns(self) -> tuple[str, ...]:
        """The input columns that give features."""
        return tuple(dict.fromkeys(column for term in self.terms for column in term.columns))

    @property
    def identifiers(self) -> tuple[str, ...]:
        """The columns that were left out as identifiers, whether or not their values repeat."""
        return tuple(column.name for column in self.left_out if column.reason == "id")

    @property
    def n_features(self) -> int:
        return sum(term.n_features for term in self.terms)

    @property
    def is_sparse(self) -> bool:
        """Whether the features are CSR: with text, or where that at least halves their size."""
        bounds = [term.max_nonzeros for term in self.terms]
        return None in bounds or self.n_features > 4 * sum(filter(None, bounds))

    @cached_property
    def feature_slices(self) -> dict[str, slice]:
        """The position of each term's features, by the term's name."""
        bounds = accumulate((term.n_features for term in self.terms), initial=0)
        return {
            term.name: slice(start, stop)
            for term, (start, stop) in zip(self.terms, pairwise(bounds), strict=True)
        }

    def transform(self, frame: pl.DataFrame) -> Matrix:
        """Return the features of a frame. Columns are found by name, and others are ignored."""
        return _join_features(self, frame, {})

    def feature_names(self, renamed: Mapping[str, str] | None = None) -> list[str]:
        """Return a name for each feature. ``renamed`` maps column names to others to show."""
        return [name for term in self.terms for name in term.feature_names(renamed)]

    def reference_row(self) -> pl.DataFrame:
        """Return one row with the medians, the most frequent categories and empty texts."""
        values = (item for term in self.terms for item in term.reference_values().items())
        return pl.DataFrame({column: [value] for column, value in values})

    def describe(self) -> list[str]:
        """Return a line of text for each kind of column, listing all columns of that kind."""
        groups: dict[str, Sequence[Term]] = {
            "Numbers": self.numbers,
            "Categories": self.categories,
            "Text": self.texts,
        }
        lines = [
            _list_names(heading, [term.name for term in terms])
            for heading, terms in groups.items()
            if terms
        ]
        return lines + _describe_left_out(self.left_out)

    def count_unseen(self, frame: pl.DataFrame, features: Matrix) -> Counter[Unseen]:
        """Count the rows of a frame with values unlike any in training, given its features."""
        counts = Counter[Unseen]()
        for term in self.tabular_terms:
            counts.update(term.count_unseen(frame))
        for text in self.texts:
            block = features[:, self.feature_slices[text.name]] if self.terms[1:] else features
            texts = get_column(frame, text.name, pl.String)
            counts.update(text.encoder.count_unseen(text.name, texts, cast(Sparse, block)))
        return counts


@dataclass(frozen=True)
class TablePlan:
    """The columns to encode as each kind, as inferred from a sample by `plan_table`.

    A column that is constant or empty in the sample may vary in other rows. It is listed both under
    a kind and in `left_out`, and `fit` decides from the statistics of all rows.
    """

    numbers: tuple[str, ...]
    categories: tuple[str, ...]
    texts: tuple[str, ...]
    left_out: tuple[LeftOutColumn, ...]

    def statistics(self, frames: Iterable[pl.DataFrame]) -> TableStats:
        """Return the statistics of some frames, or of none. They can be added to those of more."""
        total = TableStats()
        for frame in frames:
            total += _frame_statistics(self, frame, _tokenize(self, frame))
        return total

    def fit(
        self,
        sample: pl.DataFrame,
        stats: TableStats,
        numbers: NumberEncoding = "ramps",
        *,
        extrapolate: bool = False,
    ) -> TableEncoder:
        """Return the encoder for the rows that ``stats`` cover, of which ``sample`` is a subset."""
        if numbers not in get_args(NumberEncoding):
            raise InputError(f"numbers must be 'ramps', 'scaled' or 'raw', not {numbers!r}.")
        terms = self._fit_terms(sample, stats, numbers, extrapolate) if stats.n_samples else []
        used = {term.name for term in terms}
        left_out = tuple(column for column in self.left_out if column.name not in used)
        if not terms:
            causes = _describe_left_out(left_out) or ["The table has none besides the target"]
            raise InputError(f"No column can be learned from. {'. '.join(causes)}.")
        return TableEncoder(tuple(terms), left_out)

    def _fit_terms(
        self, sample: pl.DataFrame, stats: TableStats, encoding: NumberEncoding, extrapolate: bool
    ) -> list[Term]:
        undecided = {column.name for column in self.left_out}
        has_other_rows = stats.n_samples > sample.height
        terms: list[Term] = [
            fit_numeric(sample[name], stats.numbers[name], encoding, extrapolate=extrapolate)
            for name in self.numbers
            if stats.numbers[name].varies
        ]
        for name in self.categories:
            term = category_from_counts(name, stats.strings[name])
            if name not in undecided or term.n_features > 1:
                terms.append(term)
        for name in self.texts:
            frequencies = stats.strings[name]
            if name not in undecided or (has_other_rows and not frequencies.is_empty):
                encoder = text_encoder_from_frequencies(frequencies, stats.n_samples)
                terms.append(TextTerm(name, encoder))
        return terms


def plan_table(sample: pl.DataFrame, kinds: Mapping[str, str] | None = None) -> TablePlan:
    """Return the plan for a table, with each column's kind inferred from a sample of its rows.

    ``kinds`` overrides the inference for any column, with "number", "category" or "text".
    """
    names: dict[FeatureKind, list[str]] = {"number": [], "category": [], "text": []}
    left_out = []
    for column in sample:
        given = cast(FeatureKind | None, (kinds or {}).get(column.name))
        match kind := infer_kind(column, given, is_only_column=sample.width == 1):
            case "id" | "date":
                left_out.append(LeftOutColumn(column.name, kind))
            case "constant" | "empty":
                left_out.append(LeftOutColumn(column.name, kind))
                if column.dtype != pl.String and given != "category":
                    names["number"].append(column.name)
                else:
                    names["text" if given == "text" else "category"].append(column.name)
            case _:
                names[kind].append(column.name)
    return TablePlan(
        tuple(names["number"]), tuple(names["category"]), tuple(names["text"]), tuple(left_out)
    )


def fit_table(
    frame: pl.DataFrame,
    *,
    numbers: NumberEncoding = "ramps",
    kinds: Mapping[str, str] | None = None,
    extrapolate: bool = False,
) -> tuple[TableEncoder, Matrix]:
    """Return an encoder fitted to a table in memory, and the table's features.

    ``kinds`` is as in `plan_table`. With ``extrapolate``, as suits a regression, ramps follow their
    trend beyond the training range.

    >>> frame = pl.DataFrame({"id": [1.0, 2, 3], "age": [20.0, 30, 60], "home": ["a", "b", "a"]})
    >>> encoder, features = fit_table(frame, numbers="scaled")
    >>> encoder.describe()
    ['Numbers: age', 'Categories: home', 'Left out as ids or row numbers: id']
    >>> encoder.feature_names(), features[1].tolist()
    (['age', 'home = a', 'home = b'], [0.25, 0.0, 1.0])
    """
    plan = plan_table(frame, kinds)
    # Tokenising is most of the work, so the same counts give the vocabulary and the features.
    tokenized = _tokenize(plan, frame)
    encoder = plan.fit(
        frame, _frame_statistics(plan, frame, tokenized), numbers, extrapolate=extrapolate
    )
    text_features = {
        term.name: term.encoder.transform_counts(tokenized.pop(term.name)) for term in encoder.texts
    }
    return encoder, _join_features(encoder, frame, text_features)


def _tokenize(plan: TablePlan, frame: pl.DataFrame) -> dict[str, list[TokenCounts]]:
    return {name: count_tokens(frame[name]) for name in plan.texts}


def _frame_statistics(
    plan: TablePlan, frame: pl.DataFrame, tokenized: Mapping[str, Sequence[TokenCounts]]
) -> TableStats:
    numbers = {name: NumericStats.of(frame[name]) for name in plan.numbers}
    spellings = {name: count_spellings(frame[name]) for name in plan.categories}
    frequencies = {name: document_frequencies(chunks) for name, chunks in tokenized.items()}
    return TableStats(frame.height, numbers, spellings | frequencies)


def _join_features(
    encoder: TableEncoder, frame: pl.DataFrame, computed: Mapping[str, Matrix]
) -> Matrix:
    """Return the features of all terms side by side, reusing any that are already ``computed``."""
    is_sparse = encoder.is_sparse
    # A generator, so that only one dense block at a time is held besides the result.
    blocks = (
        computed[term.name]
        if term.name in computed
        else term.transform(frame, allow_sparse=is_sparse)
        for term in encoder.terms
    )
    if is_sparse:
        return csr_hstack(blocks)
    dtype = np.result_type(*{term.dtype for term in encoder.terms})
    features = np.empty((frame.height, encoder.n_features), dtype)
    for columns, block in zip(encoder.feature_slices.values(), blocks, strict=True):
        features[:, columns] = block
    return features


def _describe_left_out(columns: Sequence[LeftOutColumn]) -> list[str]:
    lines = []
    for reason, phrase in _LEFT_OUT_AS.items():
        if names := [column.name for column in columns if column.reason == reason]:
            lines.append(_list_names(f"Left out as {phrase}", names))
    return lines


def _list_names(heading: str, names: list[str]) -> str:
    return f"{heading}: {', '.join(names)}"
