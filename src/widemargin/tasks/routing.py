"""Predictions for routing: the few likeliest labels, and no label where the model is unsure."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from widemargin.core.exceptions import InputError
from widemargin.core.options import option
from widemargin.core.types import Floats, Integers
from widemargin.tasks.base import Task
from widemargin.tasks.classification import Classification
from widemargin.tasks.multilabel import Multilabel


@dataclass(frozen=True)
class Routing:
    """A task's predictions under ``top`` and ``min_probability``. Either may be None."""

    task: Classification | Multilabel
    top: int | None
    min_probability: float | None

    def predict(self, scores: Floats) -> NDArray[Any]:
        """Return each row's prediction, or with ``top`` a row of its likeliest labels."""
        task = self.task
        if self.top is not None:
            codes, probabilities = self._likeliest(scores)
        elif isinstance(task, Multilabel):
            return task.as_lists(self._sure_labels(task, scores))
        else:
            codes, probabilities = task.decide_with_probability(scores)
        labels = task.labels.values.take(codes)
        if self.min_probability is None:
            return labels
        labels = labels.astype(object)
        labels[probabilities < self.min_probability] = None
        return labels

    def table(self, scores: Floats) -> pl.DataFrame:
        """Return the task's table. The likeliest labels replace the probabilities of them all."""
        task = self.task
        table = task.table(scores)
        if isinstance(task, Multilabel):
            table = table.with_columns(prediction=task.join(self._sure_labels(task, scores)))
        elif self.min_probability is not None:
            is_sure = pl.Series(task.decide_with_probability(scores)[1] >= self.min_probability)
            table = table.with_columns(prediction=pl.when(is_sure).then("prediction"))
        if self.top is None:
            return table
        ranked = {}
        codes, probabilities = self._likeliest(scores)
        for rank in range(codes.shape[1]):
            ranked[f"top_{rank + 1}"] = task.labels.names_of(codes[:, rank])
            ranked[f"top_{rank + 1}_probability"] = pl.Series(probabilities[:, rank])
        return table.select("prediction", **ranked).hstack(table[:, 1 + len(task.labels.names) :])

    def _likeliest(self, scores: Floats) -> tuple[Integers, Floats]:
        """Return the codes of each row's likeliest labels, and their probabilities."""
        probabilities = self.task.probabilities(scores)
        # Scores keep their order where probabilities round to 0 or to 1.
        keys = scores if scores.shape == probabilities.shape else probabilities
        codes = np.argsort(-keys, axis=1, kind="stable")[:, : self.top]
        return codes, np.take_along_axis(probabilities, codes, axis=1)

    def _sure_labels(self, task: Multilabel, scores: Floats) -> NDArray[np.bool_]:
        return task.decide(scores) & (task.probabilities(scores) >= (self.min_probability or 0))


def with_routing(task: Task, top: int | None, min_probability: float | None) -> Task | Routing:
    """Check the options, and return what predicts under them: without either, the task itself."""
    if top is None and min_probability is None:
        return task
    if not isinstance(task, Classification | Multilabel):
        name = option("min_probability" if top is None else "top")
        raise InputError(f"{name} is for labels, and this model predicts a number. Leave it out.")
    if top is not None and not (_is_a(top, Integral) and top >= 1):
        raise InputError(f"{option('top')} takes a whole number of labels from 1, not {top!r}.")
    if min_probability is not None and not (
        _is_a(min_probability, Real) and 0 <= min_probability <= 1
    ):
        raise InputError(
            f"{option('min_probability')} takes a number from 0 to 1, such as 0.9, not "
            f"{min_probability!r}."
        )
    return Routing(task, top, min_probability)


def _is_a(value: object, kind: type) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)
