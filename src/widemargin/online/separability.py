"""Decide whether two classes are linearly separable, with a certificate either way.

Exactly one of two things exists: a hyperplane with each class strictly on its own side, or a point
in the convex hulls of both classes. The hard-margin SVM solver finds one or the other.
"""

import math
from collections import deque
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array, hstack
from scipy.sparse.linalg import lsmr

from widemargin.core.exceptions import InputError, NotSeparableError
from widemargin.core.types import Floats, Matrix
from widemargin.linear.hard_margin import HardMarginProblem
from widemargin.linear.problem import Iterate, LossTerms
from widemargin.linear.solver_selection import SolverSettings, run_solvers
from widemargin.numerics.losses import HINGE
from widemargin.numerics.threads import ThreadPool
from widemargin.numerics.validation import as_rows
from widemargin.online.mistake_bound import novikoff_bound


@dataclass(frozen=True, eq=False)
class Separability:
    """Whether two classes are linearly separable, and the proof. It is truthy if they are.

    Attributes
    ----------
    separable : bool
        The answer. The attributes that belong to the other answer are None.
    coef : ndarray of shape (n_features,)
        If separable: with ``intercept``, a unit vector with y·score ≥ ``margin`` in each row.
    intercept : float
        If separable: the last component of that unit vector.
    radius : float
        If separable: R, the largest norm of a row with a constant 1 appended.
    margin : float
        If separable: ρ, the largest margin that a unit vector has on those rows.
    mistake_bound : float
        If separable: R²/ρ², Novikoff's bound on the perceptron's updates.
    weights : ndarray of shape (n_samples,)
        If not: a non-negative weight for each row. Those of each class sum to 1.
    point : ndarray of shape (n_features,)
        If not: the mean of either class under ``weights``.
    residual : float
        If not: the distance that rounding leaves between the two means.
    """

    separable: bool
    coef: Floats | None = None
    intercept: float | None = None
    radius: float | None = None
    margin: float | None = None
    mistake_bound: float | None = None
    weights: Floats | None = None
    point: Floats | None = None
    residual: float | None = None

    def __bool__(self) -> bool:
        return self.separable


def decide_separability(X: Matrix, y: Floats, pool: ThreadPool) -> Separability:
    """Decide whether the rows with y = +1 can be separated from those with y = −1."""
    # With an unpenalised intercept, the answer does not depend on an offset in the features.
    try:
        solution = _fit_hard_margin(X, y, pool, fit_intercept=True, tol=0.5)
    except NotSeparableError as error:
        return _prove_overlap(X, y, np.abs(error.multipliers))
    if math.isinf(solution.objective):
        raise InputError(
            "The classes are too close to touching for float64 to tell. Scale the columns."
        )

    # Novikoff's margin counts the intercept in the norm, so it needs a fit of its own.
    augmented = _append_ones(X)
    normals = [np.append(solution.point.coef, solution.point.intercept)]
    with suppress(NotSeparableError):  # far from the origin, this margin may be too small to find
        solution = _fit_hard_margin(augmented, y, pool, fit_intercept=False, tol=1e-8)
        normals.append(solution.point.coef)
    unit_normals = [normal / (np.linalg.norm(normal) or 1.0) for normal in normals]
    margins = [float((y * np.asarray(augmented @ normal)).min()) for normal in unit_normals]
    best = int(np.argmax(margins))
    radius = math.sqrt(as_rows(augmented, pool).squared_norms.max())
    return Separability(
        separable=True,
        coef=unit_normals[best][:-1],
        intercept=float(unit_normals[best][-1]),
        radius=radius,
        margin=margins[best],
        mistake_bound=novikoff_bound(radius, margins[best]),
    )


def _append_ones(X: Matrix) -> Matrix:
    ones = np.ones((X.shape[0], 1))
    if isinstance(X, np.ndarray):
        return np.hstack([X, ones])
    return csr_array(hstack([X, csr_array(ones)], "csr"))


def _fit_hard_margin(
    X: Matrix, y: Floats, pool: ThreadPool, *, fit_intercept: bool, tol: float
) -> Iterate:
    terms = LossTerms(HINGE, y, np.full(len(y), math.inf))
    problem = HardMarginProblem(as_rows(X, pool), terms, fit_intercept)
    steps = run_solvers(problem, problem.origin(), SolverSettings(tol=tol), pool)
    last_step = deque(steps, maxlen=1).pop()
    return last_step.best


def _prove_overlap(X: Matrix, y: Floats, weights: Floats) -> Separability:
    """Return a point in both convex hulls, given row weights under which the means nearly agree.

    One step of refinement finds the least relative changes to the weights that solve
    Σ yᵢ·weightᵢ·(xᵢ, 1) = 0.
    """
    proofs = [_overlap_from_weights(X, y, weights)]
    support = np.flatnonzero(weights)
    signed_weights = (y * weights)[support, None]
    signed_rows = csr_array(csr_array(X[support]).multiply(signed_weights))
    equations = csr_array(hstack([signed_rows, csr_array(signed_weights)]).T)
    norms = np.sqrt(equations.power(2).sum(axis=1))
    equations = csr_array(equations.multiply(1 / np.where(norms > 0, norms, 1)[:, None]))
    changes = lsmr(equations, -equations.sum(axis=1), atol=1e-12, btol=1e-12, maxiter=500)[0]
    if changes.min() > -1:  # the weights stay positive
        refined = weights.copy()
        refined[support] *= 1 + changes
        proofs.append(_overlap_from_weights(X, y, refined))
    return min(proofs, key=lambda proof: proof.residual or 0.0)


def _overlap_from_weights(X: Matrix, y: Floats, weights: Floats) -> Separability:
    """Normalise the weights within each class, and compare the two weighted means."""
    negative_weights = weights * (y < 0) / (weights @ (y < 0))
    positive_weights = weights * (y > 0) / (weights @ (y > 0))
    negative_mean = np.asarray(negative_weights @ X)
    positive_mean = np.asarray(positive_weights @ X)
    return Separability(
        separable=False,
        weights=negative_weights + positive_weights,
        point=(negative_mean + positive_mean) / 2,
        residual=float(np.linalg.norm(negative_mean - positive_mean)),
    )
