"""Batch gradient descent on the primal of `Problem`: the textbook's method, and the slowest.

Each step goes down the gradient of the risk over all the rows, and then applies the penalty by its
proximal map, which is what gives exact zeros. For a smooth loss the rate is found by backtracking.
For one with corners the gradient is a subgradient, the rate falls as 1/√t, and the lower bound
comes from a running mean of the multipliers.
"""

import math
from collections.abc import Iterator
from itertools import count

import numpy as np

from widemargin.core.types import Floats
from widemargin.linear.penalty import soft_threshold_all
from widemargin.linear.problem import Iterate, PrimalDual, Problem, negative_gradients, sum_terms
from widemargin.numerics import losses
from widemargin.numerics.matvec import WeightedRows, score
from widemargin.numerics.threads import ThreadPool


def solve(problem: Problem, start: PrimalDual, pool: ThreadPool) -> Iterator[Iterate]:
    """Yield an iterate after each step."""
    rows, terms, is_smooth = problem.rows, problem.terms, losses.is_smooth(problem.terms.loss)
    weights, intercept, mean = start.weights, start.intercept, np.zeros(rows.n_samples)
    scores, rate = score(rows, weights, intercept, pool), 0.0
    for t in count(1):
        multipliers = negative_gradients(terms, scores)
        pull = WeightedRows(rows, multipliers, pool).sum()
        imbalance = float(multipliers.sum()) * problem.fit_intercept
        risk = sum_terms(terms, scores, mean)[0]
        rate = (
            1.5 * rate
            if is_smooth and rate
            else rate or risk / (float(pull @ pull) + imbalance**2 or 1.0)
        )
        for _ in range(60):
            length = rate if is_smooth else rate / math.sqrt(t)
            moved, shift = (
                _apply_penalty(problem, weights + length * pull, length),
                length * imbalance,
            )
            scores, step = score(rows, moved, intercept + shift, pool), moved - weights
            promised = (
                risk
                - pull @ step
                - imbalance * shift
                + (step @ step + shift**2) / (2 * length or 1.0)
            )
            if not is_smooth or sum_terms(terms, scores, mean)[0] <= promised:
                break
            rate /= 2
        weights, intercept = moved, intercept + shift
        mean = (
            negative_gradients(terms, scores)
            if is_smooth
            else mean + (multipliers - mean) * min(1, 3 / t)
        )
        yield problem.assess_scored(PrimalDual(weights, intercept, mean), scores, pool)


def _apply_penalty(problem: Problem, weights: Floats, rate: float) -> Floats:
    return soft_threshold_all(weights, rate * problem.l1) / (1 + rate * problem.l2)
