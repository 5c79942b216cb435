"""How good predictions are, beside those of a model that ignores its input.

scikit-learn and SciPy are imported on use, since prediction needs this module and must start
quickly.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from widemargin.core.arrays import Floats, Integers


@dataclass(frozen=True)
class Metrics:
    """Measured on rows that the model did not train on. Those that do not apply are None."""

    rows: int
    accuracy: float | None = None
    accuracy_interval: tuple[float, float] | None = None
    """Wilson's 95% interval."""
    baseline_accuracy: float | None = None
    """That of always answering with the commonest label of these rows."""
    roc_auc: float | None = None
    """For two classes, when both occur."""
    micro_f1: float | None = None
    baseline_micro_f1: float | None = None
    """That of always answering with the commonest topic of these rows."""
    macro_f1: float | None = None
    """The mean over the model's topics that occur in these rows."""
    rmse: float | None = None
    baseline_rmse: float | None = None
    """That of always answering with the mean of these rows."""
    mae: float | None = None


def measure_classes(codes: Integers, predicted: Integers, scores: Floats | None) -> Metrics:
    """``scores`` rank the rows, if there are two classes."""
    from scipy.stats import binomtest
    from sklearn.metrics import roc_auc_score

    rows, right = len(codes), int((codes == predicted).sum())
    low, high = binomtest(right, rows).proportion_ci(method="wilson")
    counts = np.bincount(codes[codes >= 0])
    has_both = scores is not None and np.count_nonzero(counts) == 2
    return Metrics(
        rows=rows,
        accuracy=right / rows,
        accuracy_interval=(float(low), float(high)),
        baseline_accuracy=int(counts.max()) / rows,
        roc_auc=float(roc_auc_score(codes, scores)) if has_both else None,
    )


def measure_topics(y: NDArray[Any], predicted: NDArray[Any], unknown: Integers) -> Metrics:
    """``unknown`` counts each row's topics that the model does not have, and so has missed."""
    right, true, given = (y & predicted).sum(axis=0), y.sum(axis=0), predicted.sum(axis=0)
    wanted = int(true.sum() + unknown.sum())
    return Metrics(
        rows=len(y),
        micro_f1=2 * int(right.sum()) / (wanted + int(given.sum())),
        baseline_micro_f1=2 * int(true.max()) / (wanted + len(y)),
        macro_f1=float((2 * right[true > 0] / (true + given)[true > 0]).mean()),
    )


def measure_numbers(y: Floats, predicted: Floats) -> Metrics:
    errors = np.abs(predicted - y)
    rmse = float(np.sqrt((errors**2).mean()))
    return Metrics(len(y), rmse=rmse, baseline_rmse=float(y.std()), mae=float(errors.mean()))
