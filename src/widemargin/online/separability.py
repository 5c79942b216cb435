"""Decide whether a plane separates two classes, with a proof either way.

Exactly one of two things exists: a plane with each class strictly on its own side, or a point that
is a weighted mean of the rows of each class. The hard-margin solver finds one or the other.
"""

import math
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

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
    """The answer, and the fields that prove it. The others are None."""

    separable: bool
    coef: Floats | None = None
    intercept: float | None = None
    """With ``coef``, a unit vector under which y·score ≥ ``margin`` in every row."""
    radius: float | None = None
    """R, the length of the longest row with the constant 1 appended."""
    margin: float | None = None
    """ρ, the widest margin that a unit vector has on those rows."""
    mistake_bound: float | None = None
    """R²/ρ²: the perceptron makes no more updates than this."""
    weights: Floats | None = None
    """A weight for each row. Those of each class sum to 1, and give the mean ``point``."""
    point: Floats | None = None
    residual: float | None = None
    """The distance between the two means, which rounding leaves."""

    def __bool__(self) -> bool:
        return self.separable


def decide_separability(X: Matrix, signs: Floats, pool: ThreadPool) -> Separability:
    """The question is settled with a free intercept, which no offset in the columns can upset."""
    try:
        free = _widest(X, signs, True, 0.5, pool)
    except NotSeparableError as error:
        return _overlap(X, signs, np.abs(error.multipliers))
    if math.isinf(free.objective):
        raise InputError(
            "The classes are too close to touching for float64 to tell. Scale the columns."
        )

    ones = np.ones((X.shape[0], 1))
    extended: Any = (
        np.hstack([X, ones]) if isinstance(X, np.ndarray) else hstack([X, csr_array(ones)], "csr")
    )
    planes = [np.append(free.point.weights, free.point.intercept)]
    with suppress(NotSeparableError):  # far from the origin, this margin may be too thin to see
        planes.append(_widest(extended, signs, False, 1e-8, pool).point.weights)
    units = [plane / (np.linalg.norm(plane) or 1.0) for plane in planes]
    margins = [float((signs * (extended @ unit)).min()) for unit in units]
    margin, unit = max(margins), units[int(np.argmax(margins))]
    radius = math.sqrt(as_rows(extended, pool).squared_norms.max())
    return Separability(
        True, unit[:-1], float(unit[-1]), radius, margin, novikoff_bound(radius, margin)
    )


def _widest(X: Matrix, signs: Floats, fit_intercept: bool, tol: float, pool: ThreadPool) -> Iterate:
    terms = LossTerms(HINGE, signs, np.full(len(signs), math.inf))
    problem = HardMarginProblem(as_rows(X, pool), terms, fit_intercept)
    return deque(run_solvers(problem, problem.origin(), SolverSettings(tol=tol), pool), maxlen=1)[
        0
    ].best


def _overlap(X: Matrix, signs: Floats, weights: Floats) -> Separability:
    """Bring the two means together as far as rounding allows, by least changes to the weights."""
    proofs = [_as_proof(X, signs, weights)]
    used = np.flatnonzero(weights)
    signed: Any = csr_array(X[used]).multiply((signs * weights)[used, None])
    equations: Any = hstack([signed, csr_array((signs * weights)[used, None])]).T.tocsr()
    sizes = np.sqrt(equations.power(2).sum(axis=1))
    equations = equations.multiply(1 / np.where(sizes > 0, sizes, 1)[:, None]).tocsr()
    changes = lsmr(equations, -equations.sum(axis=1), atol=1e-12, btol=1e-12, maxiter=500)[0]
    if changes.min() > -1:
        weights = weights.copy()
        weights[used] *= 1 + changes
        proofs.append(_as_proof(X, signs, weights))
    return min(proofs, key=lambda proof: proof.residual or 0.0)


def _as_proof(X: Matrix, signs: Floats, weights: Floats) -> Separability:
    shares = [weights * side / (weights @ side) for side in (signs < 0, signs > 0)]
    first, second = (np.asarray(share @ X) for share in shares)
    distance = float(np.linalg.norm(first - second))
    return Separability(
        False, weights=shares[0] + shares[1], point=(first + second) / 2, residual=distance
    )
