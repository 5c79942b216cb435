"""Follow a stream: predict each row, then learn from it.

Nothing here depends on where one batch ends and the next begins, so to stop, save and go on gives
the same bits as one run.
"""

import logging
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from widemargin.core.certificates import StreamCertificate
from widemargin.core.exceptions import InputError, ModelFileError
from widemargin.core.labels import Classes, decide, too_many_classes
from widemargin.core.types import Floats, Integers
from widemargin.inference.model import TrainedModel
from widemargin.io.schema import Batch
from widemargin.linear.model import LinearModel
from widemargin.numerics.threads import ThreadPool
from widemargin.numerics.validation import as_unsorted_rows
from widemargin.online.model import OnlineModel
from widemargin.online.replay import ReplayBuffer
from widemargin.serialization.online_state import OnlineState
from widemargin.tasks.calibration import calibrate
from widemargin.tasks.classification import Classification
from widemargin.tasks.labels import UNKNOWN, look_like_ids

MAX_STREAM_CLASSES = 1000

_RECENT = 2000

_log = logging.getLogger(__name__)


class ProgressiveValidation:
    """A model in the middle of a stream, with the tally of this run."""

    def __init__(self, model: TrainedModel, *, is_blank: bool) -> None:
        """A model that ``is_blank`` has yet to see its first row."""
        task, planes = model.task, model.predictor
        if not (
            model.online_state
            and isinstance(planes, LinearModel)
            and isinstance(task, Classification)
        ):
            raise InputError(
                "Only a linear model of classes can go on learning, and this is "
                f"{model.training.learner} for {task.name}."
            )
        if task.decision.false_positive_limit:
            raise InputError(
                "This model has a ceiling on false positives, which would not hold once its "
                "scores had moved. Train it with --cost instead."
            )
        state = OnlineState.unpacked(model.online_state)
        self._model, self._state, self.labels = model, state, task.labels
        self._calibration, self._decision = task.calibration, task.decision
        self._learning = state.learning or OnlineModel.adopt(
            state.rule, planes, model.training.rows
        )
        self._rehearsal, self._margins = state.rehearsal or ReplayBuffer.empty(), state.margins
        shape = len(self._learning.weight_vectors), self._learning.n_features
        if (
            shape != planes.coef.shape
            or not np.isin(self._rehearsal.class_codes, range(len(self.labels.names))).all()
        ):
            raise ModelFileError("The model's state for learning does not match its weights.")
        if self._rehearsal.X.shape[1] > self._learning.n_features:
            raise ModelFileError("The model's sample of rows is wider than its weights.")
        self._is_blank = is_blank
        self.rows = self.mistakes = 0

    def make_features(self, batch: Batch) -> Any:
        """This changes nothing, so it may run on another thread, a batch ahead."""
        inputs: Any = batch.inputs
        return self._model.encoder.transform(inputs) if self._model.encoder else inputs

    def follow(
        self, X: Any, labels: pl.Series | None, renamed: dict[str, str], pool: ThreadPool
    ) -> pl.Series:
        """Return what was predicted for each row. Those without a label teach nothing."""
        if X.shape[1] > self._learning.n_features:
            self._learning = self._learning.widened(X.shape[1])
        X = csr_array(X)
        X.resize(X.shape[0], self._learning.n_features)
        given = pl.Series([None] * X.shape[0], dtype=pl.String) if labels is None else labels
        self._check_classes(given, renamed)
        predicted: list[pl.Series] = []
        while len(given):
            codes = self.labels.encode(given, renamed)
            stop = int((codes == UNKNOWN).argmax()) if UNKNOWN in codes else len(codes)
            if stop:
                known = X if stop == len(codes) else X[:stop]
                predicted.append(self.labels.spell(self._learn(known, codes[:stop], pool)))
            else:  # the newcomer is predicted as it would have been, and then learnt
                predicted.append(self.labels.spell(self._learn(X[:1], np.full(1, -1), pool)))
                self._add_class(self.labels.respell(given[:1], renamed)[0])
                self._learn(X[:1], self.labels.encode(given[:1], renamed), pool, is_new=True)
            X, given = X[stop or 1 :], given[stop or 1 :]
        return pl.concat(predicted)

    def model(self) -> TrainedModel:
        """Return the model as it stands."""
        old, calibration = self._model, self._calibration
        if self._margins is not None and len(self._margins):
            both = np.concatenate([-self._margins, self._margins])[:, None]
            fitted, _ = calibrate(both, np.repeat([0, 1], len(self._margins)), np.ones(len(both)))
            calibration = replace(fitted, offset=0.0)
        elif len(self.labels.names) > 2:
            calibration = replace(calibration, offset=0.0)
        certificate = StreamCertificate(old.training.rows + self.rows, self._learning.updates)
        width = self._learning.n_features if old.encoder is None else old.schema.n_features
        state = OnlineState(self._state.rule, self._learning, self._rehearsal, self._margins)
        return replace(
            old,
            schema=replace(old.schema, n_features=width),
            task=Classification(self.labels, calibration, self._decision),
            predictor=self._learning.model(),
            training=replace(old.training, rows=certificate.rows, certificate=certificate),
            online_state=state.packed(),
        )

    def _learn(
        self, X: Any, codes: Integers, pool: ThreadPool, *, is_new: bool = False
    ) -> Integers:
        earlier = len(self._rehearsal.class_codes)
        rows, all_codes, order, self._rehearsal = self._rehearsal.plan(X, codes)
        classes, weights = (
            Classes(all_codes, len(self.labels.names)),
            (all_codes >= 0).astype(np.float64),
        )
        scores = self._learning.learn(
            as_unsorted_rows(rows), classes.signs_for_score, weights, order, pool
        )
        # A row's first visit is the one that comes after those of all the rows before it.
        scores = scores[np.diff(np.maximum.accumulate(order), prepend=earlier - 1) > 0]
        if classes.count == 2 and self._margins is None:
            scores = scores + self._calibration.offset / self._calibration.slope
        predicted, labelled = decide(scores).clip(max=classes.count - 1), codes >= 0
        if self._margins is not None and classes.count > 1 and not is_new:
            margins = np.where(predicted == codes, 1, -1)[labelled] * _lead(scores[labelled])
            self._margins = np.append(self._margins, margins)[-_RECENT:]
        if self._decision.costs:
            logs = replace(self._calibration, offset=0.0).logs(scores)
            predicted = self._decision.decide(logs, self.labels)
        wrong = (predicted != codes)[labelled] | is_new
        self.rows += len(wrong)
        self.mistakes += int(wrong.sum()) + (self._is_blank and len(wrong) > 0)
        self._is_blank &= not len(wrong)
        return predicted

    def _check_classes(self, given: pl.Series, renamed: dict[str, str]) -> None:
        """Refuse, before any is learnt, a batch whose labels are nearly all new."""
        names = self.labels.respell(given.unique(), renamed).drop_nulls()
        count = sum(self.labels.code_of(name) == UNKNOWN for name in names)
        if look_like_ids(count, given.count()):
            raise too_many_classes(
                f"The target {self._model.schema.target!r}", count, given.count()
            )

    def _add_class(self, name: str) -> None:
        if len(self.labels.names) >= MAX_STREAM_CLASSES:
            raise InputError(
                f"The target {self._model.schema.target!r} has over {MAX_STREAM_CLASSES:,} values, "
                "too many to be classes. Choose another column."
            )
        _log.info("A new class: %r", name)
        if self._rehearsal.is_dwelling:  # in a sorted stream, the mean so far would shut it out
            for plane in self._learning.weight_vectors:
                plane.restart_mean()
        labels = self.labels.including(name)
        places = np.array([labels.code_of(old) for old in self.labels.names])
        self._learning, sample = (
            self._learning.with_classes(places, len(labels.names)),
            self._rehearsal,
        )
        self._rehearsal = replace(sample, class_codes=places[sample.class_codes], last_class=-1)
        self.labels = labels


def _lead(scores: Floats) -> Floats:
    """Return how far the predicted class is ahead of the next."""
    if scores.shape[1] == 1:
        return np.abs(scores[:, 0])
    return np.asarray(np.ptp(np.partition(scores, -2, axis=1)[:, -2:], axis=1))
