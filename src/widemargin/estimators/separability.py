"""`separability`: the test of whether two classes are linearly separable."""

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from widemargin.core.exceptions import InputError
from widemargin.estimators import parameters, validation
from widemargin.estimators.validation import MatrixLike
from widemargin.numerics.threads import thread_pool
from widemargin.online.separability import Separability, decide_separability


def separability(X: MatrixLike, y: ArrayLike, *, n_jobs: int | None = None) -> Separability:
    """Decide whether a hyperplane separates two classes, and prove the answer.

    Classes that come within 1e-8 of a feature's spread of touching count as not separable.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The rows.
    y : array-like of shape (n_samples,)
        Their labels, of exactly two classes.
    n_jobs : int or None, default=None
        The number of threads. None uses all available cores.

    Returns
    -------
    Separability
        If the classes are separable, the maximum-margin hyperplane with the radius R, the margin ρ
        and Novikoff's bound. If not, row weights under which both classes have the same mean.

    Examples
    --------
    >>> xor = separability([[0, 0], [1, 1], [0, 1], [1, 0]], [0, 0, 1, 1])
    >>> xor.separable, xor.point.round(9).tolist()
    (False, [0.5, 0.5])
    """
    X, _, classes = validation.check_classification(BaseEstimator(), X, y)
    if classes.count > 2:
        raise InputError(f"y has {classes.count} classes. Ask about two, or one against the rest.")
    with thread_pool(parameters.check_n_jobs(n_jobs)) as pool:
        return decide_separability(X, classes.signs(1), pool)
