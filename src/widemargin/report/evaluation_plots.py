"""Plots of how well a model predicts labelled rows, each of which counts by its weight."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import logit
from sklearn.metrics import roc_curve

from widemargin.core.plurals import counted
from widemargin.core.types import Floats, Integers
from widemargin.metrics.bands import ScoreBand, score_bands, to_probability
from widemargin.metrics.intervals import Mask, SampleDesign, weights_by_score
from widemargin.metrics.scores import Metrics
from widemargin.report.plotting import BLUE, GREY, ORANGE, Plot, draw, label_log_axis
from widemargin.tasks.classification import Classification
from widemargin.tasks.evaluation import Evaluation, event_log_odds

_MAX_POINTS = 1500
_RARE_EVENT = 0.1  # a median probability below this gets logarithmic axes
_LOWEST_ON_LOG_AXIS = 1e-4


def plot_evaluation(evaluation: Evaluation, metrics: Metrics) -> Iterator[Plot]:
    """Yield the plots that suit the task. A multilabel task has none."""
    task = evaluation.task
    outcomes = evaluation.outcomes
    design = evaluation.design
    y_true = outcomes["truth"].to_numpy()
    y_pred = outcomes["predicted"].to_numpy()
    if task.name == "regression":
        yield _plot_predictions(y_true, y_pred)
        yield _plot_errors(y_pred - y_true, design)
    if not isinstance(task, Classification):
        return
    # A negative class index is a label that was not seen in training.
    classes = np.unique(y_true[y_true >= 0])
    if metrics.bands:
        log_odds = event_log_odds(task, outcomes)
        if len(classes) > 1:
            yield _plot_roc([(y_true == task.positive, log_odds)], f"“{task.event}”", design)
        yield _plot_calibration(metrics.bands, f"the label is “{task.event}”")
        yield _plot_approval(log_odds, y_true == task.positive, metrics, design)
        yield _plot_cost(task, to_probability(log_odds), y_true, y_pred, design)
        return
    if "ranking_scores" in outcomes and len(classes) > 1:
        scores = outcomes["ranking_scores"].to_numpy()
        curves = [(y_true == code, scores[:, code]) for code in classes]
        yield _plot_roc(curves, "each class, one-vs-rest", design)
    confidences = outcomes["confidence"].to_numpy()
    bands = score_bands(logit(confidences.clip(max=1)), y_true == y_pred, design)
    yield _plot_calibration(bands, "the prediction is correct")
    yield _plot_error_by_coverage(confidences, y_true != y_pred, design)


def _plot_roc(curves: Sequence[tuple[Mask, Floats]], positive: str, design: SampleDesign) -> Plot:
    plot = Plot("ROC curve", f"For {positive}. The diagonal is random guessing.")
    with draw(plot, "False positive rate", "Recall") as axes:
        axes.plot([0, 1], [0, 1], ":", color=GREY)
        for is_positive, scores in curves:
            fpr, tpr, _ = roc_curve(is_positive, scores, sample_weight=design.weights)
            shown = _subsample(len(fpr), _MAX_POINTS // len(curves) + 100)
            axes.plot(fpr[shown], tpr[shown], color=BLUE, alpha=1 if len(curves) == 1 else 0.4)
    return plot


def _plot_calibration(bands: Sequence[ScoreBand], event: str) -> Plot:
    plot = Plot(
        "Calibration",
        f"How often {event} in each tenth of the rows by predicted probability, with 95% "
        "intervals. The diagonal is ideal.",
    )
    points = np.array([(b.mean_probability, b.event_rate, *b.event_rate_interval) for b in bands])
    limits = [0.0, 1.0]
    with draw(plot, "Predicted probability", "Observed frequency") as axes:
        if np.median(points[:, 0]) < _RARE_EVENT:
            lowest = max(points[points > 0].min() / 1.5, _LOWEST_ON_LOG_AXIS)
            points = points.clip(min=lowest)
            limits = [lowest, min(1.5 * points.max(), 1.0)]
            axes.set(xscale="log", yscale="log")
            label_log_axis(axes.xaxis, *limits)
            label_log_axis(axes.yaxis, *limits)
            plot.caption += " The axes are logarithmic, and 0 is drawn at their start."
        predicted, observed, low, high = points.T
        axes.plot(limits, limits, ":", color=GREY)
        axes.vlines(predicted, low, high, color=BLUE, alpha=0.4)
        axes.plot(predicted, observed, "o", color=BLUE, markersize=4)
    return plot


def _plot_approval(
    log_odds: Floats, is_event: Mask, metrics: Metrics, design: SampleDesign
) -> Plot:
    plot = Plot(
        "Approval and event rates",
        f"How often the label is “{metrics.event}” among the approved rows, if the safest are "
        "approved first. The dashed line is the approval rate of the model's decision rule.",
    )
    with draw(plot, "Approval rate", "Event rate of the approved") as axes:
        axes.plot(*_running_rate(log_odds, is_event, design), color=BLUE)
        axes.axvline(metrics.approval_rate or 0.0, linestyle="--", color=ORANGE)
        axes.set_ylim(bottom=0)
    return plot


def _plot_cost(
    task: Classification,
    probabilities: Floats,
    y_true: Integers,
    y_pred: Integers,
    design: SampleDesign,
) -> Plot:
    default_costs = "" if task.decision.costs else ", if each mistake costs 1"
    plot = Plot(
        "Cost",
        f"The mean cost of predicting “{task.event}” above each probability"
        f"{default_costs}. The dashed line is the cost of the model's decision rule.",
    )
    row_costs = np.where(y_true >= 0, task.decision.class_costs(task.labels)[y_true], 1.0)
    shares = row_costs * design.weights / design.total
    is_event = y_true == task.positive
    thresholds = np.linspace(0, 1, 201)
    # As the threshold passes a row, an event becomes a mistake, and any other stops being one.
    changes = shares * np.where(is_event, 1, -1) * (y_true >= 0)
    passed = np.bincount(thresholds.searchsorted(probabilities), changes, len(thresholds))
    with draw(plot, "Threshold", "Mean cost") as axes:
        axes.plot(thresholds, shares[~is_event].sum() + passed.cumsum(), color=BLUE)
        axes.axhline(shares[y_true != y_pred].sum(), linestyle="--", color=ORANGE)
        axes.set_ylim(bottom=0)
    return plot


def _plot_error_by_coverage(confidences: Floats, is_wrong: Mask, design: SampleDesign) -> Plot:
    plot = Plot(
        "Error rate by coverage", "The error rate if only the most confident predictions are used."
    )
    with draw(plot, "Fraction of rows predicted", "Error rate") as axes:
        axes.plot(*_running_rate(-confidences, is_wrong, design), color=BLUE)
    return plot


def _running_rate(keys: Floats, is_hit: Mask, design: SampleDesign) -> tuple[Floats, Floats]:
    """Return shares of the rows, taken by increasing key, and the rate of hits among them."""
    _, hits, others = weights_by_score(is_hit, keys, design)
    taken = (hits + others).cumsum()
    shown = np.unique(taken.searchsorted(np.linspace(0.01, 1, 300) * taken[-1]))
    return taken[shown] / taken[-1], hits.cumsum()[shown] / taken[shown]


def _plot_predictions(y_true: Floats, y_pred: Floats) -> Plot:
    shown = _subsample(len(y_true), _MAX_POINTS)
    plot = Plot("Predictions", f"{counted(len(shown), 'row')}. The diagonal is ideal.")
    limits = [y_true.min(), y_true.max()]
    with draw(plot, "True value", "Prediction") as axes:
        axes.plot(y_true[shown], y_pred[shown], ".", color=BLUE, alpha=0.35, markersize=3)
        axes.plot(limits, limits, ":", color=ORANGE)
        axes.locator_params(nbins=5)
    return plot


def _plot_errors(errors: Floats, design: SampleDesign) -> Plot:
    plot = Plot("Errors", "The prediction minus the true value.")
    limit = float(np.abs(errors).max()) or 1.0
    weights = design.weights / design.weights.mean()
    with draw(plot, "Error", "Rows") as axes:
        axes.hist(errors, bins=61, range=(-limit, limit), weights=weights, color=BLUE)
        axes.locator_params(nbins=5)
    return plot


def _subsample(n_points: int, max_points: int) -> Integers:
    """Return evenly spaced indices, which keep the page small."""
    return np.linspace(0, n_points - 1, min(n_points, max_points)).astype(np.int64)
