"""Metrics of predictions, each with its interval and the baseline of a constant prediction."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from widemargin.core.types import Floats, Integers
from widemargin.metrics.intervals import (
    Interval,
    auc_and_variance,
    mean_and_interval,
    normal_interval,
    wilson_interval,
)

MAX_CONFUSION_CLASSES = 128
"""With more classes, there is no confusion matrix."""


@dataclass(frozen=True)
class LabelMetrics:
    """For one label against the rest. A share of no rows is None."""

    label: str
    rows: int
    """Those that truly have it."""
    predicted: float
    """The share of all rows that were given it: for a good loan, the approval rate."""
    predicted_interval: Interval
    precision: float | None
    precision_interval: Interval | None
    recall: float | None
    recall_interval: Interval | None
    false_positive_rate: float | None
    false_positive_rate_interval: Interval | None


@dataclass(frozen=True)
class Metrics:
    """Measured on rows that the model did not train on. Those that do not apply are None.

    Intervals are for 95%. A baseline is the best constant prediction for these very rows.
    """

    rows: int
    accuracy: float | None = None
    accuracy_interval: Interval | None = None
    baseline_accuracy: float | None = None
    roc_auc: float | None = None
    """For more than two classes, the mean of each against the rest."""
    roc_auc_interval: Interval | None = None
    brier: float | None = None
    """The mean squared error of the probabilities: of one of them, if there are two."""
    brier_interval: Interval | None = None
    baseline_brier: float | None = None
    mean_cost: float | None = None
    mean_cost_interval: Interval | None = None
    baseline_cost: float | None = None
    confusion: tuple[tuple[int, ...], ...] | None = None
    """A row for each true class, and a column for each predicted one."""
    per_label: tuple[LabelMetrics, ...] | None = None
    micro_f1: float | None = None
    micro_f1_interval: Interval | None = None
    baseline_micro_f1: float | None = None
    macro_f1: float | None = None
    """The mean over the model's labels that occur in these rows."""
    rmse: float | None = None
    rmse_interval: Interval | None = None
    baseline_rmse: float | None = None
    mae: float | None = None
    mae_interval: Interval | None = None
    groups: dict[str, dict[str, "Metrics"]] = field(default_factory=dict)
    """For each column that was asked for, and each of its values, the same for those rows."""


def measure_classes(
    names: Sequence[str],
    codes: Integers,
    predicted: Integers,
    brier: Floats,
    ranks: Floats | None,
    costs: Floats | None,
) -> Metrics:
    """Return the metrics of a classifier.

    ``ranks`` has a column that orders the rows for each class, or for the second of two.
    A negative code is a class that the model lacks.
    """
    n_classes = len(names)
    rows = len(codes)
    known = codes >= 0
    is_right = codes == predicted
    true, given, right = (
        np.bincount(part, minlength=n_classes)
        for part in (codes[known], predicted, codes[is_right])
    )
    fields: dict[str, Any] = {
        **_estimate("accuracy", *mean_and_interval(is_right.astype(np.float64))),
        "baseline_accuracy": int(true.max()) / rows,
        **_estimate("brier", *mean_and_interval(brier)),
        "baseline_brier": float(1 - ((true / rows) ** 2).sum()) / (2 if n_classes == 2 else 1),
        "per_label": _per_label(names, rows, true, given, right),
    }
    if n_classes <= MAX_CONFUSION_CLASSES:
        cells = np.bincount(
            codes[known] * n_classes + predicted[known], minlength=n_classes * n_classes
        )
        fields["confusion"] = tuple(map(tuple, cells.reshape(n_classes, n_classes).tolist()))
    if ranks is not None and np.count_nonzero(true) > 1:
        fields |= _estimate("roc_auc", *_mean_auc(codes, ranks, true))
    if costs is not None:
        row_costs = np.where(known, costs[codes.clip(min=0)], 1.0)
        fields |= _estimate("mean_cost", *mean_and_interval(row_costs * ~is_right))
        fields["baseline_cost"] = float(row_costs.sum() - (true * costs).max()) / rows
    return Metrics(rows, **fields)


def measure_multilabel(
    names: Sequence[str], y: NDArray[Any], predicted: NDArray[Any], unknown: Integers
) -> Metrics:
    """Return multilabel metrics. ``unknown`` counts each row's labels that the model lacks."""
    hits = y & predicted
    right = hits.sum(axis=0)
    true = y.sum(axis=0)
    given = predicted.sum(axis=0)
    per_label = _per_label(names, len(y), true, given, right)
    if not true.any():
        return Metrics(len(y), per_label=per_label)
    numerators = 2 * hits.sum(axis=1)
    denominators = y.sum(axis=1) + unknown + predicted.sum(axis=1)
    f1 = float(numerators.sum() / denominators.sum())
    variance = float(
        ((numerators - f1 * denominators) ** 2).sum() / float(denominators.sum()) ** 2
    )  # of a ratio
    return Metrics(
        rows=len(y),
        micro_f1=f1,
        micro_f1_interval=normal_interval(f1, variance, most=1.0),
        baseline_micro_f1=2 * int(true.max()) / int(true.sum() + unknown.sum() + len(y)),
        macro_f1=float((2 * right[true > 0] / (true + given)[true > 0]).mean()),
        per_label=per_label,
    )


def measure_regression(y: Floats, predicted: Floats) -> Metrics:
    errors = np.abs(predicted - y)
    square, (low, high) = mean_and_interval(errors**2)
    return Metrics(
        len(y),
        baseline_rmse=float(y.std()),
        **_estimate("rmse", math.sqrt(square), (math.sqrt(low), math.sqrt(high))),
        **_estimate("mae", *mean_and_interval(errors)),
    )


def _estimate(name: str, value: float | None, interval: Interval | None) -> dict[str, Any]:
    return {name: value, f"{name}_interval": interval}


def _share(name: str, part: int, whole: int) -> dict[str, Any]:
    if not whole:
        return _estimate(name, None, None)
    return _estimate(name, part / whole, wilson_interval(part / whole, whole))


def _per_label(names: Sequence[str], rows: int, *counts: Integers) -> tuple[LabelMetrics, ...]:
    return tuple(
        LabelMetrics(
            name,
            true,
            **_share("predicted", given, rows),
            **_share("precision", right, given),
            **_share("recall", right, true),
            **_share("false_positive_rate", given - right, rows - true),
        )
        for name, true, given, right in zip(names, *(c.tolist() for c in counts), strict=True)
    )


def _mean_auc(codes: Integers, ranks: Floats, true: Integers) -> tuple[float, Interval]:
    """Return the mean one-vs-rest ROC AUC, and its interval.

    The mean of the standard errors bounds that of the mean, however the classes covary.
    """
    is_binary = ranks.shape[1] == 1
    areas, variances = np.transpose(
        [
            auc_and_variance(codes == code, ranks[:, 0 if is_binary else code])
            for code in ([1] if is_binary else np.flatnonzero(true))
        ]
    )
    area = float(areas.mean())
    if not variances.any():  # as for a perfect ranking. No AUC varies more than this share does
        return area, wilson_interval(area, float(true[true > 0].min()))
    return area, normal_interval(area, float(np.sqrt(variances).mean()) ** 2, most=1.0)
