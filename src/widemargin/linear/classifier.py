"""A linear classifier: one problem for two classes, else each class against the rest."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from widemargin.compute import losses
from widemargin.compute.rows import Rows
from widemargin.compute.threads import Team
from widemargin.core.arrays import Floats
from widemargin.core.certificates import GapCertificate, relative_gap
from widemargin.core.classes import NEVER, Classes
from widemargin.core.driver import Limits, Record, drive
from widemargin.core.errors import InputError, NotSeparableError
from widemargin.linear.hard_margin import ADVICE, HardMarginProblem
from widemargin.linear.lockstep import add_up, lockstep
from widemargin.linear.model import LinearModel
from widemargin.linear.problem import Point, Problem, Terms
from widemargin.linear.route import Settings, Standing, follow

MAX_WEIGHTS = 2**30
"""The most weights in a model, classes times columns: 8 GB of them."""

_WINDOW_CELLS = 2**20  # rows and columns, over all the classes that are being solved at once


@dataclass(frozen=True)
class Objective:
    """What to minimise: C·Σ sᵢ·loss + ½‖w‖², with sᵢ the row's weight."""

    loss: int
    C: float
    fit_intercept: bool = True


@dataclass(frozen=True)
class LinearFit:
    model: LinearModel
    certificate: GapCertificate
    history: list[Record]
    points: dict[int, Point]
    """Where each class's solver stopped, from which a later fit can start."""


def fit_classifier(
    rows: Rows,
    classes: Classes,
    row_weights: Floats,
    objective: Objective,
    settings: Settings,
    limits: Limits,
    team: Team,
    starts: dict[int, Point] | None = None,
) -> LinearFit:
    """Fit and certify. Given ``starts``, even none yet, the result can be a start in its turn."""
    if classes.n_scores * rows.width > MAX_WEIGHTS:
        raise InputError(
            f"{classes.count:,} classes and {rows.width:,} columns need more than the limit of "
            f"{MAX_WEIGHTS:,} weights. Number the features more densely, or use fewer classes."
        )
    present = classes.present(row_weights).tolist()
    fitted = [1] if classes.count == 2 else present
    members = team if len(fitted) == 1 else team.alone()
    kind, loss, costs = _formulate(objective, row_weights)

    def route(code: int) -> Iterator[Standing]:
        problem = kind(rows, Terms(loss, classes.signs(code), costs), objective.fit_intercept)
        yield from follow(problem, _fitting(problem, (starts or {}).get(code)), settings, members)

    # A limit may end the fit at any step, and by then every class must have begun.
    unlimited = limits.max_iter is None and limits.max_time is None
    window = max(team.workers, _WINDOW_CELLS // (rows.height + rows.width))
    steps = lockstep(
        map(route, fitted),
        len(fitted),
        team,
        tol=settings.tol,
        window=window if unlimited else len(fitted),
        keep_multipliers=starts is not None,
    )
    outcome = drive(steps, limits)

    primal, dual = add_up(outcome.state)
    if math.isinf(primal) and outcome.stop_reason == "stalled":
        raise NotSeparableError(f"No plane was found that separates the classes. {ADVICE}")
    gap = relative_gap(primal, dual)
    reason = "converged" if gap <= settings.tol else outcome.stop_reason
    points = {code: iterate.point for code, iterate in zip(fitted, outcome.state, strict=True)}
    certificate = GapCertificate(reason == "converged", reason, primal, dual, gap)
    model = _assemble(points, [1] if classes.count == 2 else range(classes.count), rows.width)
    if starts is None:
        return LinearFit(model, certificate, outcome.history, {})
    # The points share the model's weights, which may be most of the memory in use.
    line = {1: 0} if classes.count == 2 else range(classes.count)
    points = {k: replace(point, weights=model.weights[line[k]]) for k, point in points.items()}
    return LinearFit(model, certificate, outcome.history, points)


def _formulate(objective: Objective, row_weights: Floats) -> tuple[type[Problem], int, Floats]:
    if math.isinf(objective.C):  # no row may fall short, so the losses are all the same
        return HardMarginProblem, losses.HINGE, np.where(row_weights > 0, math.inf, 0.0)
    return Problem, objective.loss, objective.C * row_weights


def _fitting(problem: Problem, start: Point | None) -> Point:
    """Keep what fits of an earlier point: its weights still do when the rows have changed."""
    if start is None or len(start.weights) != problem.rows.width:
        return problem.origin()
    if len(start.multipliers) != problem.rows.height:
        start = replace(start, multipliers=np.zeros(problem.rows.height))
    return start if problem.fit_intercept else replace(start, intercept=0.0)


def _assemble(points: dict[int, Point], codes: Sequence[int], width: int) -> LinearModel:
    weights, intercepts = np.zeros((len(codes), width)), np.full(len(codes), NEVER)
    for line, code in enumerate(codes):
        if code in points:
            weights[line], intercepts[line] = points[code].weights, points[code].intercept
    return LinearModel(weights, intercepts)
