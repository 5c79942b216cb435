"""The question that the perceptron's guarantee leaves open."""

from typing import Any

from sklearn.base import BaseEstimator

from widemargin.core.exceptions import InputError
from widemargin.estimators import parameters, validation
from widemargin.numerics.threads import thread_pool
from widemargin.online.separability import Separability, decide_separability


def separability(X: Any, y: Any, *, n_jobs: int | None = None) -> Separability:
    """Decide whether a plane separates the two classes of dense or sparse rows, and prove it.

    If one does, the result has the widest such plane, with R, ρ and Novikoff's bound. If none does,
    it has weights on the rows under which both classes have the same mean. Classes that come within
    1e-8 of a column's spread of touching count as touching.

    Examples
    --------
    >>> xor = separability([[0, 0], [1, 1], [0, 1], [1, 0]], [0, 0, 1, 1])
    >>> xor.separable, xor.point.round(9).tolist()
    (False, [0.5, 0.5])
    """
    X, _, classes = validation.check_classification(BaseEstimator(), X, y)
    if classes.count > 2:
        raise InputError(f"y has {classes.count} classes. Ask about two, or one against the rest.")
    with thread_pool(parameters.jobs(n_jobs)) as pool:
        return decide_separability(X, classes.signs(1), pool)
