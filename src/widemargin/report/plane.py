"""Pictures of a model on two features."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from widemargin.core.exceptions import InputError
from widemargin.core.types import Floats
from widemargin.estimators.frames import to_encoder_frame
from widemargin.inference.model import TrainedModel
from widemargin.report.plotting import matplotlib

_STEPS = 200
_PADDING = 0.08


def plot_boundary(model: Any, X: Any, y: Any = None, *, ax: Any = None) -> Any:
    """Draw a fitted model's regions, boundary, margins and support vectors, and return the axes.

    ``model`` is an estimator or a pipeline, of ours or scikit-learn's, or what `train` returned.
    ``X`` is an array or a frame with the model's two features. A regressor's predictions are
    shaded.
    """
    points, names = _two_columns(X)
    ax = ax or _new_axes()
    xs, ys = np.meshgrid(*(np.linspace(low, high, _STEPS) for low, high in _limits(points)))
    grid = _like(X, np.column_stack([xs.ravel(), ys.ravel()]), names, model)
    if (classes := getattr(model, "classes_", None)) is None:
        shades = ax.contourf(xs, ys, np.reshape(model.predict(grid), xs.shape), 20, alpha=0.6)
        ax.scatter(*points.T, c=y, norm=shades.norm, s=18, edgecolors="white", linewidths=0.4)
    else:
        codes = _codes(model.predict(grid), classes).reshape(xs.shape)
        for code in np.unique(codes):
            ax.contourf(xs, ys, codes == code, [0.5, 1], colors=[_colour(code)], alpha=0.15)
        if len(classes) == 2 and hasattr(model, "decision_function"):
            _draw_levels(ax, xs, ys, model.decision_function(grid), _has_margin(model))
        else:
            for code in np.unique(codes)[1:]:
                ax.contour(xs, ys, codes == code, [0.5], colors="black", linewidths=1)
        _scatter(ax, points, y, classes)
    if len(support := _find_support(model, X, points, y, names)):
        ax.scatter(*support.T, s=90, facecolors="none", edgecolors="black", label="support vectors")
    return _finish(ax, points, names)


def animate_updates(learner: Any, X: Any, y: Any, *, ax: Any = None, interval: int = 500) -> Any:
    """Fit a copy of a `Perceptron`, and return a Matplotlib animation with a frame for each update.

    Each frame rings the row that was wrong, and shows the boundary before it and after.
    """
    from matplotlib.animation import FuncAnimation
    from sklearn.base import clone

    points, names = _two_columns(X)
    if not hasattr(learner, "record") or len(np.unique(y)) != 2:
        raise InputError("An animation needs a Perceptron or a Winnow, and two classes.")
    fitted = clone(learner).set_params(record=True).fit(points, y)
    ax, updates = ax or _new_axes(), fitted.updates_
    _scatter(ax, points, y, fitted.classes_)
    (before,), (after,) = ax.plot([], [], ":", color="grey"), ax.plot([], [], color="black")
    (ring,) = ax.plot([], [], "o", markersize=14, markerfacecolor="none", color="black")
    _finish(ax, points, names)

    def draw(frame: int) -> list[Any]:
        before.set_data(*(_line(updates[frame - 1], points) if frame else ([], [])))
        after.set_data(*_line(updates[frame], points))
        ring.set_data(*points[[updates[frame]["row"]]].T)
        ax.set_title(f"Update {frame + 1} of {len(updates)}")
        return [before, after, ring]

    return FuncAnimation(ax.figure, draw, len(updates), interval=interval)


def _new_axes() -> Any:
    import matplotlib.pyplot as plt

    return plt.subplots(layout="constrained")[1]


def _two_columns(X: Any) -> tuple[Floats, list[str]]:
    if hasattr(X, "columns"):
        frame = to_encoder_frame(X)
        points, names = frame.to_numpy(), frame.columns
    else:
        points, names = np.asarray(X.toarray() if hasattr(X, "toarray") else X), ["x₁", "x₂"]
    if points.ndim != 2 or points.shape[1] != 2 or points.dtype.kind not in "biuf":
        raise InputError(f"A picture needs two columns of numbers, and X has shape {points.shape}.")
    return points.astype(np.float64), names


def _like(X: Any, points: Floats, names: list[str], model: Any) -> Any:
    """Give the model its rows in the form that it was fitted to."""
    if hasattr(X, "iloc"):
        return type(X)(points, columns=X.columns)
    if isinstance(model, TrainedModel) and not hasattr(X, "columns"):
        names = list(model.columns)
    is_frame = hasattr(X, "columns") or isinstance(model, TrainedModel)
    return pl.DataFrame(points, names, orient="row") if is_frame else points


def _limits(points: Floats) -> Floats:
    low, high = np.nanmin(points, axis=0), np.nanmax(points, axis=0)
    room = _PADDING * np.where(high > low, high - low, 1.0)
    return np.column_stack([low - room, high + room])


def _codes(labels: Any, classes: Sequence[Any]) -> Any:
    return np.asarray((np.asarray(labels)[:, None] == np.asarray(classes)).argmax(axis=1))


def _colour(code: int) -> Any:
    return matplotlib.colormaps["tab10"](code % 10)


def _scatter(ax: Any, points: Floats, y: Any, classes: Sequence[Any]) -> None:
    if y is None:
        ax.scatter(*points.T, s=18, color="grey")
    for code, label in enumerate(classes if y is not None else ()):
        ax.scatter(*points[np.asarray(y) == label].T, s=18, color=_colour(code), label=str(label))


def _last(model: Any) -> Any:
    return model[-1] if hasattr(model, "steps") else model


def _has_margin(model: Any) -> bool:
    last = _last(model)
    return hasattr(last, "support_") or "hinge" in str(getattr(last, "loss", ""))


def _draw_levels(ax: Any, xs: Floats, ys: Floats, scores: Floats, has_margin: bool) -> None:
    for level in (0, -1, 1) if has_margin else (0,):
        if scores.min() < level < scores.max():
            style = {"linestyles": "dashed" if level else "solid", "linewidths": 1}
            ax.contour(xs, ys, scores.reshape(xs.shape), [level], colors="black", **style)


def _find_support(model: Any, X: Any, points: Floats, y: Any, names: list[str]) -> Any:
    """A kernel machine lists its support vectors. A plane's are the rows on or in its margin."""
    last = _last(model)
    if last is model and getattr(last, "kernel", "precomputed") != "precomputed":
        vectors = last.support_vectors_
        return vectors.toarray() if hasattr(vectors, "toarray") else vectors
    if isinstance(model, TrainedModel) and hasattr(model.predictor, "support"):
        is_training = len(points) == model.training.rows + len(model.training.unlabelled)
        return (
            points[model.training.row_numbers(model.predictor.support) - 1] if is_training else ()
        )
    if y is None or not _has_margin(model) or len(getattr(model, "classes_", ())) != 2:
        return ()
    scores = model.decision_function(_like(X, points, names, model))
    return points[(2 * _codes(y, model.classes_) - 1) * scores <= 1.01]


def _line(update: dict[str, Any], points: Floats) -> Any:
    """Return the two ends of a long stretch of an update's boundary."""
    normal, limits = np.ravel(update["coef"]), _limits(points)
    if not (length := np.linalg.norm(normal)):
        return [], []
    centre, along = limits.mean(axis=1), np.array([-normal[1], normal[0]]) / length
    foot = centre - normal * (normal @ centre + update["intercept"]) / length**2
    return (foot + np.outer([-1, 1], along) * np.ptp(limits, axis=1).sum()).T


def _finish(ax: Any, points: Floats, names: list[str]) -> Any:
    """Users' words are text: a dollar sign in them starts no formula."""
    ax.set(**dict(zip(("xlim", "ylim"), _limits(points), strict=True)))
    ax.set_xlabel(names[0], parse_math=False)
    ax.set_ylabel(names[1], parse_math=False)
    if ax.get_legend_handles_labels()[0]:
        for text in ax.legend(fontsize="small").get_texts():
            text.set_parse_math(False)
    return ax
