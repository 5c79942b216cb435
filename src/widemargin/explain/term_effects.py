"""The effect of each term on a model's points, with all other terms at the reference row.

For an additive model these are its shape functions, as in a generalised additive model.
"""

from collections import defaultdict
from functools import cached_property

import numpy as np
import polars as pl

from widemargin.core.exceptions import InputError
from widemargin.core.types import Floats, Integers
from widemargin.explain.ablation import Ablation
from widemargin.explain.output import format_rows
from widemargin.explain.protocols import ExplainableModel
from widemargin.preprocessing.hashing import HashEncoder
from widemargin.preprocessing.numeric import NumericTerm
from widemargin.preprocessing.terms import TabularTerm
from widemargin.preprocessing.text import TextTerm

MAX_PROBED_FEATURES = 2000
"""How many tokens or LIBSVM features are tried on a model that is not additive."""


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
        if isinstance(model.encoder, HashEncoder):
            raise InputError(
                "A model that learn started has hashed features, so it has no scorecard. Give a "
                "file to explain its rows."
            )
        self.ablation = Ablation(model)
        self.labels, self._scale, offset = model.task.units()
        self.base = self._scale * self.ablation.reference_scores + offset
        self._table = self.ablation.table
        self._feature_slices = self._table.feature_slices if self._table else {}

    @cached_property
    def ranking(self) -> list[tuple[TabularTerm, float]]:
        """The tabular terms with their importances, the most important first."""
        terms = self._table.tabular_terms if self._table else ()
        importances = [(term, self._importance(term)) for term in terms]
        return sorted(importances, key=lambda pair: -pair[1])

    def points(self, term: TabularTerm, values: pl.DataFrame) -> Floats:
        """Return the points of each row of values of a term's columns."""
        effects = self.ablation.replacement_effects(
            self.ablation.reference,
            self._feature_slices[term.name],
            term.transform(values, allow_sparse=True),
        )
        return self._scale * effects + 0.0  # turns −0 into 0

    def tabulate(self, term: TabularTerm) -> tuple[pl.Series, Floats]:
        """Return values or intervals that describe a term's whole effect, and their points."""
        if self.ablation.stumps and isinstance(term, NumericTerm):
            intervals, points = self.stump_intervals(self._feature_slices[term.name].start)
            return intervals, points + self.points(term, pl.DataFrame({term.name: [0.0]}))
        values = term.grid(fine=not self.ablation.is_additive)
        return format_rows(values), self.points(term, values)

    def stump_intervals(self, feature: int) -> tuple[pl.Series, Floats]:
        """Return the intervals of one feature of boosted stumps, with points relative to 0."""
        intervals = self._stump_intervals.get(feature, [("any value", np.zeros(len(self.labels)))])
        names, points = zip(*intervals, strict=True)
        return pl.Series(names), self._scale * np.array(points)

    def token_points(self, term: TextTerm) -> tuple[pl.Series, Floats]:
        """Return tokens, and the points of a text that consists of each alone."""
        if self.ablation.is_additive:
            tokens = np.arange(term.n_features)
        else:
            tokens = np.sort(term.encoder.idf.argsort(kind="stable")[:MAX_PROBED_FEATURES])
        features = tokens + self._feature_slices[term.name].start
        return term.encoder.vocabulary.gather(tokens), self.unit_points(features)

    def unit_points(self, features: Integers) -> Floats:
        """Return the points of adding 1 to each of some features."""
        return self._scale * self.ablation.unit_effects(features)

    @cached_property
    def _stump_intervals(self) -> dict[int, list[tuple[str, Floats]]]:
        intervals = defaultdict(list)
        for feature, name, points in self.ablation.stumps.bins() if self.ablation.stumps else ():
            intervals[feature].append((name, points))
        return intervals

    def _importance(self, term: TabularTerm) -> float:
        """Return the mean absolute deviation of a term's points over the training rows."""
        values, weights = term.training_distribution()
        points = self.points(term, values)
        deviations = np.abs(points - np.average(points, axis=0, weights=weights))
        return float(np.average(deviations.mean(axis=1), weights=weights))
