"""How smooth each curve is: the variance of its prior, by marginal likelihood.

The updates are those of Fellner and Schall (Wood and Fasiolo, 2017), between Newton steps. Each
variance is drawn towards the mean of all, since a small table says little about any one.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg.lapack import dpotri

from widemargin.additive.newton import cholesky, line_search, solve
from widemargin.additive.problem import Point, Problem
from widemargin.core.types import Floats
from widemargin.numerics.losses import SQUARED_ERROR

_N_UPDATES = 6
_NEW_HESSIAN_AT = 1, 3
_POOLED_DEGREES = 12.0
_VARIANCES = 1e-4, 1e4
_MIN_NOISE = 1e-4  # as a share of the variance of the target


def fit_smoothness(problem: Problem, coef: Floats) -> tuple[Problem, Floats, Floats]:
    """Return the problem with a variance for each term after the intercept.

    With it come a warm start and a recent Hessian of the loss. The costs of a regression are
    divided by twice the variance of its noise, which makes its loss a negative log-likelihood too.
    """
    weights = problem.costs
    is_regression = problem.loss == SQUARED_ERROR
    for update in range(_N_UPDATES):
        point = problem.at(coef)
        if update == 0 or (update in _NEW_HESSIAN_AT and not is_regression):
            gram = problem.gram(point.curvatures)
        factor = cholesky(problem.add_penalty(gram.copy()))
        point = line_search(problem, point, coef - solve(factor, point.gradient))
        coef = point.coef
        degrees = _degrees_of_freedom(problem, factor)
        problem = _with_variances(problem, coef, degrees)
        if is_regression:
            costs = weights / (2 * _noise(problem, point, weights, float(degrees.sum())))
            gram *= costs.sum() / problem.costs.sum()
            problem = replace(problem, costs=costs)
    return problem, coef, gram


def _degrees_of_freedom(problem: Problem, factor: Floats) -> Floats:
    """Return each term's effective number of parameters."""
    lower, _ = dpotri(factor, lower=True, overwrite_c=True)
    degrees = []
    for term, own in problem.parts():
        products = np.tril(lower[own, own] * term.precision)
        degrees.append(term.cells.size - (2 * products.sum() - products.trace()) / term.variance)
    return np.array(degrees).clip(min=1e-9)


def _with_variances(problem: Problem, coef: Floats, degrees: Floats) -> Problem:
    squares = np.array([coef[own] @ term.precision @ coef[own] for term, own in problem.parts()])
    squares = squares[1:]
    degrees = degrees[1:]
    pooled = np.log(np.clip(squares.sum() / degrees.sum(), *_VARIANCES))
    own = np.log((squares / degrees).clip(*_VARIANCES))
    variances = np.exp((degrees * own + _POOLED_DEGREES * pooled) / (degrees + _POOLED_DEGREES))
    intercept, *curves = problem.terms
    curves = [replace(term, variance=v) for term, v in zip(curves, variances, strict=True)]
    return replace(problem, terms=(intercept, *curves))


def _noise(problem: Problem, point: Point, weights: Floats, degrees: float) -> float:
    squares = float(weights @ (problem.y - point.scores) ** 2)
    return max(squares / max(float(weights.sum()) - degrees, 1.0), _MIN_NOISE)
