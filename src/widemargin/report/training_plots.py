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
    if len(training.trials) > 1:
        yield _plot_path(training)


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


def _plot_path(training: TrainingRecord) -> Plot:
    """Plot the loss against one parameter, with a curve for each combination of the others."""
    name = _main_parameter(training)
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
            axes.semilogx(values, [losses[value] for value in values], ".-", color=BLUE, alpha=0.8)
        axes.plot(chosen.parameters[name], chosen.loss, "o", ms=11, mfc="none", color=ORANGE)
    return plot


def _main_parameter(training: TrainingRecord) -> str:
    """Return C if it was tuned, and otherwise the parameter with the most values tried."""
    grid = [trial.parameters for trial in training.trials]
    if "C" in grid[0]:
        return "C"
    return max(grid[0], key=lambda name: len({point[name] for point in grid}))
