"""Plots of how well a model predicts."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
from scipy.special import expit
from sklearn.metrics import roc_curve

from widemargin.core.types import Floats
from widemargin.metrics.intervals import wilson_interval
from widemargin.report.plotting import BLUE, GREY, ORANGE, Plot, draw
from widemargin.tasks.classification import Classification
from widemargin.tasks.evaluation import Evaluation

_POINTS = 1500
_BINS = 10


def plot_quality(evaluation: Evaluation) -> Iterator[Plot]:
    task, outcomes = evaluation.task, evaluation.outcomes
    truth, predicted = outcomes["truth"].to_numpy(), outcomes["predicted"].to_numpy()
    if task.name == "regression":
        yield from (_predictions(truth, predicted), _errors(predicted - truth))
    if not isinstance(task, Classification):
        return
    if "ranks" in outcomes and len(np.unique(truth[truth >= 0])) > 1:
        yield _roc(task, truth, outcomes["ranks"].to_numpy())
    if len(task.labels.names) == 2:
        chances, label = expit(outcomes["ranks"].to_numpy()[:, 0]), task.labels.names[1]
        yield _calibration(
            chances, truth == 1, f"“{label}” is true, at each probability given to it"
        )
        yield _costs(task, chances, truth, predicted)
    else:
        chances = outcomes["chance"].to_numpy()
        yield _calibration(
            chances, truth == predicted, "the prediction is right, at each probability"
        )
        yield _coverage(outcomes)


def _roc(task: Classification, truth: Any, ranks: Floats) -> Plot:
    is_binary = ranks.shape[1] == 1
    subject = f"“{task.labels.names[1]}”" if is_binary else "each class, against the rest"
    picture = Plot("ROC curve", f"Finding {subject}. The diagonal is chance.")
    with draw(picture, "False positive rate", "Recall") as axes:
        axes.plot([0, 1], [0, 1], ":", color=GREY)
        for code in [1] if is_binary else np.unique(truth[truth >= 0]):
            false, true, _ = roc_curve(truth == code, ranks[:, 0 if is_binary else code])
            some = _thin(len(false), _POINTS // ranks.shape[1] + 100)
            axes.plot(false[some], true[some], color=BLUE, alpha=1 if is_binary else 0.4)
    return picture


def _calibration(chances: Floats, happened: Any, event: str) -> Plot:
    picture = Plot("Calibration", f"How often {event}, with 95% intervals. The diagonal is ideal.")
    bins = np.minimum((chances * _BINS).astype(int), _BINS - 1)
    with draw(picture, "Predicted probability", "Observed share") as axes:
        axes.plot([0, 1], [0, 1], ":", color=GREY)
        for rows in (bins == k for k in np.unique(bins)):
            x, share = chances[rows].mean(), happened[rows].mean()
            axes.plot([x, x], wilson_interval(share, rows.sum()), color=BLUE, alpha=0.4)
            axes.plot(x, share, "o", color=BLUE, markersize=4)
    return picture


def _costs(task: Classification, chances: Floats, truth: Any, predicted: Any) -> Plot:
    picture = Plot(
        "Cost",
        f"The mean cost of answering “{task.labels.names[1]}” above each probability"
        f"{'' if task.decision.costs else ', each mistake costing 1'}. The dashed line is the "
        "cost of the model's own rule.",
    )
    class_costs, thresholds = task.decision.class_costs(task.labels), np.linspace(0, 1, 201)
    below = [np.sort(chances[truth == k]).searchsorted(thresholds, "right") for k in (0, 1)]
    costs = (class_costs[0] * ((truth == 0).sum() - below[0]) + class_costs[1] * below[1]) / len(
        truth
    )
    with draw(picture, "Threshold", "Mean cost") as axes:
        axes.plot(thresholds, costs, color=BLUE)
        axes.axhline(
            (class_costs[truth] * (truth != predicted)).mean(), linestyle="--", color=ORANGE
        )
        axes.set_ylim(bottom=0)
    return picture


def _coverage(outcomes: pl.DataFrame) -> Plot:
    picture = Plot("Cost of deciding", "The error rate, if only the surest rows are decided.")
    ordered = outcomes.sort("chance", descending=True)
    counts, some = np.arange(1, len(ordered) + 1), _thin(len(ordered), 300)
    errors = (ordered["truth"] != ordered["predicted"]).to_numpy().cumsum() / counts
    with draw(picture, "Share of rows decided", "Error rate") as axes:
        axes.plot(counts[some] / len(counts), errors[some], color=BLUE)
    return picture


def _predictions(truth: Floats, predicted: Floats) -> Plot:
    some = _thin(len(truth), _POINTS)
    picture = Plot("Predictions", f"{len(some):,} rows. The diagonal is ideal.")
    with draw(picture, "True value", "Prediction") as axes:
        axes.plot(truth[some], predicted[some], ".", color=BLUE, alpha=0.35, markersize=3)
        axes.plot(*[[truth.min(), truth.max()]] * 2, ":", color=ORANGE)
        axes.locator_params(nbins=5)
    return picture


def _errors(errors: Floats) -> Plot:
    picture = Plot("Errors", "The prediction less the true value.")
    with draw(picture, "Error", "Rows") as axes:
        reach = float(np.abs(errors).max()) or 1.0
        axes.hist(errors, np.linspace(-reach, reach, 62).tolist(), color=BLUE)
        axes.locator_params(nbins=5)
    return picture


def _thin(count: int, most: int) -> Any:
    return np.linspace(0, count - 1, min(count, most)).astype(int)
