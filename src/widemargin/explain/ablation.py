"""Ask a model what some features do to its scores.

Planes and stumps are sums over features, so a part can be scored alone, and the parts add up. Any
other model is asked what would change if only that part did.
"""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array, hstack

from widemargin.boosting.model import BoostedModel
from widemargin.boosting.scorecard import Scorecard
from widemargin.boosting.tree_ensemble import TreeEnsemble
from widemargin.core.types import Floats, Integers
from widemargin.inference.model import TrainedModel
from widemargin.linear.model import LinearModel
from widemargin.preprocessing.table import TableEncoder

BASE = "(base)"


class Ablation:
    def __init__(self, trained: TrainedModel) -> None:
        self._model, encoder = trained.predictor, trained.encoder
        self.table = encoder if isinstance(encoder, TableEncoder) else None
        self.typical: Any = (
            self.table.transform(self.table.typical()) if self.table else self._nothing
        )
        """The features of the row against which all others are told."""
        self.base = self._model.scores(self.typical)

    @cached_property
    def stumps(self) -> Scorecard | None:
        forest = self._model.ensemble if isinstance(self._model, BoostedModel) else None
        return forest.scorecard if isinstance(forest, TreeEnsemble) else None

    @property
    def is_additive(self) -> bool:
        return isinstance(self._model, LinearModel) or self.stumps is not None

    def swap(self, X: Any, span: slice, block: Any) -> Floats:
        """Return what rows gain when a block replaces some features. Either may be a single row."""
        if self.is_additive:
            return self._alone(block, span) - self._alone(X[:, span], span)
        height = max(X.shape[0], block.shape[0])
        rows, block = (part[np.arange(height) % part.shape[0]] for part in (X, block))
        if isinstance(rows, np.ndarray):
            rows[:, span] = block
        else:
            parts = rows[:, : span.start], csr_array(block), rows[:, span.stop :]
            rows = hstack(parts, format="csr")
        return self._model.scores(rows) - self._model.scores(X)

    def worth(self, features: Integers, values: Floats, X: Any, rows: Integers | None) -> Floats:
        """Return what each entry is worth to its row of X, or with no ``rows`` to X's only one."""
        if not len(features):
            return np.empty((0, self._model.n_scores))
        starts = np.arange(len(features) + 1)
        entries = csr_array((values, features, starts), (len(features), X.shape[1]))
        if self.is_additive:
            return self._model.scores(entries) - self._model.scores(self._nothing)
        scores = self._model.scores(X)
        if rows is None:
            return self._model.scores(X[np.zeros_like(features)] + entries) - scores
        return np.asarray(scores[rows] - self._model.scores(X[rows] - entries))

    def _alone(self, block: Any, span: slice) -> Floats:
        part = csr_array(block)
        shape = block.shape[0], self._model.n_features
        return self._model.scores(
            csr_array((part.data, part.indices + span.start, part.indptr), shape)
        )

    @cached_property
    def _nothing(self) -> Any:
        return csr_array((1, self._model.n_features))
