"""Progressive validation of a regression: predict each row's number, and then train on it."""

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from widemargin.core.types import Floats, Matrix
from widemargin.inference.model import TrainedModel
from widemargin.numerics.threads import ThreadPool
from widemargin.online.confidence_weighted import Confidence
from widemargin.pipeline.confidence import resume
from widemargin.pipeline.progressive import updated_model
from widemargin.pipeline.progressive_score import ProgressiveScore
from widemargin.serialization.online_state import OnlineState
from widemargin.tasks.regression import Regression


class ProgressiveRegression:
    """What `ProgressiveValidation` is for classes, for a numeric target.

    An untrained model has no prediction for its first row, which therefore counts no error.
    """

    def __init__(self, model: TrainedModel, state: OnlineState) -> None:
        assert isinstance(state.rule, Confidence)
        assert isinstance(model.task, Regression)
        self._label_map = model.task.label_map
        self._weight_unit = state.weight_unit
        self.initial_model, self._model = resume(model, state.rule)
        self.score = ProgressiveScore(is_regression=True)

    def predict_and_train(
        self,
        X: Matrix,
        labels: pl.Series | None,
        weights: Floats | None,
        label_map: dict[str, str],
        pool: ThreadPool,
    ) -> pl.Series:
        """Predict and then train on each row of a batch, and return the predictions."""
        rows = csr_array(X)
        y = np.zeros(rows.shape[0])
        sample_weight = np.zeros(len(y))
        if labels is not None:
            numbers, has_number = Regression(self._label_map | label_map).encode(labels)
            y[has_number] = numbers
            sample_weight[has_number] = 1 if weights is None else weights[has_number]
        is_learnt = sample_weight > 0
        counted = sample_weight[is_learnt]
        if weights is not None:
            sample_weight[is_learnt], self._weight_unit = self._weight_unit.divide(counted)
        is_untrained = not self._model.n_updates
        scores = self._model.covering(rows).train(rows, y, sample_weight)
        errors = (scores[:, 0] - y)[is_learnt]
        if is_untrained:
            errors[:1] = 0
        self.score = self.score.including(errors**2, counted)
        return pl.Series(scores[:, 0])

    def snapshot(self) -> TrainedModel:
        """Return a snapshot of the model, with the state from which it can resume."""
        state = OnlineState(self._model.confidence(), weight_unit=self._weight_unit)
        predictor = self._model.predictor(np.arange(0))
        initial = self.initial_model
        return updated_model(
            initial, initial.task, predictor, state, self.score.rows, self._model.n_updates
        )
