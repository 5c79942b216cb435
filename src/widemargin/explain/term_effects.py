"""The effect of each term on a model's points, with all other terms at the reference row.

For an additive model these are its shape functions, as in a generalised additive model.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

import numpy as np
import polars as pl

from widemargin.core.exceptions import InputError
from widemargin.core.types import Floats, Integers
from widemargin.explain.ablation import Ablation
from widemargin.explain.output import format_values
from widemargin.explain.protocols import ExplainableModel
from widemargin.preprocessing.numeric import NumericTerms
from widemargin.preprocessing.ragged import run_of_entries, run_starts, run_sums
from widemargin.preprocessing.sparse import csr_from_dense
from widemargin.preprocessing.stacking import blocks
from widemargin.preprocessing.terms import Probes, TabularTerms
from widemargin.preprocessing.text import TextTerm

MAX_PROBED_FEATURES = 2000
"""How many tokens or LIBSVM features are tried on a model that is not additive."""

_PROBES_PER_TERM = 50


class TermEffects:
    """Computes points relative to the reference row, as arrays of shape (n_values, n_labels).

    Attributes
    ----------
    ablation : Ablation
    labels : list of str or None
        The label of each score, or None for a regression target.
    base : ndarray of shape (1, n_labels)
        The points of the reference row.
    """

    def __init__(self, model: ExplainableModel) -> None:
        self.ablation = Ablation(model)
        if model.encoder is not None and self.ablation.table is None:
            raise InputError(
                "A model that learn started has hashed features, so it has no scorecard. Give a "
                "file to explain its rows."
            )
        self.labels, self._scale, offset = model.task.units()
        self.base = self._scale * self.ablation.reference_scores + offset
        self._table = self.ablation.table

    @cached_property
    def importances(self) -> Floats:
        """The mean absolute deviation of each tabular term's points over the training rows."""
        importances = np.empty(self._table.n_tabular if self._table else 0)
        for first, terms in self._blocks():
            probes, weights = terms.training_distribution()
            points = self.points(first, probes)
            starts = run_starts(np.bincount(probes.terms))
            weights = weights / run_sums(weights, starts)[probes.terms]
            means = run_sums(weights[:, None] * points, starts)
            deviations = np.abs(points - means[probes.terms]).mean(axis=1)
            importances[first : first + len(terms)] = run_sums(weights * deviations, starts)
        return importances

    @property
    def ranking(self) -> Integers:
        """The tabular terms, the most important first."""
        return np.argsort(-self.importances, kind="stable")

    def points(self, first_term: int, probes: Probes) -> Floats:
        """Return the points of some probes, whose terms are numbered from ``first_term``."""
        return self._scale * self.ablation.probe_effects(first_term, probes) + 0.0  # −0 becomes 0

    def tabulate(self) -> tuple[Integers, pl.Series, Floats]:
        """Return values or intervals that describe each tabular term's whole effect.

        Each comes with its term and its points, and the most important term comes first.
        """
        parts = [self._tabulate(first, terms) for first, terms in self._blocks()]
        terms, values, points = zip(*parts, strict=True)
        order = self.ranking.argsort()[np.concatenate(terms)].argsort(kind="stable")
        return np.concatenate(terms)[order], pl.concat(values)[order], np.vstack(points)[order]

    def stump_intervals(self, feature: int) -> tuple[tuple[str, ...], Floats]:
        """Return the intervals of one feature of boosted stumps, with points relative to 0."""
        intervals = self._stump_intervals.get(feature, [("any value", np.zeros(len(self.labels)))])
        names, points = zip(*intervals, strict=True)
        return names, self._scale * np.array(points)

    def token_points(self, term: TextTerm, features: slice) -> tuple[pl.Series, Floats]:
        """Return a vocabulary's tokens and their points, with what `learn` has added to words."""
        tokens, points = self._trained_points(term, features)
        if self._table and self._table.hashed:
            words = tokens.set(tokens.str.contains(" "), "").alias(term.name)
            points += self._scale * self.ablation.additive_effects(
                self._table.hashed_features(words)
            )
        return tokens, points

    def _trained_points(self, term: TextTerm, features: slice) -> tuple[pl.Series, Floats]:
        """Return tokens, and the points of a text that consists of each alone."""
        encoder = term.encoder
        if encoder.is_char_ngram.any():  # only a linear model has them
            is_pair = encoder.vocabulary.str.contains(" ", literal=True).to_numpy()
            words = encoder.vocabulary.filter(~(encoder.is_char_ngram | is_pair))
            points = self.unit_points(np.arange(features.start, features.stop))
            return words, np.asarray(encoder.transform(words) @ points)
        if self.ablation.is_additive:
            tokens = np.arange(term.n_features)
        else:
            tokens = np.sort(term.encoder.idf.argsort(kind="stable")[:MAX_PROBED_FEATURES])
        return term.encoder.vocabulary.gather(tokens), self.unit_points(tokens + features.start)

    def unit_points(self, features: Integers) -> Floats:
        """Return the points of adding 1 to each of some features."""
        return self._scale * self.ablation.unit_effects(features)

    @cached_property
    def _stump_intervals(self) -> dict[int, list[tuple[str, Floats]]]:
        intervals = defaultdict(list)
        for feature, name, points in self.ablation.stumps.bins() if self.ablation.stumps else ():
            intervals[feature].append((name, points))
        return intervals

    def _blocks(self) -> Iterator[tuple[int, TabularTerms]]:
        """Yield the tabular terms a bounded number at a time, with the number of the first."""
        for first, terms in self._table.tabular if self._table else ():
            for block in blocks(len(terms), _PROBES_PER_TERM):
                yield first + block.start, terms[block]

    def _tabulate(self, first: int, terms: TabularTerms) -> tuple[Integers, pl.Series, Floats]:
        if self.ablation.stumps and isinstance(terms, NumericTerms):
            return self._tabulate_stumps(first, terms)
        probes = terms.grid(fine=not self.ablation.is_additive)
        return first + probes.terms, _format_probes(terms, probes), self.points(first, probes)

    def _tabulate_stumps(
        self, first: int, terms: NumericTerms
    ) -> tuple[Integers, pl.Series, Floats]:
        """Return the intervals of each number's raw feature, and then the special codes."""
        assert self._table is not None
        raw_features = self._table.starts[first : first + len(terms)].tolist()
        names, points = zip(*map(self.stump_intervals, raw_features), strict=True)
        members = run_of_entries(np.array([len(own) for own in names]))
        values = pl.Series([name for own in names for name in own])
        # The points of intervals are measured from features of 0.
        zeros = csr_from_dense(np.zeros((len(terms), terms.n_features)))
        offsets = self.points(first, Probes(np.arange(len(terms)), pl.Series(), zeros))
        is_code = ~np.isnan(terms.special.codes)
        codes = terms.probes(is_code.nonzero()[0], terms.special.codes[is_code])
        return (
            first + np.concatenate([members, codes.terms]),
            pl.concat([values, _format_probes(terms, codes)]),
            np.vstack([np.vstack(points) + offsets[members], self.points(first, codes)]),
        )


def _format_probes(terms: TabularTerms, probes: Probes) -> pl.Series:
    """Return the values of some probes as strings, which tell a special code from a knot."""
    values = format_values(probes.values)
    if not isinstance(terms, NumericTerms):
        return values
    is_code = terms.special[probes.terms].find(probes.values.to_numpy()[:, None])[:, 0] >= 0
    return values.zip_with(pl.Series(~is_code), "special code " + values)
