"""Ablation: the change in a model's scores when only some features change.

Linear models and boosted stumps are additive over features, so a group of features can be scored
alone, and the contributions sum to the score. Any other model is evaluated with and without the
change.
"""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from scipy.sparse import csr_array, hstack

from widemargin.core.types import Floats, Integers, Matrix
from widemargin.explain.protocols import ExplainableModel
from widemargin.linear.compact_model import CompactLinearModel
from widemargin.linear.model import LinearModel
from widemargin.preprocessing.ragged import run_of_entries
from widemargin.preprocessing.sparse import csr_from_rows
from widemargin.preprocessing.table import TableEncoder
from widemargin.preprocessing.terms import Probes
from widemargin.tasks.batch import ScoredBatch

if TYPE_CHECKING:
    from widemargin.boosting.scorecard import Scorecard
    from widemargin.boosting.tree_ensemble import TreeEnsemble


class Ablation:
    """Measures the effects of features on a model's scores.

    Attributes
    ----------
    table : TableEncoder or None
        The model's encoder, unless it hashes or reads LIBSVM files.
    """

    def __init__(self, model: ExplainableModel) -> None:
        self._predictor = model.predictor
        self._is_linear = isinstance(model.predictor, LinearModel | CompactLinearModel)
        self.table = model.encoder if isinstance(model.encoder, TableEncoder) else None

    @cached_property
    def reference(self) -> Matrix:
        """The row of features from which effects are measured: a table's typical one, or zeros."""
        return self.table.reference_features() if self.table else self._zero_row

    @cached_property
    def reference_scores(self) -> Floats:
        return self._predictor.scores(self.reference)

    @cached_property
    def stumps(self) -> "Scorecard | None":
        """The model as a step function of each feature, if it is made of boosted stumps."""
        return None if self._trees is None else self._trees.scorecard

    @property
    def is_additive(self) -> bool:
        return self._is_linear or self.stumps is not None

    def term_contributions(self, batch: ScoredBatch) -> Floats:
        """Return the scores lost by giving each tabular term of each row its reference value.

        Their shape is (n_samples, n_terms, n_scores).
        """
        assert self.table is not None
        X = batch.features
        if X is None:
            linear = self._predictor
            assert isinstance(linear, LinearModel)
            by_term = self.table.linear_scores(batch.inputs, linear.coef).swapaxes(0, 1)
            return by_term + (linear.intercept - self._reference_by_term)
        if self.is_additive:
            return self._scores_by_term(X) - self._reference_by_term
        effects = np.zeros((X.shape[0], self.table.n_tabular, self._predictor.n_scores))
        scores = self._predictor.scores(X)
        for term in self._used_terms(np.arange(self.table.n_tabular)):
            features = self.table.features_of(term)
            changed = _replace_features(X, features, self.reference[:, features])
            effects[:, term] = scores - self._predictor.scores(changed)
        return effects

    def probe_effects(self, first_term: int, probes: Probes) -> Floats:
        """Return the scores that the reference row gains from each probe's value.

        The probes number their terms, and their features, from those of ``first_term``.
        """
        assert self.table is not None
        terms = first_term + probes.terms
        own = probes.features
        indices = own.indices + self.table.features_of(first_term).start
        rows = csr_array((own.data, indices, own.indptr), (len(terms), self.table.n_features))
        if self.is_additive:
            return self._predictor.scores(rows) - self._reference_by_term[terms]
        effects = np.zeros((len(terms), self._predictor.n_scores))
        for term in self._used_terms(np.unique(terms)):
            chosen = slice(*terms.searchsorted([term, term + 1]))
            features = self.table.features_of(term)
            changed = _replace_features(self.reference, features, rows[chosen, features])
            effects[chosen] = self._predictor.scores(changed) - self.reference_scores
        return effects

    def removal_effects(
        self, X: Matrix, rows: Integers, features: Integers, values: Floats
    ) -> Floats:
        """Return the scores that are lost by removing each of some entries of X from its row."""
        entries = _one_entry_rows(features, values, X.shape[1])
        if self.is_additive or not len(features):
            return self.additive_effects(entries)
        scores = self._predictor.scores(X)
        return np.asarray(scores[rows] - self._predictor.scores(X[rows] - entries))

    def unit_effects(self, features: Integers) -> Floats:
        """Return the scores that the reference row gains from adding 1 to each of some features."""
        entries = _one_entry_rows(features, np.ones(len(features)), self.reference.shape[1])
        if self.is_additive or not len(features):
            return self.additive_effects(entries)
        changed = self.reference[np.zeros_like(features)] + entries
        return self._predictor.scores(changed) - self.reference_scores

    def additive_effects(self, entries: Matrix) -> Floats:
        """Return what each row of features adds to the scores of an additive model."""
        if not entries.shape[0]:
            return np.empty((0, self._predictor.n_scores))
        return self._predictor.scores(entries) - self._predictor.scores(self._zero_row)

    def _scores_by_term(self, X: Matrix) -> Floats:
        """Return for each row and tabular term the scores of its features, with zeros elsewhere."""
        assert self.table is not None
        n_terms = self.table.n_tabular
        entries = csr_array(X[:, self.table.features_of(0, n_terms)])
        entries.sort_indices()
        terms = run_of_entries(np.diff(self.table.starts[: n_terms + 1]))[entries.indices]
        pairs = run_of_entries(np.diff(entries.indptr)) * n_terms + terms
        lengths = np.bincount(pairs, minlength=X.shape[0] * n_terms)
        parts = csr_from_rows(entries.data, entries.indices, lengths, X.shape[1])
        return self._predictor.scores(parts).reshape(X.shape[0], n_terms, -1)

    @cached_property
    def _reference_by_term(self) -> Floats:
        return self._scores_by_term(self.reference).squeeze(axis=0)

    @cached_property
    def _trees(self) -> "TreeEnsemble | None":
        if self._is_linear:  # which spares it the import of the compiler
            return None
        from widemargin.boosting.model import BoostedModel
        from widemargin.boosting.tree_ensemble import TreeEnsemble

        ensemble = self._predictor.ensemble if isinstance(self._predictor, BoostedModel) else None
        return ensemble if isinstance(ensemble, TreeEnsemble) else None

    def _used_terms(self, terms: Integers) -> Integers:
        """Leave out the terms on which no tree splits."""
        if self.table is None or self._trees is None:
            return terms
        split = self.table.starts.searchsorted(self._trees.features, "right") - 1
        return np.intersect1d(terms, split)

    @cached_property
    def _zero_row(self) -> Matrix:
        return csr_array((1, self._predictor.n_features))


def _replace_features(X: Matrix, features: slice, replacement: Matrix) -> Matrix:
    """Return a copy of X with other ``X[:, features]``. Either may be a single row to broadcast."""
    rows = np.arange(max(X.shape[0], replacement.shape[0]))
    changed = X[rows % X.shape[0]]
    replacement = replacement[rows % replacement.shape[0]]
    if isinstance(changed, np.ndarray):
        is_dense = isinstance(replacement, np.ndarray)
        changed[:, features] = replacement if is_dense else csr_array(replacement).toarray()
        return changed
    left = changed[:, : features.start]
    right = changed[:, features.stop :]
    return hstack((left, csr_array(replacement), right), format="csr")


def _one_entry_rows(features: Integers, values: Floats, n_features: int) -> Matrix:
    """Return the sparse matrix whose row k has only ``values[k]``, at ``features[k]``."""
    indptr = np.arange(len(features) + 1)
    return csr_array((values, features, indptr), (len(features), n_features))
