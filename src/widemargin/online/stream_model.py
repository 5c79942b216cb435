"""The weights of a stream's classes, in memory that follows the features seen.

A hashed or LIBSVM stream has room for far more features than it uses. One weight vector for all of
them is cheap and needs no lookup, so two classes have that. From the third class on, the vectors
hold only the features that have occurred. The steps are the same, to the bit.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from widemargin.core.labels import ABSENT_CLASS_SCORE, Classes
from widemargin.core.types import Floats, Integers
from widemargin.linear.compact_model import CompactLinearModel
from widemargin.linear.model import LinearModel
from widemargin.numerics.threads import ThreadPool
from widemargin.numerics.validation import as_unsorted_rows
from widemargin.online.model import OnlineModel
from widemargin.online.replay import ReplayBatch
from widemargin.online.training_set import TrainingSet


@dataclass(frozen=True, eq=False)
class StreamModel:
    """An `OnlineModel` over ``features``, in increasing order, or over all if that is None."""

    online_model: OnlineModel
    features: Integers | None
    n_features: int

    @property
    def n_outputs(self) -> int:
        return self.online_model.n_outputs

    @property
    def n_updates(self) -> int:
        return self.online_model.n_updates

    def covering(self, *matrices: csr_array) -> "StreamModel":
        """Return the model with a weight for each feature that occurs in these rows."""
        n_features = max(self.n_features, *(X.shape[1] for X in matrices))
        features = None
        n_stored = n_features
        positions: Integers | slice = slice(self.n_features)
        if self.features is not None:
            is_seen = np.zeros(n_features, bool)
            is_seen[self.features] = True
            for X in matrices:
                is_seen[X.indices] = True
            features = np.flatnonzero(is_seen)
            n_stored = len(features)
            positions = np.searchsorted(features, self.features)
        online_model = self.online_model
        if n_stored > online_model.n_features:
            online_model = online_model.with_features(n_stored, positions)
        return StreamModel(online_model, features, n_features)

    def with_classes(self, new_codes: Integers, n_classes: int) -> "StreamModel":
        """Return the model with classes added. It may then need `covering` again."""
        online_model = self.online_model
        features = self.features
        if features is None and n_classes > 2:
            features = online_model.trained_features()
            online_model = online_model.take_features(features)
        online_model = online_model.with_classes(new_codes, n_classes)
        return replace(self, online_model=online_model, features=features)

    def learn(self, batch: ReplayBatch, n_classes: int, pool: ThreadPool) -> Floats:
        """Take a batch's steps, and return each new row's scores from before its first."""
        X = batch.X if self.features is None else batch.X[:, self.features]
        classes = Classes(batch.class_codes, n_classes)
        rows = as_unsorted_rows(X)
        data = TrainingSet(rows, classes.signs_for_score, classes.n_scores, batch.sample_weight)
        return self.online_model.learn(data, batch.order, pool)[batch.first_visits]

    def predictor(self, absent_classes: Integers) -> LinearModel | CompactLinearModel:
        """Return a snapshot of the weights, which never predicts the ``absent_classes``."""
        stored = self.online_model.to_linear_model()
        stored.intercept[absent_classes] = ABSENT_CLASS_SCORE
        if self.features is None:
            return stored
        return CompactLinearModel(stored, self.features, self.n_features)
