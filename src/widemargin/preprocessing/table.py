"""The table encoder, whose terms turn a table into features, and its fit.

Frames hold Float64 columns (finite or null) and String columns (stripped or null).

A fit has three steps, whether the rows are in memory or in blocks:

1. `plan_table` infers each column's kind from a sample.
2. `TablePlan.statistics` collects ranges, missing values, categories and document frequencies
   from all rows. The statistics of separate blocks add up.
3. `TablePlan.fit` builds the terms from those statistics, with quantiles from the sample.

`fit_table` does all three, with the whole table as the sample.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cached_property
from itertools import accumulate
from typing import cast, get_args

import numpy as np
import polars as pl

from widemargin.core.exceptions import InputError
from widemargin.core.options import option
from widemargin.core.types import Floats, Integers, Matrix
from widemargin.preprocessing.categorical import (
    CategoricalTerms,
    categories_from_counts,
    count_spellings,
)
from widemargin.preprocessing.column_kinds import FeatureKind, LeftOutReason, infer_kinds
from widemargin.preprocessing.column_stats import NumericStats, TableStats
from widemargin.preprocessing.knots import MAX_KNOTS, NumberEncoding, fit_numeric
from widemargin.preprocessing.numeric import NumericTerms
from widemargin.preprocessing.pairs import PairTerms
from widemargin.preprocessing.ragged import run_starts
from widemargin.preprocessing.sparse import Sparse, csr_from_dense, csr_hstack
from widemargin.preprocessing.special import SpecialCodes
from widemargin.preprocessing.terms import TabularTerms, get_column, spell_number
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

    def __post_init__(self) -> None:
        if not 0 < len(self.names) - len(self.pairs) == len(self.columns):
            raise ValueError("a table encoder needs terms, with distinct names")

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
        """The first feature of each term, and lastly the number of features."""
        widths = [np.diff(terms.starts) for _, terms in self.tabular]
        return run_starts(np.hstack([*widths, *(text.n_features for text in self.texts)]))

    @property
    def n_features(self) -> int:
        return int(self.starts[-1])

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
        return _join_features(self, frame, (text.transform(frame) for text in self.texts))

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
        return lines + _describe_left_out(self.left_out)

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
        for text, positions in self.text_features():
            assert features is not None
            block = features[:, positions] if len(self.names) > 1 else features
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
    special: SpecialCodes
    """Those of the numbers. Their rates are not yet known."""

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
        if stats.numbers is None or not stats.n_samples:
            raise _nothing_to_learn(self.left_out)
        varying = np.flatnonzero(stats.numbers.varies)
        names = [self.numbers[column] for column in varying]
        for column in np.flatnonzero((self.special.n_codes > 0) & ~stats.numbers.varies).tolist():
            name = self.numbers[column]
            raise InputError(
                f"Column {name!r} has too few values besides its special codes to be a number. "
                f"Leave it out of {option('special')}."
            )
        special = SpecialCodes(self.special.codes, stats.code_counts / stats.n_samples)
        numeric = fit_numeric(
            sample,
            names,
            stats.numbers[varying],
            numbers,
            extrapolate=extrapolate,
            special=special[varying],
        )
        categories = self._fit_categories(stats)
        texts = tuple(self._fit_texts(stats, has_other_rows=stats.n_samples > sample.height))
        used = {*numeric.names, *categories.names, *(text.name for text in texts)}
        left_out = tuple(column for column in self.left_out if column.name not in used)
        if not used:
            raise _nothing_to_learn(left_out)
        return TableEncoder(numeric, categories, texts, left_out)

    @cached_property
    def _undecided(self) -> set[str]:
        return {column.name for column in self.left_out}

    def _fit_categories(self, stats: TableStats) -> CategoricalTerms:
        terms = categories_from_counts({name: stats.strings[name] for name in self.categories})
        is_decided = np.array([name not in self._undecided for name in terms.names], np.bool_)
        return terms[np.flatnonzero(is_decided | (terms.n_levels > 1))]

    def _fit_texts(self, stats: TableStats, *, has_other_rows: bool) -> Iterator[TextTerm]:
        for name in self.texts:
            frequencies = stats.strings[name]
            if name not in self._undecided or (has_other_rows and not frequencies.is_empty):
                yield TextTerm(name, text_encoder_from_frequencies(frequencies, stats.n_samples))


def plan_table(
    sample: pl.DataFrame,
    kinds: Mapping[str, str] | None = None,
    special: Mapping[str, Sequence[float]] | None = None,
) -> TablePlan:
    """Return the plan for a table, with each column's kind inferred from a sample of its rows.

    ``kinds`` overrides the inference for any column, with "number", "category" or "text".
    ``special`` has the sorted special codes of some numbers.
    """
    names: dict[FeatureKind, list[str]] = {"number": [], "category": [], "text": []}
    left_out = []
    given = cast(Mapping[str, FeatureKind], kinds or {})
    for name, kind in infer_kinds(sample, given).items():
        match kind:
            case "id" | "date":
                left_out.append(LeftOutColumn(name, kind))
            case "constant" | "empty":
                left_out.append(LeftOutColumn(name, kind))
                if sample[name].dtype != pl.String and given.get(name) != "category":
                    names["number"].append(name)
                else:
                    names["text" if given.get(name) == "text" else "category"].append(name)
            case _:
                names[kind].append(name)
    for name in special or ():
        if name not in names["number"]:
            raise _no_special_codes(name, sample)
    return TablePlan(
        tuple(names["number"]),
        tuple(names["category"]),
        tuple(names["text"]),
        tuple(left_out),
        SpecialCodes.of(names["number"], special or {}),
    )


def fit_table(
    frame: pl.DataFrame,
    *,
    numbers: NumberEncoding = "ramps",
    kinds: Mapping[str, str] | None = None,
    special: Mapping[str, Sequence[float]] | None = None,
    extrapolate: bool = False,
) -> tuple[TableEncoder, Matrix]:
    """Return an encoder fitted to a table in memory, and the table's features.

    ``kinds`` and ``special`` are as in `plan_table`. With ``extrapolate``, as suits a regression,
    ramps follow their trend beyond the training range.

    >>> frame = pl.DataFrame({"id": [1.0, 2, 3], "age": [20.0, 30, 60], "home": ["a", "b", "a"]})
    >>> encoder, features = fit_table(frame, numbers="scaled")
    >>> encoder.describe()
    ['Numbers: age', 'Categories: home', 'Left out as ids or row numbers: id']
    >>> encoder.feature_names(), features[1].tolist()
    (['age', 'home = a', 'home = b'], [0.25, 0.0, 1.0])
    """
    plan = plan_table(frame, kinds, special)
    # Tokenising is most of the work, so the same counts give the vocabulary and the features.
    tokenized = _tokenize(plan, frame)
    encoder = plan.fit(
        frame, _frame_statistics(plan, frame, tokenized), numbers, extrapolate=extrapolate
    )
    text_features = [
        term.encoder.transform_counts(tokenized.pop(term.name)) for term in encoder.texts
    ]
    return encoder, _join_features(encoder, frame, text_features)


def _tokenize(plan: TablePlan, frame: pl.DataFrame) -> dict[str, list[TokenCounts]]:
    return {name: count_tokens(frame[name]) for name in plan.texts}


def _frame_statistics(
    plan: TablePlan, frame: pl.DataFrame, tokenized: Mapping[str, Sequence[TokenCounts]]
) -> TableStats:
    numbers = NumericStats.of(plan.special.to_missing(frame, plan.numbers), plan.numbers)
    code_counts = plan.special.count(frame, plan.numbers)
    spellings = count_spellings(frame, plan.categories)
    frequencies = {name: document_frequencies(chunks) for name, chunks in tokenized.items()}
    return TableStats(frame.height, numbers, spellings | frequencies, code_counts)


def _join_features(
    encoder: TableEncoder, frame: pl.DataFrame, text_features: Iterable[Sparse]
) -> Matrix:
    """Return the features of all terms side by side."""
    if encoder.is_sparse:
        tabular = [terms.transform_sparse(frame) for _, terms in encoder.tabular]
        return csr_hstack([*tabular, *text_features])
    features = np.zeros((frame.height, encoder.n_features), encoder.numbers.dtype)
    for first, terms in encoder.tabular:
        terms.fill(frame, features[:, encoder.features_of(first, len(terms))])
    return features


def _no_special_codes(name: str, sample: pl.DataFrame) -> InputError:
    """Return the error for a column that has special codes, but is not planned as a number."""
    if name in sample.columns:
        return InputError(
            f"{option('special')} is for numbers, and {name!r} is not read as one. If it is one, "
            f"give {option('types', {name: 'number'})}."
        )
    close = get_close_matches(name, sample.columns, 1)
    advice = f"Did you mean {close[0]!r}?" if close else "Give a column's name."
    return InputError(
        f"{option('special')} names {name!r}, which is not a column to learn from. {advice}"
    )


def _nothing_to_learn(left_out: Sequence[LeftOutColumn]) -> InputError:
    causes = _describe_left_out(left_out) or ["The table has none besides the target"]
    return InputError(f"No column can be learned from. {'. '.join(causes)}.")


def _describe_left_out(columns: Sequence[LeftOutColumn]) -> list[str]:
    lines = []
    for reason, phrase in _LEFT_OUT_AS.items():
        if names := [column.name for column in columns if column.reason == reason]:
            lines.append(_list_names(f"Left out as {phrase}", names))
    return lines


def _list_names(heading: str, names: Sequence[str]) -> str:
    return f"{heading}: {', '.join(names)}"
