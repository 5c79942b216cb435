"""Predictions for one row, as plain Python values."""

from typing import Any

import numpy as np

from widemargin.inference.row_scorer import RowScorer
from widemargin.io.row import Row
from widemargin.tasks.base import Task
from widemargin.tasks.classification import Classification
from widemargin.tasks.multilabel import Multilabel
from widemargin.tasks.routing import Routing


class RowPredictor:
    """Applies any task to a row's scores."""

    def __init__(self, scorer: RowScorer, task: Task) -> None:
        self._scores = scorer.scores
        self._task = task
        self._labels: list[Any] = []
        if isinstance(task, Classification | Multilabel):
            self._labels = task.labels.values.tolist()

    def predict(self, row: Row) -> Any:
        return self.predict_by(self._task, row)

    def predict_by(self, rule: Task | Routing, row: Row) -> Any:
        """Return what a task, or a routing of it, predicts from the row's scores."""
        return rule.predict(np.array(self._scores(row), ndmin=2)).tolist()[0]

    def probabilities(self, row: Row) -> dict[Any, float]:
        (probabilities,) = self._task.probabilities(np.array(self._scores(row), ndmin=2)).tolist()
        return dict(zip(self._labels, probabilities, strict=True))


class BinaryRowPredictor(RowPredictor):
    """Predicts one of two classes without arrays, which would take longer than the scoring."""

    def __init__(self, scorer: RowScorer, task: Classification) -> None:
        super().__init__(scorer, task)
        self._calibration = task.calibration
        self._threshold = task.decision.threshold(task.labels, 1)

    def predict(self, row: Row) -> Any:
        return self._labels[self._calibration.log_odds(self._scores(row)) > self._threshold]

    def probabilities(self, row: Row) -> dict[Any, float]:
        first, second = self._calibration.two_probabilities(self._scores(row))
        return {self._labels[0]: first, self._labels[1]: second}


def row_predictor(scorer: RowScorer, task: Task) -> RowPredictor:
    """Return the quickest predictor for a task."""
    if isinstance(task, Classification) and len(task.labels.names) == 2:
        return BinaryRowPredictor(scorer, task)
    return RowPredictor(scorer, task)
