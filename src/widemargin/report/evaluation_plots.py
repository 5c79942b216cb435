"""Plots of how well a model predicts labelled rows."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit
from sklearn.metrics import roc_curve

from widemargin.core.types import Floats, Integers
from widemargin.metrics.intervals import wilson_interval
from widemargin.report.plotting import BLUE, GREY, ORANGE, Plot, draw
from widemargin.tasks.classification import Classification
from widemargin.tasks.evaluation import Evaluation

_MAX_POINTS = 1500
_N_CALIBRATION_BINS = 10


def plot_evaluation(evaluation: Evaluation) -> Iterator[Plot]:
    """Yield the plots that suit the task. A multilabel task has none."""
    task = evaluation.task
    outcomes = evaluation.outcomes
    y_true = outcomes["truth"].to_numpy()
    y_pred = outcomes["predicted"].to_numpy()
    if task.name == "regression":
        yield _plot_predictions(y_true, y_pred)
        yield _plot_errors(y_pred - y_true)
    if not isinstance(task, Classification):
        return
    # A negative class index is a label that was not seen in training.
    if "ranking_scores" in outcomes and len(np.unique(y_true[y_true >= 0])) > 1:
        yield _plot_roc(task, y_true, outcomes["ranking_scores"].to_numpy())
    if len(task.labels.names) == 2:
        probabilities = expit(outcomes["ranking_scores"].to_numpy()[:, 0])
        yield _plot_calibration(
            probabilities, y_true == 1, f"the label is “{task.labels.names[1]}”"
        )
        yield _plot_cost(task, probabilities, y_true, y_pred)
    else:
        confidences = outcomes["confidence"].to_numpy()
        yield _plot_calibration(confidences, y_true == y_pred, "the prediction is correct")
        yield _plot_error_by_coverage(confidences, y_true != y_pred)


def _plot_roc(task: Classification, y_true: Integers, scores: Floats) -> Plot:
    is_binary = scores.shape[1] == 1
    positive = f"“{task.labels.names[1]}”" if is_binary else "each class, one-vs-rest"
    plot = Plot("ROC curve", f"For {positive}. The diagonal is random guessing.")
    with draw(plot, "False positive rate", "Recall") as axes:
        axes.plot([0, 1], [0, 1], ":", color=GREY)
        for label in [1] if is_binary else np.unique(y_true[y_true >= 0]):
            fpr, tpr, _ = roc_curve(y_true == label, scores[:, 0 if is_binary else label])
            shown = _subsample(len(fpr), _MAX_POINTS // scores.shape[1] + 100)
            axes.plot(fpr[shown], tpr[shown], color=BLUE, alpha=1 if is_binary else 0.4)
    return plot


def _plot_calibration(probabilities: Floats, occurred: NDArray[np.bool_], event: str) -> Plot:
    plot = Plot(
        "Calibration",
        f"How often {event}, by predicted probability, with 95% intervals. The diagonal is ideal.",
    )
    bins = np.minimum((probabilities * _N_CALIBRATION_BINS).astype(int), _N_CALIBRATION_BINS - 1)
    with draw(plot, "Predicted probability", "Observed frequency") as axes:
        axes.plot([0, 1], [0, 1], ":", color=GREY)
        for index in np.unique(bins):
            in_bin = bins == index
            predicted = probabilities[in_bin].mean()
            observed = occurred[in_bin].mean()
            interval = wilson_interval(observed, in_bin.sum())
            axes.plot([predicted, predicted], interval, color=BLUE, alpha=0.4)
            axes.plot(predicted, observed, "o", color=BLUE, markersize=4)
    return plot


def _plot_cost(
    task: Classification, probabilities: Floats, y_true: Integers, y_pred: Integers
) -> Plot:
    default_costs = "" if task.decision.costs else ", if each mistake costs 1"
    plot = Plot(
        "Cost",
        f"The mean cost of predicting “{task.labels.names[1]}” above each probability"
        f"{default_costs}. The dashed line is the cost of the model's decision rule.",
    )
    class_costs = task.decision.class_costs(task.labels)
    thresholds = np.linspace(0, 1, 201)
    negatives = np.sort(probabilities[y_true == 0])
    positives = np.sort(probabilities[y_true == 1])
    false_positives = len(negatives) - negatives.searchsorted(thresholds, "right")
    false_negatives = positives.searchsorted(thresholds, "right")
    total_costs = class_costs[0] * false_positives + class_costs[1] * false_negatives
    model_cost = (class_costs[y_true] * (y_true != y_pred)).mean()
    with draw(plot, "Threshold", "Mean cost") as axes:
        axes.plot(thresholds, total_costs / len(y_true), color=BLUE)
        axes.axhline(model_cost, linestyle="--", color=ORANGE)
        axes.set_ylim(bottom=0)
    return plot


def _plot_error_by_coverage(confidences: Floats, is_wrong: NDArray[np.bool_]) -> Plot:
    plot = Plot(
        "Error rate by coverage", "The error rate if only the most confident predictions are used."
    )
    n_samples = len(confidences)
    n_used = np.arange(1, n_samples + 1)
    error_rates = is_wrong[np.argsort(-confidences, kind="stable")].cumsum() / n_used
    shown = _subsample(n_samples, 300)
    with draw(plot, "Fraction of rows predicted", "Error rate") as axes:
        axes.plot(n_used[shown] / n_samples, error_rates[shown], color=BLUE)
    return plot


def _plot_predictions(y_true: Floats, y_pred: Floats) -> Plot:
    shown = _subsample(len(y_true), _MAX_POINTS)
    plot = Plot("Predictions", f"{len(shown):,} rows. The diagonal is ideal.")
    limits = [y_true.min(), y_true.max()]
    with draw(plot, "True value", "Prediction") as axes:
        axes.plot(y_true[shown], y_pred[shown], ".", color=BLUE, alpha=0.35, markersize=3)
        axes.plot(limits, limits, ":", color=ORANGE)
        axes.locator_params(nbins=5)
    return plot


def _plot_errors(errors: Floats) -> Plot:
    plot = Plot("Errors", "The prediction minus the true value.")
    limit = float(np.abs(errors).max()) or 1.0
    with draw(plot, "Error", "Rows") as axes:
        axes.hist(errors, bins=61, range=(-limit, limit), color=BLUE)
        axes.locator_params(nbins=5)
    return plot


def _subsample(n_points: int, max_points: int) -> Integers:
    """Return evenly spaced indices, which keep the page small."""
    return np.linspace(0, n_points - 1, min(n_points, max_points)).astype(np.int64)
