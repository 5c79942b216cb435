"""Fit a table encoder.

A fit has three steps, whether the rows are in memory or in blocks:

1. `plan_table` infers each column's kind from a sample.
2. `TablePlan.statistics` collects ranges, missing values, categories and document frequencies
   from all rows. The statistics of separate blocks add up.
3. `TablePlan.fit` builds the terms from those statistics, with quantiles from the sample.

`fit_table` does all three, with the whole table as the sample.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from typing import cast, get_args

import numpy as np
import polars as pl

from widemargin.core.exceptions import InputError
from widemargin.core.options import option
from widemargin.core.types import Matrix
from widemargin.preprocessing.categorical import (
    CategoricalTerms,
    categories_from_counts,
    count_spellings,
)
from widemargin.preprocessing.column_kinds import FeatureKind, infer_kinds
from widemargin.preprocessing.column_stats import NumericStats, TableStats
from widemargin.preprocessing.knots import NumberEncoding, fit_numeric
from widemargin.preprocessing.special import SpecialCodes
from widemargin.preprocessing.table import LeftOutColumn, TableEncoder, describe_left_out
from widemargin.preprocessing.text import (
    TextTerm,
    document_frequencies,
    text_encoder_from_frequencies,
)
from widemargin.preprocessing.tokenizer import TokenCounts, count_tokens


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
                totals = frequencies.sorted_totals()
                yield TextTerm(name, text_encoder_from_frequencies(totals, stats.n_samples))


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
    return encoder, encoder.join_features(frame, text_features)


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
    causes = describe_left_out(left_out) or ["The table has none besides the target"]
    message = f"No column can be learned from. {'. '.join(causes)}."
    for column in left_out:
        if column.reason == "date":
            return InputError(
                f"{message} To use dates, give {option('types', {column.name: 'date'})}."
            )
        if column.reason == "id":
            as_text = option("types", {column.name: "text"})
            return InputError(f"{message} To use it, give {as_text}, or category or number.")
    return InputError(message)
