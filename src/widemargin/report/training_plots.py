"""Plots of how a model was trained: the solver's convergence, and the cross-validated losses."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from widemargin.inference.records import TrainingRecord
from widemargin.report.plotting import BLUE, ORANGE, Plot, draw

# Keys of a history, with their axis labels. The first that a history has is plotted.
_CONVERGENCE_MEASURES = {
    "gap": "Relative duality gap",
    "violation": "Largest KKT violation",
    "uncovered": "Misclassified rows",
    "Z": "Z: the round's factor in the error bound",
    "error": "Training error in the epoch",
}
_ON_LOG_SCALE = ("gap", "violation")


def plot_training(training: TrainingRecord) -> Iterator[Plot]:
    """Yield the convergence plot and the regularisation path, where the record has them."""
    first_step = training.history[0] if training.history else {}
    measures = [measure for measure in _CONVERGENCE_MEASURES if measure in first_step]
    if measures:
        yield _plot_convergence(training, measures[0])
    if name := _main_parameter(training):
        yield _plot_path(training, name)


def _plot_convergence(training: TrainingRecord, measure: str) -> Plot:
    plot = Plot("Convergence", f"The certificate: {training.certificate}.")
    steps = np.array([record["step"] for record in training.history], float)
    values = np.array([record.get(measure, np.nan) for record in training.history], float)
    with draw(plot, "Step", _CONVERGENCE_MEASURES[measure]) as axes:
        if measure in _ON_LOG_SCALE:
            values = values.clip(min=np.finfo(float).eps)
            axes.set_yscale("log")
        axes.plot(steps, values, ".-", color=BLUE)
        axes.locator_params("x", integer=True, min_n_ticks=1)
    return plot


def _plot_path(training: TrainingRecord, name: str) -> Plot:
    """Plot the loss against one parameter, with a curve for each combination of the others."""
    curves: dict[tuple[tuple[str, float], ...], dict[float, float]] = defaultdict(dict)
    for trial in training.trials:
        others = tuple(item for item in sorted(trial.parameters.items()) if item[0] != name)
        curves[others][trial.parameters[name]] = trial.loss
    final = training.parameters.items()
    chosen = next(trial for trial in reversed(training.trials) if trial.parameters.items() <= final)
    other_names = " and ".join(sorted({other for key in curves for other, _ in key}))
    lines = f", with a line for each value of {other_names}" if len(curves) > 1 else ""
    plot = Plot(
        "Regularisation path",
        f"The cross-validated loss for each {name}{lines}. The chosen value is circled.",
    )
    with draw(plot, name, "Held-out loss") as axes:
        for losses in curves.values():
            values = sorted(losses)
            axes.plot(values, [losses[value] for value in values], ".-", color=BLUE, alpha=0.8)
        if all(not isinstance(value, str) and value > 0 for c in curves.values() for value in c):
            axes.set_xscale("log")
        axes.plot(chosen.parameters[name], chosen.loss, "o", ms=11, mfc="none", color=ORANGE)
    return plot


def _main_parameter(training: TrainingRecord) -> str | None:
    """Return C if it was tuned, or else the parameter with the most values tried, if any was."""
    grid = [trial.parameters for trial in training.trials]
    shared = [name for name in (grid[0] if grid else ()) if all(name in point for point in grid)]
    n_values = {name: len({point[name] for point in grid}) for name in shared}
    tuned = [name for name in shared if n_values[name] > 1]
    return "C" if "C" in tuned else max(tuned, key=n_values.__getitem__, default=None)
