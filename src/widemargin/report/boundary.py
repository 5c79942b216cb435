"""Plots of a model on two features: its decision boundary, and a perceptron's updates.

The model may be any scikit-learn estimator, so its abilities are found by scikit-learn's
conventions: which methods and fitted attributes it has.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

import narwhals as nw
import numpy as np
import polars as pl
from narwhals.typing import IntoDataFrame
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline

from widemargin.core.exceptions import InputError
from widemargin.core.types import Floats, Integers, Matrix
from widemargin.estimators.frames import to_encoder_frame
from widemargin.estimators.perceptron import Perceptron
from widemargin.estimators.winnow import Winnow
from widemargin.inference.model import TrainedModel
from widemargin.report.plotting import Axes, matplotlib
from widemargin.svm.model import KernelModel

if TYPE_CHECKING:
    from matplotlib.animation import FuncAnimation
    from matplotlib.artist import Artist
    from matplotlib.typing import ColorType

_Data: TypeAlias = IntoDataFrame | ArrayLike | Matrix

_GRID_SIZE = 200
_PADDING = 0.08
# A row counts as a support vector up to this margin, since a solver is exact only to its tolerance.
_MAX_SUPPORT_MARGIN = 1.01
_NO_POINTS = np.empty((0, 2))


def plot_boundary(
    model: "BaseEstimator | TrainedModel",
    X: _Data,
    y: ArrayLike | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """Draw a fitted model's decision regions, boundary, margins and support vectors.

    A regressor's predictions are drawn as filled contours.

    Parameters
    ----------
    model : estimator, pipeline or TrainedModel
        A fitted model on two features, from this library or scikit-learn.
    X : array-like or frame of shape (n_samples, 2)
        The points to draw. They set the limits of the axes.
    y : array-like of shape (n_samples,), default=None
        Their targets, which set their colours.
    ax : matplotlib.axes.Axes, default=None
        Where to draw. By default, on a new figure.

    Returns
    -------
    ax : matplotlib.axes.Axes

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from widemargin import SVC
    >>> X = [[3, 3], [4, 3], [1, 1]]
    >>> y = ["yes", "yes", "no"]
    >>> ax = plot_boundary(SVC(kernel="linear").fit(X, y), X, y, ax=Figure().add_subplot())
    >>> ax.get_legend_handles_labels()[1]
    ['no', 'yes', 'support vectors']
    """
    points, names = _to_points(X)
    ax = ax or _new_axes()
    xx, yy = np.meshgrid(*(np.linspace(low, high, _GRID_SIZE) for low, high in _limits(points)))
    grid = _to_model_input(np.column_stack([xx.ravel(), yy.ravel()]), model, X, names)
    predictions = model.predict(grid)
    classes = getattr(model, "classes_", None)
    if classes is None:
        contours = ax.contourf(xx, yy, np.reshape(predictions, xx.shape), 20, alpha=0.6)
        _scatter(ax, points, c=y, norm=contours.norm, edgecolors="white", linewidths=0.4)
    else:
        regions = _class_indices(predictions, classes).reshape(xx.shape)
        for index in np.unique(regions):
            ax.contourf(xx, yy, regions == index, [0.5, 1], colors=[_color(index)], alpha=0.15)
        if len(classes) == 2 and hasattr(model, "decision_function"):
            scores = model.decision_function(grid).reshape(xx.shape)
            _draw_score_contours(ax, xx, yy, scores, show_margins=_has_margin(model))
        else:
            for index in np.unique(regions)[1:]:
                ax.contour(xx, yy, regions == index, [0.5], colors="black", linewidths=1)
        _scatter_classes(ax, points, y, classes)
    support = _support_vectors(model, X, y)
    if len(support):
        _scatter(
            ax, support, size=90, facecolors="none", edgecolors="black", label="support vectors"
        )
    _label_axes(ax, points, names)
    return ax


def animate_updates(
    learner: Perceptron | Winnow,
    X: _Data,
    y: ArrayLike,
    *,
    ax: Axes | None = None,
    interval: int = 500,
) -> "FuncAnimation":
    """Fit a copy of a `Perceptron` or a `Winnow`, and return an animation of its updates.

    Each frame circles the misclassified row, and shows the boundary before and after the update.

    Parameters
    ----------
    learner : Perceptron or Winnow
        The estimator to copy. It need not be fitted.
    X : array-like or frame of shape (n_samples, 2)
        The training points.
    y : array-like of shape (n_samples,)
        Their labels, of two classes.
    ax : matplotlib.axes.Axes, default=None
        Where to draw. By default, on a new figure.
    interval : int, default=500
        Milliseconds between frames.

    Returns
    -------
    animation : matplotlib.animation.FuncAnimation

    Examples
    --------
    >>> animation = animate_updates(Perceptron(), [[3, 3], [1, 1]], [1, -1])  # doctest: +SKIP
    >>> animation.save("updates.gif", writer="pillow")  # doctest: +SKIP
    """
    from matplotlib.animation import FuncAnimation

    points, names = _to_points(X)
    if not isinstance(learner, Perceptron | Winnow) or len(np.unique(y)) != 2:
        raise InputError("An animation needs a Perceptron or a Winnow, and two classes.")
    fitted = clone(learner).set_params(record=True).fit(points, y)
    updates = fitted.updates_
    axes = ax or _new_axes()
    _scatter_classes(axes, points, y, fitted.classes_)
    (before,) = axes.plot([], [], ":", color="grey")
    (after,) = axes.plot([], [], color="black")
    (circle,) = axes.plot([], [], "o", markersize=14, markerfacecolor="none", color="black")
    _label_axes(axes, points, names)

    def draw_frame(frame: int) -> list["Artist"]:
        previous = _boundary_segment(updates[frame - 1], points) if frame else _NO_POINTS
        before.set_data(*previous.T)
        after.set_data(*_boundary_segment(updates[frame], points).T)
        circle.set_data(*points[[updates[frame]["row"]]].T)
        axes.set_title(f"Update {frame + 1} of {len(updates)}")
        return [before, after, circle]

    figure = axes.get_figure(root=True)
    assert figure is not None
    return FuncAnimation(figure, draw_frame, len(updates), interval=interval)


def _new_axes() -> Axes:
    import matplotlib.pyplot as plt

    return plt.subplots(layout="constrained")[1]


def _to_dense(X: Any) -> NDArray[Any]:
    is_sparse: bool = issparse(X)
    return np.asarray(X.toarray() if is_sparse else X)


def _to_points(X: _Data) -> tuple[Floats, list[str]]:
    """Return X as an array of shape (n_samples, 2), and the names of its columns."""
    if nw.dependencies.is_into_dataframe(X):
        frame = to_encoder_frame(X)
        points = frame.to_numpy()
        names = frame.columns
    else:
        points = _to_dense(X)
        names = ["x₁", "x₂"]
    if points.ndim != 2 or points.shape[1] != 2 or points.dtype.kind not in "biuf":
        raise InputError(f"A plot needs two columns of numbers, and X has shape {points.shape}.")
    return points.astype(np.float64), names


def _to_model_input(
    points: Floats, model: "BaseEstimator | TrainedModel", X: _Data, names: list[str]
) -> Any:
    """Return points in the same kind of container as X, or as a frame for a `TrainedModel`."""
    if nw.dependencies.is_pandas_like_dataframe(X):
        pandas_frame: Any = X
        return type(pandas_frame)(points, columns=pandas_frame.columns)
    if nw.dependencies.is_into_dataframe(X):
        return pl.DataFrame(points, names, orient="row")
    if isinstance(model, TrainedModel):
        return pl.DataFrame(points, list(model.columns), orient="row")
    return points


def _limits(points: Floats) -> Floats:
    """Return the lower and upper limit of each axis, as a row each."""
    low = np.nanmin(points, axis=0)
    high = np.nanmax(points, axis=0)
    padding = _PADDING * np.where(high > low, high - low, 1.0)
    return np.column_stack([low - padding, high + padding])


def _class_indices(labels: ArrayLike, classes: ArrayLike) -> Integers:
    return np.asarray((np.asarray(labels)[:, None] == np.asarray(classes)).argmax(axis=1))


def _color(class_index: int) -> "ColorType":
    return matplotlib.colormaps["tab10"](class_index % 10)


def _scatter(ax: Axes, points: Floats, size: float = 18, **style: Any) -> None:
    ax.scatter(points[:, 0], points[:, 1], s=size, **style)


def _scatter_classes(ax: Axes, points: Floats, y: ArrayLike | None, classes: NDArray[Any]) -> None:
    if y is None:
        _scatter(ax, points, color="grey")
        return
    for index, label in enumerate(classes):
        _scatter(ax, points[np.asarray(y) == label], color=_color(index), label=str(label))


def _has_margin(model: "BaseEstimator | TrainedModel") -> bool:
    """Return whether the model is an SVM, whose scores of ±1 mark its margins."""
    estimator = model[-1] if isinstance(model, Pipeline) else model
    return hasattr(estimator, "support_") or "hinge" in str(getattr(estimator, "loss", ""))


def _draw_score_contours(
    ax: Axes, xx: Floats, yy: Floats, scores: Floats, *, show_margins: bool
) -> None:
    for level in (0, -1, 1) if show_margins else (0,):
        if scores.min() < level < scores.max():
            style = "dashed" if level else "solid"
            ax.contour(xx, yy, scores, [level], colors="black", linestyles=style, linewidths=1)


def _support_vectors(
    model: "BaseEstimator | TrainedModel", X: _Data, y: ArrayLike | None
) -> Floats:
    """Return the support vectors, in the coordinates of X, or no points if they are unknown."""
    points, names = _to_points(X)
    if isinstance(model, TrainedModel):
        # The model stores encoded features, so the rows can be found only in its training data.
        training = model.training
        is_training_data = len(points) == training.rows + len(training.unlabelled)
        if isinstance(model.predictor, KernelModel) and is_training_data:
            return points[training.row_numbers(model.predictor.support) - 1]
        return _NO_POINTS
    if getattr(model, "kernel", "precomputed") != "precomputed":
        return _to_dense(model.support_vectors_)
    # For a linear SVM or a pipeline, they are the rows on or inside the margin.
    if y is None or not _has_margin(model) or len(getattr(model, "classes_", ())) != 2:
        return _NO_POINTS
    signs = 2 * _class_indices(y, model.classes_) - 1
    margins: Floats = signs * model.decision_function(_to_model_input(points, model, X, names))
    return points[margins <= _MAX_SUPPORT_MARGIN]


def _boundary_segment(update: Mapping[str, Any], points: Floats) -> Floats:
    """Return the two ends of a segment of an update's boundary that spans the axes."""
    coef = np.ravel(update["coef"])
    norm = np.linalg.norm(coef)
    if not norm:
        return _NO_POINTS
    limits = _limits(points)
    center = limits.mean(axis=1)
    nearest_to_center = center - coef * (coef @ center + update["intercept"]) / norm**2
    direction = np.array([-coef[1], coef[0]]) / norm
    half_length = np.ptp(limits, axis=1).sum()
    return np.asarray(nearest_to_center + half_length * np.outer([-1, 1], direction))


def _label_axes(ax: Axes, points: Floats, names: list[str]) -> None:
    """Set the limits, labels and legend. A dollar sign in the user's text starts no formula."""
    xlim, ylim = _limits(points)
    ax.set(xlim=xlim, ylim=ylim)
    ax.set_xlabel(names[0], parse_math=False)
    ax.set_ylabel(names[1], parse_math=False)
    _, legend_labels = ax.get_legend_handles_labels()
    if legend_labels:
        for text in ax.legend(fontsize="small").get_texts():
            text.set_parse_math(False)
