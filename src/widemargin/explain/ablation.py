"""Ablation: the change in a model's scores when only some features change.

Linear models and boosted stumps are additive over features, so a group of features can be scored
alone, and the contributions sum to the score. Any other model is evaluated with and without the
change.
"""

from functools import cached_property

import numpy as np
from scipy.sparse import csr_array, hstack

from widemargin.boosting.model import BoostedModel
from widemargin.boosting.scorecard import Scorecard
from widemargin.boosting.tree_ensemble import TreeEnsemble
from widemargin.core.types import Floats, Integers, Matrix
from widemargin.explain.protocols import ExplainableModel
from widemargin.linear.compact_model import CompactLinearModel
from widemargin.linear.model import LinearModel
from widemargin.preprocessing.table import TableEncoder


class Ablation:
    """Measures the effects of features on a model's scores.

    Attributes
    ----------
    table : TableEncoder or None
        The model's encoder, unless it hashes or reads LIBSVM files.
    reference : matrix of shape (1, n_features)
        The features of the row from which effects are measured: the encoder's reference row, or
        else zeros.
    reference_scores : ndarray of shape (1, n_scores)
    """

    def __init__(self, model: ExplainableModel) -> None:
        self._predictor = model.predictor
        self.table = model.encoder if isinstance(model.encoder, TableEncoder) else None
        self.reference: Matrix = (
            self.table.transform(self.table.reference_row()) if self.table else self._zero_row
        )
        self.reference_scores = self._predictor.scores(self.reference)

    @cached_property
    def stumps(self) -> Scorecard | None:
        """The model as a step function of each feature, if it is made of boosted stumps."""
        ensemble = self._predictor.ensemble if isinstance(self._predictor, BoostedModel) else None
        return ensemble.scorecard if isinstance(ensemble, TreeEnsemble) else None

    @property
    def is_additive(self) -> bool:
        is_linear = isinstance(self._predictor, LinearModel | CompactLinearModel)
        return is_linear or self.stumps is not None

    def replacement_effects(self, X: Matrix, features: slice, replacement: Matrix) -> Floats:
        """Return the change in each row's scores when ``X[:, features]`` is replaced.

        Either ``X`` or ``replacement`` may be a single row, which is then broadcast.
        """
        if self.is_additive:
            before = self._scores_alone(X[:, features], features)
            return self._scores_alone(replacement, features) - before
        rows = np.arange(max(X.shape[0], replacement.shape[0]))
        changed = X[rows % X.shape[0]]
        replacement = replacement[rows % replacement.shape[0]]
        if isinstance(changed, np.ndarray):
            is_dense = isinstance(replacement, np.ndarray)
            changed[:, features] = replacement if is_dense else csr_array(replacement).toarray()
        else:
            left = changed[:, : features.start]
            right = changed[:, features.stop :]
            changed = hstack((left, csr_array(replacement), right), format="csr")
        return self._predictor.scores(changed) - self._predictor.scores(X)

    def removal_effects(
        self, X: Matrix, rows: Integers, features: Integers, values: Floats
    ) -> Floats:
        """Return the scores that are lost by removing each of some entries of X from its row."""
        entries = _one_entry_rows(features, values, X.shape[1])
        if self.is_additive or not len(features):
            return self._additive_effects(entries)
        scores = self._predictor.scores(X)
        return np.asarray(scores[rows] - self._predictor.scores(X[rows] - entries))

    def unit_effects(self, features: Integers) -> Floats:
        """Return the scores that the reference row gains from adding 1 to each of some features."""
        entries = _one_entry_rows(features, np.ones(len(features)), self.reference.shape[1])
        if self.is_additive or not len(features):
            return self._additive_effects(entries)
        changed = self.reference[np.zeros_like(features)] + entries
        return self._predictor.scores(changed) - self.reference_scores

    def _additive_effects(self, entries: Matrix) -> Floats:
        if not entries.shape[0]:
            return np.empty((0, self._predictor.n_scores))
        return self._predictor.scores(entries) - self._predictor.scores(self._zero_row)

    def _scores_alone(self, block: Matrix, features: slice) -> Floats:
        """Return the scores of rows that have a block at ``features`` and zeros elsewhere."""
        part = csr_array(block)
        shape = (block.shape[0], self._predictor.n_features)
        rows = csr_array((part.data, part.indices + features.start, part.indptr), shape)
        return self._predictor.scores(rows)

    @cached_property
    def _zero_row(self) -> Matrix:
        return csr_array((1, self._predictor.n_features))


def _one_entry_rows(features: Integers, values: Floats, n_features: int) -> Matrix:
    """Return the sparse matrix whose row k has only ``values[k]``, at ``features[k]``."""
    indptr = np.arange(len(features) + 1)
    return csr_array((values, features, indptr), (len(features), n_features))
