"""The confidence-weighted learner's model, in memory that follows the features seen."""

import math
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy.sparse import csr_array

from widemargin.core.labels import ABSENT_CLASS_SCORE
from widemargin.core.types import Floats, Integers
from widemargin.linear.compact_model import CompactLinearModel
from widemargin.linear.model import LinearModel
from widemargin.numerics.memory import require
from widemargin.numerics.threads import ThreadPool
from widemargin.online.confidence_steps import (
    INTERCEPT_VARIANCE,
    N_UPDATES,
    RUN_CLASS,
    UNSET,
    Settings,
    Steps,
    Weights,
    precision_per_row,
    take_steps,
)
from widemargin.online.replay import ReplayBatch

_MAX_NEW_CLASS_HANDICAP = 3.0  # in log-odds


@dataclass(frozen=True, eq=False)
class Confidence:
    """All that the learner knows besides its weights. The defaults are those before any row."""

    prior_variance: float
    """That of the score of a row whose features are all new."""
    squared_norm: float
    """That of a typical row, or 0 to take each row's own."""
    class_counts: Floats
    """The weight of each class's rows so far. Empty in a regression."""
    features: Integers = field(default_factory=lambda: np.arange(0))
    """Those whose variance is no longer the prior's."""
    variances: Floats = field(default_factory=lambda: np.empty(0))
    intercept_variance: float = 1.0
    mean_error: float = 0.0
    """In a regression, the mean absolute error of recent rows."""
    n_updates: int = 0
    run_class: int = -1
    run_chance: float = 1.0
    """Of so many rows in a row of ``run_class`` as the latest."""
    counts_at_decay: Floats = field(default_factory=lambda: np.empty(0))
    """The class counts for which the frozen weights were last scaled. Empty if none is frozen."""

    def __post_init__(self) -> None:
        if not (
            self.class_counts.ndim == self.features.ndim == 1
            and self.features.shape == self.variances.shape
            and (np.diff(self.features, prepend=-1) > 0).all()
        ):
            raise ValueError("the variances need one feature each, in order")
        at_decay = self.counts_at_decay
        if at_decay.shape != (0,) and not (
            at_decay.shape == self.class_counts.shape and at_decay.min() >= 0 and at_decay.any()
        ):
            raise ValueError("the counts for the decay of frozen weights do not match the classes")
        numbers = [self.squared_norm, self.intercept_variance, self.mean_error, self.n_updates]
        if not (
            self.prior_variance > 0
            and (np.hstack([numbers, self.class_counts, self.variances]) >= 0).all()
            and self.n_updates < 2**62
        ):
            raise ValueError("a variance or a count is out of range")


class ConfidenceWeightedModel:
    """A linear model with a variance for each feature, which learning changes in place.

    Parameters
    ----------
    predictor : LinearModel or CompactLinearModel
        The weights to start from.
    confidence : Confidence
    slope, offset : float
        The log-odds are slope × score + offset.
    frozen : range
        The features whose weights take no steps. They decay as the rows that are learnt add up.
    dtype : float32 or float64
        That of the weights and variances.
    """

    def __init__(
        self,
        predictor: LinearModel | CompactLinearModel,
        confidence: Confidence,
        slope: float = 1.0,
        offset: float = 0.0,
        frozen: range = range(0),
        dtype: DTypeLike = np.float64,
    ) -> None:
        if isinstance(predictor, LinearModel):
            predictor = CompactLinearModel.of(predictor)
        features = np.union1d(np.union1d(predictor.features, confidence.features), frozen)
        slots = np.zeros(predictor.n_features, np.int32)
        slots[features.astype(np.int64)] = np.arange(1, len(features) + 1)
        table = _empty_table(len(features) + 1, predictor.n_scores, dtype)
        table[slots[predictor.features], 1:] = predictor.stored.coef.T
        table[slots[confidence.features], 0] = confidence.variances
        table[slots[frozen.start : frozen.stop], 0] = 0
        scalars = [
            confidence.intercept_variance,
            confidence.mean_error,
            confidence.n_updates,
            confidence.run_class,
            confidence.run_chance,
        ]
        intercept = predictor.stored.intercept.copy()
        self._weights = Weights(
            slots,
            table,
            intercept,
            confidence.class_counts.copy(),
            confidence.counts_at_decay.copy(),
            np.array(scalars, np.float64),
        )
        self._settings = Settings(confidence.prior_variance, confidence.squared_norm, slope, offset)
        self._n_slots = len(table)

    @property
    def n_features(self) -> int:
        return len(self._weights.slots)

    @property
    def n_outputs(self) -> int:
        return len(self._weights.intercept)

    @property
    def n_updates(self) -> int:
        return int(self._weights.scalars[N_UPDATES])

    def covering(self, *matrices: csr_array) -> Self:
        """Make room for the features of these rows."""
        if (n_new := max(X.shape[1] for X in matrices) - self.n_features) > 0:
            self._weights = self._weights._replace(slots=np.pad(self._weights.slots, (0, n_new)))
        return self

    def with_classes(self, new_codes: Integers, n_classes: int) -> Self:
        """Add a class. ``new_codes`` has the new code of each old one.

        It starts as the mean of the others, with lower odds, so that it takes little from them.
        """
        code = int(np.setdiff1d(np.arange(n_classes), new_codes)[0])
        weights = self._weights
        table, intercept = weights.table, weights.intercept
        slope = self._settings.slope
        if n_classes == 3:  # each of two classes gets half of the difference between them
            table = table[:, [0, 1, 1]] * np.array([1, -0.5, 0.5], table.dtype)
            intercept = (intercept + self._settings.offset / slope) * [-0.5, 0.5]
            self._settings = self._settings._replace(offset=0.0)
        if n_classes > 2:
            _check_memory(len(table), n_classes)
            is_present = intercept != ABSENT_CLASS_SCORE
            handicap = min(math.log1p(weights.class_counts.mean()), _MAX_NEW_CLASS_HANDICAP)
            handicap *= bool(weights.scalars[INTERCEPT_VARIANCE])  # or else there is no intercept
            mean = table[:, 1:].mean(axis=1, where=is_present)
            table = np.ascontiguousarray(np.insert(table, code + 1, mean, axis=1))
            intercept = np.insert(intercept, code, intercept[is_present].mean() - handicap / slope)
        weights.scalars[RUN_CLASS] = -1
        counts = np.insert(weights.class_counts, code, 0)
        if len(weights.counts_at_decay):
            weights = weights._replace(counts_at_decay=np.insert(weights.counts_at_decay, code, 0))
        self._weights = weights._replace(table=table, intercept=intercept, class_counts=counts)
        return self

    def learn(self, batch: ReplayBatch, n_classes: int, pool: ThreadPool) -> Floats:
        """Take a batch's steps, and return each new row's scores from before its first."""
        y = batch.class_codes.astype(np.float64)
        X, _, sample_weight, order, first_visits = batch
        new_classes = y[order[first_visits]].repeat(np.diff(first_visits, append=len(order)))
        ends_replay = y[order] == new_classes
        ends_replay[first_visits] = False
        return self._take_steps(X, y, sample_weight, order, ends_replay)[first_visits]

    def train(self, X: csr_array, y: Floats, sample_weight: Floats) -> Floats:
        """Take a step on each row in turn, and return its scores from before that step."""
        return self._take_steps(X, y, sample_weight, np.arange(len(y)), np.zeros(len(y), bool))

    def _take_steps(
        self,
        X: csr_array,
        y: Floats,
        sample_weight: Floats,
        order: Integers,
        ends_replay: NDArray[np.bool_],
    ) -> Floats:
        assert X.shape[1] <= self.n_features
        steps = Steps(X.indptr, X.indices, X.data, y, sample_weight, order, ends_replay)
        precision = precision_per_row(len(self._weights.class_counts))
        scores = np.empty((len(order), self.n_outputs))
        direction = np.empty(self.n_outputs)
        position = 0
        while True:
            position, self._n_slots = take_steps(
                self._weights,
                steps,
                self._settings,
                precision,
                position,
                self._n_slots,
                scores,
                direction,
            )
            if position == len(order):
                return scores
            used = self._weights.table
            table = _empty_table(3 * len(used) // 2 + 1, self.n_outputs, used.dtype)
            table[: len(used)] = used
            self._weights = self._weights._replace(table=table)

    def predictor(self, absent_classes: Integers) -> LinearModel | CompactLinearModel:
        """Return a snapshot of the weights, which never predicts the ``absent_classes``."""
        slots, table, intercept, *_ = self._weights
        features = np.flatnonzero(slots)
        stored = LinearModel(table[slots[features], 1:].T.astype(np.float64, "C"), intercept.copy())
        stored.intercept[absent_classes] = ABSENT_CLASS_SCORE
        if len(features) == self.n_features:
            return stored
        return CompactLinearModel(stored, features, self.n_features)

    def confidence(self) -> Confidence:
        """Return a snapshot of the variances and the counts."""
        slots, table, _, counts, counts_at_decay, scalars = self._weights
        features = np.flatnonzero(slots)
        features = features[table[slots[features], 0] > 0]
        intercept_variance, mean_error, n_updates, run_class, run_chance = scalars.tolist()
        return Confidence(
            self._settings.prior_variance,
            self._settings.squared_norm,
            counts.copy(),
            features,
            table[slots[features], 0].astype(np.float64),
            intercept_variance,
            mean_error,
            int(n_updates),
            int(run_class),
            run_chance,
            counts_at_decay.copy(),
        )


def _empty_table(n_rows: int, n_outputs: int, dtype: DTypeLike) -> NDArray[np.floating[Any]]:
    _check_memory(n_rows, n_outputs)
    table = np.zeros((n_rows, 1 + n_outputs), dtype)
    table[:, 0] = UNSET
    return table


def _check_memory(n_rows: int, n_outputs: int) -> None:
    job = f"Learning {n_outputs:,} weight vectors of {n_rows:,} features"
    require(8 * n_rows * (1 + n_outputs), job, "Use fewer columns or classes.")
