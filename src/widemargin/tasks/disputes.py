"""The given targets that held-out scores dispute."""

from statistics import NormalDist

import numpy as np
import polars as pl

from widemargin.core.types import Floats
from widemargin.tasks.base import Targets, Task
from widemargin.tasks.classification import Classification
from widemargin.tasks.multilabel import Multilabel, is_learnt

_OUTLIER = 3 / NormalDist().inv_cdf(0.75)  # three standard deviations, in median absolute errors


def find_disputes(task: Task, scores: Floats, y: Targets) -> pl.DataFrame:
    """Return each disputed row's "row" from 0, "given" and "predicted", the most disputed first."""
    if isinstance(task, Classification):
        table, strength = _of_classes(task, scores, y)
    elif isinstance(task, Multilabel):
        table, strength = _of_label_sets(task, scores, y)
    else:
        table, strength = _of_numbers(scores[:, 0], y)
    order = np.argsort(-strength, kind="stable")[: np.count_nonzero(strength > 0)]
    return table.with_row_index("row")[order]


def _of_classes(task: Classification, scores: Floats, y: Targets) -> tuple[pl.DataFrame, Floats]:
    """Rank by how many times likelier another label is. Costs have no bearing on which is true."""
    probabilities = task.probabilities(scores)
    highest = probabilities.max(axis=1)
    of_given = probabilities[np.arange(len(y)), y]
    columns = {
        "given": task.labels.names_of(y),
        "predicted": task.labels.names_of(probabilities.argmax(axis=1)),
        "probability": highest,
        "given_probability": of_given,
    }
    # One row's share is added, since a class that a fold never saw has no probability at all.
    return pl.DataFrame(columns), (highest - of_given) / (of_given + 1 / len(y))


def _of_label_sets(task: Multilabel, scores: Floats, y: Targets) -> tuple[pl.DataFrame, Floats]:
    """Rank by the one label that a row most surely lacks, or has wrongly."""
    probabilities = task.probabilities(scores)
    errors = np.abs(probabilities - y) * is_learnt(scores)
    worst = errors.argmax(axis=1)
    columns = {
        "given": task.join(y),
        "predicted": task.join(probabilities > 0.5),
        "disputed": task.labels.names_of(worst),
        "probability": probabilities[np.arange(len(y)), worst],
    }
    return pl.DataFrame(columns), errors.max(axis=1) - 0.5


def _of_numbers(predicted: Floats, y: Targets) -> tuple[pl.DataFrame, Floats]:
    """Rank by the size of the error, where that is an outlier among the errors."""
    sizes = np.abs(predicted - y)
    table = pl.DataFrame({"given": y, "predicted": predicted, "error": predicted - y})
    return table, sizes - _OUTLIER * np.median(sizes)
