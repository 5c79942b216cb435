"""Progressive validation: predict each row of a stream, and then train on it.

Nothing here depends on where one batch ends and the next begins, so stopping, saving and resuming
gives the same bits as one uninterrupted run.
"""

import logging
from dataclasses import replace

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from widemargin.core.certificates import StreamCertificate
from widemargin.core.exceptions import InputError, ModelFileError
from widemargin.core.labels import ABSENT_CLASS_SCORE, decide, too_many_classes
from widemargin.core.options import option
from widemargin.core.types import Floats, Integers, Matrix
from widemargin.inference.model import TrainedModel
from widemargin.linear.compact_model import CompactLinearModel
from widemargin.linear.model import LinearModel
from widemargin.numerics.threads import ThreadPool
from widemargin.online.confidence_weighted import Confidence, ConfidenceWeightedModel
from widemargin.online.model import OnlineModel
from widemargin.online.replay import CAPACITY, SMALL_CAPACITY, ReplayBuffer
from widemargin.online.stream_model import StreamModel
from widemargin.online.weights import UpdateRule
from widemargin.pipeline.confidence import resume
from widemargin.pipeline.progressive_score import ProgressiveScore
from widemargin.preprocessing.table import TableEncoder
from widemargin.serialization.online_state import OnlineState
from widemargin.tasks.base import Task
from widemargin.tasks.calibration import Calibration, calibrate
from widemargin.tasks.classification import Classification, rarer_of_two
from widemargin.tasks.labels import UNKNOWN, look_like_ids

MAX_STREAM_CLASSES = 1000

_CALIBRATION_WINDOW = 2000  # the number of recent predictions to which probabilities are fitted
_MAX_SCORES = 2**20  # rows × outputs in one call of the update rule
_NO_LABEL = -1
_NEW_CLASS = "A new class: %r"

_log = logging.getLogger(__name__)


class ProgressiveValidation:
    """Trains a model on a stream, and counts the mistakes of its predictions along the way.

    Parameters
    ----------
    model : TrainedModel
        A linear classifier. It is not modified.
    state : OnlineState
        Its online state.
    is_untrained : bool
        Whether the model has yet to see a row. It then knows only the first row's label, so its
        prediction for that row counts as a mistake.

    Attributes
    ----------
    initial_model : TrainedModel
        The model before this run, whose encoder gives the features to train on.
    score : ProgressiveScore
        That of this run so far.
    """

    def __init__(self, model: TrainedModel, state: OnlineState, *, is_untrained: bool) -> None:
        task = model.task
        assert isinstance(task, Classification)
        if task.decision.false_positive_limit:
            raise InputError(
                "This model has a limit on false positives, which would not hold once its scores "
                f"had changed. Train it with {option('cost')} instead."
            )
        self._labels = task.labels
        self._calibration = task.calibration
        self._decision = task.decision
        self._positive = task.positive
        self._points = task.points
        self._class_counts = np.zeros(self._n_classes, np.int64)  # in this run
        self._class_weights = state.class_weights
        self._weight_unit = state.weight_unit
        self._model: StreamModel | ConfidenceWeightedModel
        if isinstance(state.rule, Confidence):
            model, self._model = resume(model, state.rule)
        else:
            self._model = _stream_model(model, state.rule, state.online_model)
        self.initial_model = model
        has_vocabulary = isinstance(model.encoder, TableEncoder) and model.encoder.hashed
        capacity = SMALL_CAPACITY if has_vocabulary else CAPACITY
        self._replay_buffer = state.replay_buffer or ReplayBuffer.empty(capacity)
        # The margins of recent predictions, negative if wrong. None under a fixed calibration.
        self._recent_margins: Floats | None = state.margins
        self._check_replay_buffer()
        self._is_untrained = is_untrained
        if is_untrained:
            _log.info(_NEW_CLASS, self._labels.names[0])
        self.score = ProgressiveScore()

    def predict_and_train(
        self,
        X: Matrix,
        labels: pl.Series | None,
        weights: Floats | None,
        label_map: dict[str, str],
        pool: ThreadPool,
    ) -> pl.Series:
        """Predict and then train on each row of a batch, and return the predicted labels.

        Rows without a label, or of weight zero, are only predicted. ``label_map`` renames labels
        first.
        """
        rows = csr_array(X)
        self._model = self._model.covering(rows, self._replay_buffer.X)
        shape = (rows.shape[0], self._model.n_features)  # a batch may lack the last features
        rows = csr_array((rows.data, rows.indices, rows.indptr), shape)
        if labels is None:
            labels = pl.Series([None] * rows.shape[0], dtype=pl.String)
        elif weights is not None:
            labels = labels.clone().scatter(np.flatnonzero(weights == 0), None)
        self._check_not_identifiers(labels, label_map)

        # A new class changes the class codes, so the batch is split at each one.
        predictions: list[pl.Series] = []
        start = 0
        while start < len(labels):
            max_rows = _MAX_SCORES // self._model.n_outputs
            codes = self._labels.encode(labels[start : start + max_rows], label_map)
            n_known = int((codes == UNKNOWN).argmax()) if UNKNOWN in codes else len(codes)
            part = slice(start, start + max(n_known, 1))
            part_rows = rows if n_known == len(labels) else rows[part]
            part_weights = None if weights is None else weights[part]
            codes = codes[:n_known] if n_known else np.array([_NO_LABEL])
            predicted = self._predict_and_train(part_rows, codes, part_weights, pool)
            predictions.append(self._labels.names_of(predicted))
            if not n_known:  # the row was predicted without its class, and is now learnt with it
                self._add_class(self._labels.map_labels(labels[part], label_map)[0])
                if self._n_classes > 2:
                    self._model = self._model.covering(rows[start:], self._replay_buffer.X)
                codes = self._labels.encode(labels[part], label_map)
                self._predict_and_train(part_rows, codes, part_weights, pool, is_new_class=True)
            start = part.stop
        return pl.concat(predictions)

    def snapshot(self) -> TrainedModel:
        """Return a snapshot of the model, with the state from which it can resume."""
        model = self._model
        state = OnlineState(
            model.online_model.rule if isinstance(model, StreamModel) else model.confidence(),
            model.online_model if isinstance(model, StreamModel) else None,
            self._replay_buffer,
            self._recent_margins,
            self._class_weights,
            self._weight_unit,
        )
        predictor = model.predictor(self._absent_classes)
        return updated_model(
            self.initial_model,
            self._current_task(),
            predictor,
            state,
            self.score.rows,
            model.n_updates,
        )

    @property
    def _n_classes(self) -> int:
        return len(self._labels.names)

    @property
    def _class_factors(self) -> Floats:
        """The weight of each class, by its code."""
        return np.array([self._class_weights.get(name, 1.0) for name in self._labels.names])

    @property
    def _absent_classes(self) -> Integers:
        """The classes of weight zero, which are never predicted. `train` needs two others."""
        return np.flatnonzero((self._class_factors == 0) & (self._n_classes > 2))

    def _check_replay_buffer(self) -> None:
        """Raise ModelFileError if the loaded replay buffer does not belong to the model."""
        if not np.isin(self._replay_buffer.class_codes, range(self._n_classes)).all():
            raise ModelFileError("The model's online state does not match its classes.")
        if self._replay_buffer.X.shape[1] > self._model.n_features:
            raise ModelFileError("The model's replay buffer has more features than its weights.")

    def _predict_and_train(
        self,
        X: csr_array,
        codes: Integers,
        weights: Floats | None,
        pool: ThreadPool,
        *,
        is_new_class: bool = False,
    ) -> Integers:
        """Train on rows of known classes, count the mistakes, and return the predicted codes.

        The first row of a class always counts as a mistake, and is left out of the calibration.
        """
        scores = self._train(X, codes, weights, pool)
        scores[:, self._absent_classes] = ABSENT_CLASS_SCORE
        if self._n_classes == 2 and self._recent_margins is None:
            # Move the decision threshold to where the fixed calibration gives a probability of ½.
            scores = scores + self._calibration.offset / self._calibration.slope
        predicted = decide(scores).clip(max=self._n_classes - 1)
        is_labelled = codes >= 0
        self._class_counts += np.bincount(codes[is_labelled], minlength=self._n_classes)

        if self._recent_margins is not None and self._n_classes > 1 and not is_new_class:
            signs = np.where(predicted == codes, 1, -1)[is_labelled]
            margins = signs * _prediction_margins(scores[is_labelled])
            self._recent_margins = np.append(self._recent_margins, margins)[-_CALIBRATION_WINDOW:]
        if self._decision.costs:
            log_probabilities = replace(self._calibration, offset=0.0).log_probabilities(scores)
            predicted = self._decision.decide(log_probabilities, self._labels)

        is_mistake = (predicted != codes)[is_labelled] | is_new_class
        if self._is_untrained and len(is_mistake):
            is_mistake[0] = True
            self._is_untrained = False
        counted = np.ones(len(is_mistake)) if weights is None else weights[is_labelled]
        self.score = self.score.including(is_mistake, counted)
        return predicted

    def _train(
        self, X: csr_array, codes: Integers, weights: Floats | None, pool: ThreadPool
    ) -> Floats:
        """Train on new and replayed rows. Return each new row's scores from before its step."""
        is_labelled = codes >= 0
        sample_weight = is_labelled.astype(np.float64)
        if weights is not None:
            relative, self._weight_unit = self._weight_unit.divide(weights[is_labelled])
            sample_weight[is_labelled] = relative
        if self._class_weights:
            sample_weight[is_labelled] *= self._class_factors[codes[is_labelled]]
        batch, self._replay_buffer = self._replay_buffer.interleave(
            X, codes, sample_weight, self._n_classes
        )
        return self._model.learn(batch, self._n_classes, pool)

    def _current_task(self) -> Classification:
        """Return the task. The run that meets a second label takes its rarer one for the event."""
        positive = self._positive
        if positive is None and self._n_classes == 2:
            positive = rarer_of_two(self._class_counts.tolist())
        calibration = self._current_calibration()
        return Classification(self._labels, calibration, self._decision, positive, self._points)

    def _current_calibration(self) -> Calibration:
        """Return the calibration, refitted to the recent margins if the model keeps those."""
        margins = self._recent_margins
        if margins is not None and len(margins):
            # Each margin is one example of either class, so only the slope is fitted.
            scores = np.concatenate([-margins, margins])[:, None]
            fitted, _ = calibrate(scores, np.repeat([0, 1], len(margins)), np.ones(len(scores)))
            return replace(fitted, offset=0.0)
        if self._n_classes > 2:  # an offset applies only between two classes
            return replace(self._calibration, offset=0.0)
        return self._calibration

    def _check_not_identifiers(self, labels: pl.Series, label_map: dict[str, str]) -> None:
        """Refuse a batch whose labels are nearly all new, before training on any of it."""
        names = self._labels.map_labels(labels.unique(), label_map).drop_nulls()
        n_new = sum(self._labels.code_of(name) == UNKNOWN for name in names)
        if look_like_ids(n_new, labels.count()):
            target = self.initial_model.schema.target
            raise too_many_classes(f"The target {target!r}", n_new, labels.count())

    def _add_class(self, name: str) -> None:
        if self._n_classes >= MAX_STREAM_CLASSES:
            raise InputError(
                f"The target {self.initial_model.schema.target!r} has over "
                f"{MAX_STREAM_CLASSES:,} values, too many to be classes. Choose another column."
            )
        _log.info(_NEW_CLASS, name)
        if self._replay_buffer.is_replaying and isinstance(self._model, StreamModel):
            # In a sorted stream, the long average of the earlier classes would outweigh this one.
            for weights in self._model.online_model.weight_vectors:
                weights.reset_average()
        labels = self._labels.including(name)
        new_codes = np.array([labels.code_of(old_name) for old_name in self._labels.names])
        self._model = self._model.with_classes(new_codes, len(labels.names))
        self._replay_buffer = self._replay_buffer.recoded(new_codes)
        self._class_counts = np.insert(self._class_counts, labels.code_of(name), 0)
        self._labels = labels
        if self._points:
            _log.warning("With a third class, the model loses its %s", option("points"))
        self._positive = None
        self._points = None


def updated_model(
    initial: TrainedModel,
    task: Task,
    predictor: LinearModel | CompactLinearModel,
    state: OnlineState,
    n_new_rows: int,
    n_updates: int,
) -> TrainedModel:
    """Return a model as it is after learning some more rows."""
    n_samples = initial.training.rows + n_new_rows
    certificate = StreamCertificate(n_samples, n_updates)
    schema = initial.schema
    if initial.encoder is None:  # a LIBSVM stream may have gained features
        schema = replace(schema, n_features=predictor.n_features)
    reference = initial.drift_reference
    return replace(
        initial,
        schema=schema,
        task=task,
        predictor=predictor,
        training=replace(initial.training, rows=n_samples, certificate=certificate, text_means=()),
        online_state=state.packed(),
        drift_reference=reference and replace(reference, score=None),
    )


def _stream_model(
    model: TrainedModel, rule: UpdateRule, online_model: OnlineModel | None
) -> StreamModel:
    """Return the weights of a perceptron, Winnow or SGD. After `train` they are the predictor's."""
    stored = model.predictor
    features = None
    if isinstance(stored, CompactLinearModel):
        features = stored.features
        stored = stored.stored
    assert isinstance(stored, LinearModel)
    online_model = online_model or OnlineModel.warm_start(rule, stored, model.training.rows)
    if (online_model.n_outputs, online_model.n_features) != stored.coef.shape:
        raise ModelFileError("The model's online state does not match its weights.")
    return StreamModel(online_model, features, model.predictor.n_features)


def _prediction_margins(scores: Floats) -> Floats:
    """Return how far each row's highest class score is above its second highest."""
    if scores.shape[1] == 1:
        return np.abs(scores[:, 0])
    top_two = np.partition(scores, -2, axis=1)[:, -2:]
    return np.asarray(np.ptp(top_two, axis=1))
