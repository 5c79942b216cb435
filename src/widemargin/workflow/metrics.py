"""How good predictions are, beside those of a model that ignores its input."""

from dataclasses import dataclass

import numpy as np

from widemargin.core.arrays import Floats, Integers


@dataclass(frozen=True)
class Metrics:
    """Measured on labelled rows that the model did not train on."""

    rows: int
    accuracy: float
    accuracy_interval: tuple[float, float]
    """Wilson's 95% interval."""
    baseline_accuracy: float
    """That of always answering with the commonest label of these rows."""
    roc_auc: float | None
    """For two classes, when both occur."""


def measure(codes: Integers, predicted: Integers, scores: Floats | None) -> Metrics:
    """Compare predictions with the truth. ``scores`` rank the rows, if there are two classes."""
    # Prediction needs this module, and must start quickly.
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
