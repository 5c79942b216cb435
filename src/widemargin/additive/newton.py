"""Projected Newton's method, which keeps a Hessian for as long as it gives quick progress.

Each step minimises the quadratic model within the bounds, by block principal pivoting (Júdice and
Pires, 1994), and then backtracks.
"""

import math
from collections.abc import Generator, Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.linalg.blas import dsymv, dtrsm, dtrsv
from scipy.linalg.lapack import dpotrf

from widemargin.additive.problem import Point, Problem
from widemargin.core.certificates import GapCertificate, StopReason
from widemargin.core.driver import Limits, Record, Step, drive, estimate_progress
from widemargin.core.types import Floats
from widemargin.numerics.losses import SQUARED_ERROR

_ROUGH_TOL = 2e-5
_SLOW = 0.6  # the ratio of successive decreases at which the Hessian is computed again
_ARMIJO = 1e-4
_MAX_HALVINGS = 30
_MAX_PIVOTS = 200
_PATIENCE = 5
_JITTER = 1e-12


def cholesky(hessian: Floats) -> Floats:
    """Return the lower factor, from the upper triangle, which it overwrites."""
    hessian[np.diag_indices_from(hessian)] *= 1 + _JITTER
    factor, _ = dpotrf(hessian.T, lower=True, clean=False, overwrite_a=True)
    return np.asarray(factor)


def solve(factor: Floats, vector: Floats) -> Floats:
    return np.asarray(dtrsv(factor, dtrsv(factor, vector, lower=True), lower=True, trans=True))


def line_search(problem: Problem, point: Point, target: Floats) -> Point:
    """Return a better point on the way to ``target``, or ``point`` itself if there is none."""
    slope = float(point.gradient @ (target - point.coef))
    for share in 0.5 ** np.arange(_MAX_HALVINGS if slope < 0 else 0):
        trial = problem.at((1 - share) * point.coef + share * target)
        if trial.objective < point.objective + _ARMIJO * share * slope:
            return trial
    return point


def solve_roughly(problem: Problem, coef: Floats, gram: Floats | None = None) -> Point:
    """Return a point that is near enough to the optimum to score held-out rows.

    ``gram`` is the Hessian of the loss at a point nearby, if it is known.
    """
    point = problem.at(coef)
    for better in _descend(problem, point, gram):
        decrease = point.objective - better.objective
        point = better
        if decrease <= _ROUGH_TOL * point.objective or problem.loss == SQUARED_ERROR:
            break
    return point


def solve_certified(
    problem: Problem, coef: Floats, tol: float, limits: Limits
) -> tuple[Point, GapCertificate, list[Record]]:
    """Return a point whose relative duality gap is at most ``tol``, unless a limit comes first."""

    def step(point: Point) -> Step[Point]:
        slack = min(problem.duality_gap(point), point.objective)  # no objective is below 0
        gap = slack / point.objective if slack else 0.0
        record: Record = {
            "objective": point.objective,
            "lower_bound": point.objective - slack,
            "gap": gap,
        }
        reason: StopReason | None = "converged" if gap <= tol else None
        return Step(point, record, estimate_progress(gap, tol), reason)

    def steps() -> Generator[Step[Point], None, None]:
        last = step(problem.at(coef))
        if last.stop_reason:  # a warm start may need no Hessian
            yield last
        for point in _descend(problem, last.state):
            last = step(point)
            yield last
        yield replace(last, stop_reason="stalled")

    outcome = drive(steps(), limits)
    bounds = (float(outcome.history[-1][name]) for name in ("objective", "lower_bound", "gap"))
    certificate = GapCertificate(outcome.stop_reason == "converged", outcome.stop_reason, *bounds)
    return outcome.state, certificate, outcome.history


def _descend(problem: Problem, point: Point, gram: Floats | None = None) -> Iterator[Point]:
    """Yield ever better points, until not even a new Hessian gives one."""
    while True:
        hessian = problem.add_penalty(
            problem.gram(point.curvatures) if gram is None else gram.copy()
        )
        model = _QuadraticModel(hessian, problem.is_bounded)
        start = point
        last_decrease = math.inf
        while (better := line_search(problem, point, model.minimiser(point))) is not point:
            decrease = point.objective - better.objective
            point = better
            yield point
            if decrease > _SLOW * last_decrease:
                break
            last_decrease = decrease
        if point is start and gram is None:
            return
        gram = None


class _QuadraticModel:
    """A factored Hessian. Free coefficients are eliminated once, so pivots involve no others."""

    def __init__(self, hessian: Floats, is_bounded: NDArray[np.bool_]) -> None:
        free, bounded = np.flatnonzero(~is_bounded), np.flatnonzero(is_bounded)
        self._free, self._bounded = free, bounded
        if not len(bounded):
            self._factor = cholesky(hessian)
            return
        self._factor = cholesky(hessian[np.ix_(free, free)])
        above, below = hessian[np.ix_(free, bounded)], hessian[np.ix_(bounded, free)].T
        cross = np.where(free[:, None] < bounded, above, below)
        self._coupling = dtrsm(1.0, self._factor, cross, lower=True)
        own = hessian[np.ix_(bounded, bounded)]
        own[np.diag_indices_from(own)] *= 1 + _JITTER
        self._reduced = _NonNegativeModel(own - self._coupling.T @ self._coupling)

    def minimiser(self, point: Point) -> Floats:
        free, bounded = self._free, self._bounded
        coef = point.coef.copy()
        half = dtrsv(self._factor, point.gradient[free], lower=True)
        if len(bounded):
            gradient = point.gradient[bounded] - half @ self._coupling
            coef[bounded] = self._reduced.minimiser(coef[bounded], gradient)
            half += self._coupling @ (coef - point.coef)[bounded]
        coef[free] -= dtrsv(self._factor, half, lower=True, trans=True)
        return coef


class _NonNegativeModel:
    """A Hessian, and the factor of its part for the coefficients that are not held at 0."""

    def __init__(self, hessian: Floats) -> None:
        self._hessian = hessian
        self._is_held: NDArray[np.bool_] | None = None
        self._factor = np.empty((0, 0))

    def minimiser(self, start: Floats, gradient: Floats) -> Floats:
        linear = self._times(start) - gradient
        is_held = start == 0 if self._is_held is None else self._is_held
        fewest = len(linear)
        patience = _PATIENCE
        for _ in range(_MAX_PIVOTS):
            coef = self._solve_free(is_held, linear)
            is_wrong = np.where(is_held, self._times(coef) < linear, coef < 0)
            wrong = np.flatnonzero(is_wrong)
            if not len(wrong):
                break
            patience = _PATIENCE if len(wrong) < fewest else patience - 1
            fewest = min(fewest, len(wrong))
            if patience < 0:  # Murty's rule cannot cycle
                is_wrong[wrong[:-1]] = False
            is_held = is_held ^ is_wrong
        return coef.clip(min=0)

    def _times(self, coef: Floats) -> Floats:
        return np.asarray(dsymv(1.0, self._hessian.T, coef, lower=True))

    def _solve_free(self, is_held: NDArray[np.bool_], linear: Floats) -> Floats:
        coef = np.zeros(len(linear))
        if is_held.all():
            return coef
        if is_held is not self._is_held:
            self._factor = cholesky(self._hessian[np.ix_(~is_held, ~is_held)])
            self._is_held = is_held
        coef[~is_held] = solve(self._factor, linear[~is_held])
        return coef
