"""Metrics of predictions, each with its interval and the baseline of a constant prediction."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from widemargin.core.types import Floats, Integers
from widemargin.metrics.bands import ScoreBand
from widemargin.metrics.coverage import CoverageLevel
from widemargin.metrics.intervals import (
    Interval,
    Mask,
    SampleDesign,
    auc_and_variance,
    auc_interval,
    ks_and_interval,
    normal_interval,
    wilson_interval,
)

MAX_CONFUSION_CLASSES = 128
"""With more classes, there is no confusion matrix."""

_MAX_LOG_LOSS = -math.log(np.finfo(float).eps)  # of one row, as in scikit-learn


@dataclass(frozen=True)
class LabelMetrics:
    """For one label against the rest. A rate with a zero denominator is None."""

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
    f1: float | None
    """The harmonic mean of precision and recall. None if no row has the label or is given it."""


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
    """Counts of rows, without their weights: true classes down, and predicted ones across."""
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
    log_loss: float | None = None
    """In nats, over the rows whose label the model has."""
    log_loss_interval: Interval | None = None
    baseline_log_loss: float | None = None
    gini: float | None = None
    """2 × the ROC AUC − 1, for two classes."""
    gini_interval: Interval | None = None
    ks: float | None = None
    """The Kolmogorov–Smirnov distance between the scores of two classes, from 0 to 1."""
    ks_interval: Interval | None = None
    coverage: tuple[CoverageLevel, ...] | None = None
    """The accuracy at several values of ``min_probability``. Only `evaluate` gives it."""
    event: str | None = None
    """Of two labels, the one that declines a row. Only `evaluate` gives this and the next four."""
    threshold: float | None = None
    """The probability of the event above which the decision rule gives it."""
    approval_rate: float | None = None
    """The share of the rows that were not given the event."""
    approval_ratios: dict[str, dict[str, float]] | None = None
    """For each of ``groups``, its approval rate over the highest in its column."""
    bands: tuple[ScoreBand, ...] | None = None
    groups: dict[str, dict[str, "Metrics"]] = field(default_factory=dict)
    """For each column that was asked for, and each of its values, the same for those rows."""


def classification_metrics(
    names: Sequence[str],
    y_true: Integers,
    y_pred: Integers,
    brier: Floats,
    log_losses: Floats,
    y_score: Floats | None,
    costs: Floats | None,
    design: SampleDesign,
) -> Metrics:
    """Return the metrics of a classifier.

    ``y_score`` has a column that orders the rows for each class, or for the second of two. A
    negative code in ``y_true`` is a class that the model lacks.
    """
    n_classes = len(names)
    is_known = y_true >= 0
    is_right = y_true == y_pred

    def sum_by_label(weights: Floats) -> Floats:
        masks = (y_true, is_known), (y_pred, np.s_[:]), (y_true, is_right)
        return np.array([np.bincount(y[rows], weights[rows], n_classes) for y, rows in masks])

    priors = sum_by_label(design.weights)[0] / design.total
    per_label = _per_label(names, sum_by_label, design, design.effective_trials(is_right))
    fields: dict[str, Any] = {
        **_estimate("accuracy", *design.mean_and_interval(is_right.astype(np.float64))),
        "baseline_accuracy": float(priors.max()),
        **_estimate("brier", *design.mean_and_interval(brier)),
        "baseline_brier": float(1 - priors @ priors) / (2 if n_classes == 2 else 1),
        "per_label": per_label,
        "macro_f1": _macro_f1(per_label),
    }
    if n_classes <= MAX_CONFUSION_CLASSES:
        cells = y_true[is_known] * n_classes + y_pred[is_known]
        counts = np.bincount(cells, minlength=n_classes**2).reshape(n_classes, n_classes)
        fields["confusion"] = tuple(map(tuple, counts.tolist()))
    if y_score is not None and np.count_nonzero(priors) > 1:
        auc, (low, high) = _mean_auc(y_true, y_score, np.flatnonzero(priors), design)
        fields |= _estimate("roc_auc", auc, (low, high))
        if n_classes == 2:
            fields |= _estimate("gini", 2 * auc - 1, (2 * low - 1, 2 * high - 1))
            fields |= _estimate("ks", *ks_and_interval(y_true == 1, y_score[:, 0], design))
    if priors.any():
        losses = log_losses[is_known].clip(0, _MAX_LOG_LOSS)
        fields |= _estimate("log_loss", *design[is_known].mean_and_interval(losses))
        known_priors = priors[priors > 0] / priors.sum()
        fields["baseline_log_loss"] = abs(float(known_priors @ np.log(known_priors)))
    if costs is not None:
        row_costs = np.where(is_known, costs[y_true.clip(min=0)], 1.0)
        fields |= _estimate("mean_cost", *design.mean_and_interval(row_costs * ~is_right))
        fields["baseline_cost"] = design.mean(row_costs) - float((priors * costs).max())
    return Metrics(len(y_true), **fields)


def multilabel_metrics(
    names: Sequence[str], y_true: Mask, y_pred: Mask, n_unknown: Integers, design: SampleDesign
) -> Metrics:
    """Return multilabel metrics. ``n_unknown`` counts each row's labels that the model lacks."""
    hits = y_true & y_pred

    def sum_by_label(weights: Floats) -> Floats:
        return np.array([np.einsum("i,ij->j", weights, y) for y in (y_true, y_pred, hits)])

    n_trials = design.effective_trials((y_true == y_pred).all(axis=1))
    per_label = _per_label(names, sum_by_label, design, n_trials)
    true = sum_by_label(design.weights)[0] / design.total
    if not true.any():
        return Metrics(len(y_true), per_label=per_label)
    numerators = 2 * hits.sum(axis=1)
    denominators = y_true.sum(axis=1) + n_unknown + y_pred.sum(axis=1)
    f1 = design.mean(numerators) / design.mean(denominators)
    variance = design.variance((numerators - f1 * denominators) / design.mean(denominators))
    return Metrics(
        rows=len(y_true),
        micro_f1=f1,
        micro_f1_interval=normal_interval(f1, variance, upper_bound=1.0),
        baseline_micro_f1=float(2 * true.max() / (true.sum() + design.mean(n_unknown) + 1)),
        macro_f1=_macro_f1(per_label),
        per_label=per_label,
    )


def regression_metrics(y_true: Floats, y_pred: Floats, design: SampleDesign) -> Metrics:
    errors = np.abs(y_pred - y_true)
    square, (low, high) = design.mean_and_interval(errors**2)
    return Metrics(
        len(y_true),
        baseline_rmse=math.sqrt(design.mean((y_true - design.mean(y_true)) ** 2)),
        **_estimate("rmse", math.sqrt(square), (math.sqrt(low), math.sqrt(high))),
        **_estimate("mae", *design.mean_and_interval(errors)),
    )


def _estimate(name: str, value: float | None, interval: Interval | None) -> dict[str, Any]:
    return {name: value, f"{name}_interval": interval}


def _per_label(
    names: Sequence[str],
    sum_by_label: Callable[[Floats], Floats],
    design: SampleDesign,
    n_trials: float,
) -> tuple[LabelMetrics, ...]:
    """Return each label's rates.

    ``sum_by_label`` sums a value of each row over a label's true rows, its predicted rows and its
    true positives. The rows of the design count as ``n_trials`` independent ones.
    """
    weights = design.weights / design.weights.max()
    # The last axis holds the count, the sum of the weights and the sum of their squares.
    sums = np.stack([sum_by_label(weights**power) for power in range(3)], axis=-1)
    every_row = np.array([len(weights), weights.sum(), weights @ weights])
    design_effect = design.effective_rows / n_trials

    def rate(name: str, part: Floats, whole: Floats) -> dict[str, Any]:
        count, total, squares = whole.tolist()
        if not count or min(total, squares) <= 0:
            return _estimate(name, None, None)
        value = min(max(float(part[1]) / total, 0.0), 1.0)
        return _estimate(name, value, wilson_interval(value, total**2 / squares / design_effect))

    return tuple(
        LabelMetrics(
            name,
            int(true[0]),
            **rate("predicted", predicted, every_row),
            **rate("precision", true_positives, predicted),
            **rate("recall", true_positives, true),
            **rate("false_positive_rate", predicted - true_positives, every_row - true),
            f1=rate("f1", 2 * true_positives, true + predicted)["f1"],
        )
        for name, true, predicted, true_positives in zip(names, *sums, strict=True)
    )


def _macro_f1(per_label: Sequence[LabelMetrics]) -> float | None:
    scores = [label.f1 or 0.0 for label in per_label if label.rows]
    return sum(scores) / len(scores) if scores else None


def _mean_auc(
    y_true: Integers, y_score: Floats, classes: Integers, design: SampleDesign
) -> tuple[float, Interval]:
    """Return the mean one-vs-rest ROC AUC over some classes, and its interval.

    The mean of the standard errors bounds that of the mean, however the classes covary.
    """
    columns = {1: 0} if y_score.shape[1] == 1 else {code: code for code in classes}
    aucs, variances = np.transpose(
        [auc_and_variance(y_true == code, y_score[:, j], design) for code, j in columns.items()]
    )
    auc = float(aucs.mean())
    # A mean over many classes is as precise as one over the rows of all but the largest.
    sizes = [design[y_true == code].effective_groups for code in classes]
    n_rarest = (sum(sizes) - max(sizes)) / design.inflation
    return auc, auc_interval(auc, float(np.sqrt(variances).mean()) ** 2, n_rarest)
