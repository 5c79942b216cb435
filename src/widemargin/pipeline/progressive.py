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
from widemargin.core.labels import Classes, decide, too_many_classes
from widemargin.core.options import option
from widemargin.core.types import Floats, Integers, Matrix
from widemargin.inference.model import TrainedModel
from widemargin.io.schema import Batch
from widemargin.linear.model import LinearModel
from widemargin.numerics.threads import ThreadPool
from widemargin.numerics.validation import as_unsorted_rows
from widemargin.online.model import OnlineModel
from widemargin.online.replay import ReplayBuffer
from widemargin.online.training_set import TrainingSet
from widemargin.serialization.online_state import OnlineState
from widemargin.tasks.calibration import Calibration, calibrate
from widemargin.tasks.classification import Classification
from widemargin.tasks.labels import UNKNOWN, look_like_ids

MAX_STREAM_CLASSES = 1000

_CALIBRATION_WINDOW = 2000  # the number of recent predictions to which probabilities are fitted
_NO_LABEL = -1

_log = logging.getLogger(__name__)


class ProgressiveValidation:
    """Trains a model on a stream, and counts the mistakes of its predictions along the way.

    Parameters
    ----------
    model : TrainedModel
        A linear classifier that has an online state. It is not modified.
    is_untrained : bool
        Whether the model has yet to see a row. It then knows only the first row's label, so its
        prediction for that row counts as a mistake.

    Attributes
    ----------
    rows : int
        The number of labelled rows in this run.
    mistakes : int
        How many of those were predicted wrongly.
    """

    def __init__(self, model: TrainedModel, *, is_untrained: bool) -> None:
        task = model.task
        if not (
            model.online_state
            and isinstance(model.predictor, LinearModel)
            and isinstance(task, Classification)
        ):
            raise InputError(
                "Only a linear model for classification can continue learning, and this is "
                f"{model.training.learner} for {task.name}."
            )
        if task.decision.false_positive_limit:
            raise InputError(
                "This model has a limit on false positives, which would not hold once its scores "
                f"had changed. Train it with {option('cost')} instead."
            )
        state = OnlineState.unpacked(model.online_state)
        self._initial_model = model
        self._labels = task.labels
        self._calibration = task.calibration
        self._decision = task.decision
        self._rule = state.rule
        self._online_model = state.online_model or OnlineModel.warm_start(
            state.rule, model.predictor, prior_steps=model.training.rows
        )
        self._replay_buffer = state.replay_buffer or ReplayBuffer.empty()
        # The margins of recent predictions, negative if wrong. None under a fixed calibration.
        self._recent_margins: Floats | None = state.margins
        self._check_state(model.predictor)
        self._is_untrained = is_untrained
        self.n_samples = 0
        self.n_mistakes = 0

    def transform(self, batch: Batch) -> Matrix:
        """Return a batch's feature matrix. It changes no state, so another thread may run ahead."""
        encoder = self._initial_model.encoder
        if encoder is None:
            assert not isinstance(batch.inputs, pl.DataFrame)
            return batch.inputs
        assert isinstance(batch.inputs, pl.DataFrame)
        return encoder.transform(batch.inputs)

    def predict_and_train(
        self, X: Matrix, labels: pl.Series | None, label_map: dict[str, str], pool: ThreadPool
    ) -> pl.Series:
        """Predict and then train on each row of a batch, and return the predicted labels.

        Rows without a label are only predicted. ``label_map`` renames labels first.
        """
        if X.shape[1] > self._online_model.n_features:
            self._online_model = self._online_model.with_features(X.shape[1])
        rows = csr_array(X)
        shape = (rows.shape[0], self._online_model.n_features)  # a batch may lack the last features
        rows = csr_array((rows.data, rows.indices, rows.indptr), shape)
        if labels is None:
            labels = pl.Series([None] * rows.shape[0], dtype=pl.String)
        self._check_not_identifiers(labels, label_map)

        # A new class changes the class codes, so the batch is split at each one.
        predictions: list[pl.Series] = []
        while len(labels):
            codes = self._labels.encode(labels, label_map)
            n_rows = int((codes == UNKNOWN).argmax()) if UNKNOWN in codes else len(codes)
            if n_rows:
                known_rows = rows if n_rows == len(codes) else rows[:n_rows]
                predicted = self._predict_and_train(known_rows, codes[:n_rows], pool)
                predictions.append(self._labels.names_of(predicted))
            else:  # predict the row without its class, and then add the class and train on it
                n_rows = 1
                predicted = self._predict_and_train(rows[:1], np.array([_NO_LABEL]), pool)
                predictions.append(self._labels.names_of(predicted))
                self._add_class(self._labels.map_labels(labels[:1], label_map)[0])
                codes = self._labels.encode(labels[:1], label_map)
                self._predict_and_train(rows[:1], codes, pool, is_new_class=True)
            rows = rows[n_rows:]
            labels = labels[n_rows:]
        return pl.concat(predictions)

    def snapshot(self) -> TrainedModel:
        """Return a snapshot of the model, with the state from which it can resume."""
        initial = self._initial_model
        n_samples = initial.training.rows + self.n_samples
        certificate = StreamCertificate(n_samples, self._online_model.n_updates)
        schema = initial.schema
        if initial.encoder is None:  # a LIBSVM stream may have gained features
            schema = replace(schema, n_features=self._online_model.n_features)
        state = OnlineState(
            self._rule, self._online_model, self._replay_buffer, self._recent_margins
        )
        return replace(
            initial,
            schema=schema,
            task=Classification(self._labels, self._current_calibration(), self._decision),
            predictor=self._online_model.to_linear_model(),
            training=replace(initial.training, rows=n_samples, certificate=certificate),
            online_state=state.packed(),
        )

    @property
    def _n_classes(self) -> int:
        return len(self._labels.names)

    def _check_state(self, predictor: LinearModel) -> None:
        """Raise ModelFileError if the loaded online state does not belong to the model."""
        shape = (self._online_model.n_outputs, self._online_model.n_features)
        has_valid_codes = np.isin(self._replay_buffer.class_codes, range(self._n_classes)).all()
        if shape != predictor.coef.shape or not has_valid_codes:
            raise ModelFileError("The model's online state does not match its weights or classes.")
        if self._replay_buffer.X.shape[1] > self._online_model.n_features:
            raise ModelFileError("The model's replay buffer has more features than its weights.")

    def _predict_and_train(
        self, X: csr_array, codes: Integers, pool: ThreadPool, *, is_new_class: bool = False
    ) -> Integers:
        """Train on rows of known classes, count the mistakes, and return the predicted codes.

        The first row of a class always counts as a mistake, and is left out of the calibration.
        """
        scores = self._train(X, codes, pool)
        if self._n_classes == 2 and self._recent_margins is None:
            # Move the decision threshold to where the fixed calibration gives a probability of ½.
            scores = scores + self._calibration.offset / self._calibration.slope
        predicted = decide(scores).clip(max=self._n_classes - 1)
        is_labelled = codes >= 0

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
        self.n_samples += len(is_mistake)
        self.n_mistakes += int(is_mistake.sum())
        return predicted

    def _train(self, X: csr_array, codes: Integers, pool: ThreadPool) -> Floats:
        """Train on new and replayed rows. Return each new row's scores from before its step."""
        batch, self._replay_buffer = self._replay_buffer.interleave(X, codes)
        classes = Classes(batch.class_codes, self._n_classes)
        sample_weight = (batch.class_codes >= 0).astype(np.float64)
        data = TrainingSet(
            as_unsorted_rows(batch.X), classes.signs_for_score, classes.n_scores, sample_weight
        )
        return self._online_model.learn(data, batch.order, pool)[batch.first_visits]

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
            target = self._initial_model.schema.target
            raise too_many_classes(f"The target {target!r}", n_new, labels.count())

    def _add_class(self, name: str) -> None:
        if self._n_classes >= MAX_STREAM_CLASSES:
            raise InputError(
                f"The target {self._initial_model.schema.target!r} has over "
                f"{MAX_STREAM_CLASSES:,} values, too many to be classes. Choose another column."
            )
        _log.info("A new class: %r", name)
        if self._replay_buffer.is_replaying:
            # In a sorted stream, the long average of the earlier classes would outweigh this one.
            for weights in self._online_model.weight_vectors:
                weights.reset_average()
        labels = self._labels.including(name)
        new_codes = np.array([labels.code_of(old_name) for old_name in self._labels.names])
        self._online_model = self._online_model.with_classes(new_codes, len(labels.names))
        self._replay_buffer = self._replay_buffer.recoded(new_codes)
        self._labels = labels


def _prediction_margins(scores: Floats) -> Floats:
    """Return how far each row's highest class score is above its second highest."""
    if scores.shape[1] == 1:
        return np.abs(scores[:, 0])
    top_two = np.partition(scores, -2, axis=1)[:, -2:]
    return np.asarray(np.ptp(top_two, axis=1))
