"""Plots of how a model was fitted and tuned."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from widemargin.inference.records import TrainingRecord
from widemargin.report.plotting import BLUE, ORANGE, Plot, draw

_PROGRESS = {
    "gap": "Relative duality gap",
    "violation": "Largest KKT violation",
    "uncovered": "Rows still wrong",
    "Z": "Z: the round's factor in the error bound",
    "error": "Error in the pass",
}
"""The first of these that a history has is its measure."""


def plot_fitting(training: TrainingRecord) -> Iterator[Plot]:
    first = training.history[0] if training.history else {}
    if name := next((name for name in _PROGRESS if name in first), None):
        yield _convergence(training, name)
    if len(training.trials) > 1:
        yield _path(training)


def _convergence(training: TrainingRecord, name: str) -> Plot:
    picture = Plot("Convergence", f"The certificate: {training.certificate}.")
    steps, values = np.array([[r["step"], r.get(name, np.nan)] for r in training.history], float).T
    with draw(picture, "Step", _PROGRESS[name]) as axes:
        if name in ("gap", "violation"):
            values = values.clip(min=np.finfo(float).eps)
            axes.set_yscale("log")
        axes.plot(steps, values, ".-", color=BLUE)
        axes.locator_params("x", integer=True, min_n_ticks=1)
    return picture


def _path(training: TrainingRecord) -> Plot:
    """Plot the setting that was tried most finely, with a line for each value of the others."""
    settings = [trial.parameters for trial in training.trials]
    name = (
        "C" if "C" in settings[0] else max(settings[0], key=lambda n: len({s[n] for s in settings}))
    )
    lines: dict[Any, dict[float, float]] = {}
    for trial in training.trials:
        others = tuple(pair for pair in sorted(trial.parameters.items()) if pair[0] != name)
        lines.setdefault(others, {})[trial.parameters[name]] = trial.loss
    chosen = [t for t in training.trials if t.parameters.items() <= training.parameters.items()][-1]
    picture = Plot(
        "Regularisation path",
        f"The cross-validated loss for each {name}"
        f"{', with a line for each gamma' if len(lines) > 1 else ''}. The ring marks the choice.",
    )
    with draw(picture, name, "Held-out loss") as axes:
        for line in lines.values():
            axes.semilogx(*zip(*sorted(line.items()), strict=True), ".-", color=BLUE, alpha=0.8)
        axes.plot(chosen.parameters[name], chosen.loss, "o", ms=11, mfc="none", color=ORANGE)
    return picture
