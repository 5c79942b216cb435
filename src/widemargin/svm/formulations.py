"""C-SVC and ε-SVR, each as a short set-up of the one dual.

Rows of weight zero are dropped, and the rest are sorted by class. A fit's dual coefficients then
form one matrix with a column for each of those rows, in the layout of LIBSVM and of scikit-learn's
``dual_coef_``: under one-vs-one, the coefficient of a row of class i against class j is in row j of
the matrix if j < i, and in row j − 1 otherwise.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise

import numpy as np

from widemargin.core.labels import ABSENT_CLASS_SCORE, Classes
from widemargin.core.types import Floats, Integers
from widemargin.numerics.memory import require
from widemargin.svm.dual import Dual

_BYTES_PER_SUBPROBLEM = 1000


@dataclass(frozen=True)
class Subproblem:
    """One dual: a regression, a pair of classes, or one class against the rest."""

    output: int
    """The index of its decision function in the model."""
    groups: tuple[int, ...]
    """The groups of training rows that it covers."""
    coef_rows: tuple[int, ...]
    """For each of those groups, the row of the coefficient matrix that it fills."""
    positive_class: int | None = None
    """The class with y = +1. None in regression."""


@dataclass(frozen=True)
class Formulation:
    """The subproblems of one fit, independent of the kernel and C."""

    order: Integers
    """The training rows that have weight, sorted by class. Other fields follow this order."""
    y: Floats | Integers
    """Class codes, or regression targets minus ``y_offset``."""
    sample_weight: Floats
    groups: Sequence[slice]
    """The rows of each class under one-vs-one. Otherwise a single group of all the rows."""
    subproblems: Sequence[Subproblem]
    n_coef_rows: int
    default_intercept: Floats
    """Each output's constant decision, used if a class has no weight and so no subproblem."""
    epsilon: float = 0.0
    y_offset: float = 0.0

    def rows(self, subproblem: Subproblem) -> Integers:
        """Return the subproblem's rows, as indices into ``order``."""
        groups = [self.groups[k] for k in subproblem.groups]
        return np.concatenate([np.arange(group.start, group.stop) for group in groups])

    def coef_index(self, subproblem: Subproblem) -> tuple[Integers, Integers]:
        """Return the index of the subproblem's entries in the coefficient matrix."""
        sizes = [self.groups[k].stop - self.groups[k].start for k in subproblem.groups]
        return np.repeat(subproblem.coef_rows, sizes), self.rows(subproblem)

    def dual(self, subproblem: Subproblem, C: float) -> Dual:
        """Return the subproblem's dual at a value of C."""
        rows = self.rows(subproblem)
        weighted_C = C * self.sample_weight[rows]
        if subproblem.positive_class is None:
            return Dual(self.y[rows].astype(np.float64), -weighted_C, weighted_C, self.epsilon)
        is_positive = self.y[rows] == subproblem.positive_class
        return Dual(
            y=np.where(is_positive, 1.0, -1.0),
            lower=np.where(is_positive, 0.0, -weighted_C),
            upper=np.where(is_positive, weighted_C, 0.0),
            epsilon=0.0,
        )


def classification(classes: Classes, sample_weight: Floats, *, one_vs_one: bool) -> Formulation:
    """Set up C-SVC: binary, one-vs-rest or one-vs-one."""
    present = set(classes.present(sample_weight).tolist())
    n_classes = classes.count
    order = np.flatnonzero(sample_weight > 0)
    order = order[np.argsort(classes.codes[order], kind="stable")]
    y = classes.codes[order]

    if n_classes == 2 or not one_vs_one:
        positive_classes = [1] if n_classes == 2 else range(n_classes)
        groups = [slice(0, len(order))]
        subproblems = [
            Subproblem(output, groups=(0,), coef_rows=(output,), positive_class=code)
            for output, code in enumerate(positive_classes)
            if code in present
        ]
        n_coef_rows = len(positive_classes)
        default_intercept = np.full(n_coef_rows, ABSENT_CLASS_SCORE)
    else:
        require(
            n_classes**2 / 2 * _BYTES_PER_SUBPROBLEM,
            f"An SVM for each pair of {n_classes:,} classes",
            "Use multi_class='ovr'.",
        )
        class_starts = np.searchsorted(y, np.arange(n_classes + 1)).tolist()
        groups = [slice(start, stop) for start, stop in pairwise(class_starts)]
        pairs = list(combinations(range(n_classes), 2))
        subproblems = [
            Subproblem(output, groups=(i, j), coef_rows=(j - 1, i), positive_class=i)
            for output, (i, j) in enumerate(pairs)
            if i in present and j in present
        ]
        n_coef_rows = n_classes - 1
        default_intercept = np.array([1.0 if i in present else -1.0 for i, _ in pairs])
    return Formulation(
        order, y, sample_weight[order], groups, subproblems, n_coef_rows, default_intercept
    )


def regression(y: Floats, sample_weight: Floats, epsilon: float) -> Formulation:
    """Set up ε-SVR. The targets are centred on their median, so that an offset costs no digits."""
    order = np.flatnonzero(sample_weight > 0)
    median = float(np.median(y[order]))
    return Formulation(
        order,
        y[order] - median,
        sample_weight[order],
        groups=[slice(0, len(order))],
        subproblems=[Subproblem(output=0, groups=(0,), coef_rows=(0,))],
        n_coef_rows=1,
        default_intercept=np.zeros(1),
        epsilon=epsilon,
        y_offset=median,
    )
