"""C-SVC, ν-SVC, ε-SVR, ν-SVR and the one-class SVM, each as a short set-up of the one dual.

Rows of weight zero are dropped, and the rest are sorted by class. A fit's dual coefficients then
form one matrix with a column for each of those rows, in the layout of LIBSVM and of scikit-learn's
``dual_coef_``: under one-vs-one, the coefficient of a row of class i against class j is in row j of
the matrix if j < i, and in row j − 1 otherwise.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from widemargin.core.exceptions import InputError
from widemargin.core.labels import ABSENT_CLASS_SCORE, Classes
from widemargin.core.types import Floats, Integers
from widemargin.numerics.jit import jit
from widemargin.numerics.memory import require
from widemargin.svm.dual import C_SVM, NU_SVC, NU_SVR, ONE_CLASS, Dual

Scalar = TypeVar("Scalar", bound=np.generic)

_BYTES_PER_SUBPROBLEM = 200
_ROUNDING = 1e-12  # the relative error in a sum of weights


@dataclass(frozen=True)
class Formulation:
    """The subproblems of one fit, independent of the kernel and C.

    A subproblem is one dual: a regression, a pair of classes, or one class against the rest. There
    may be very many, so the methods take a batch of them, and concatenate their entries.
    """

    order: Integers
    """The training rows that have weight, sorted by class. Other fields follow this order."""
    y: Floats | Integers
    """Class codes, or regression targets minus ``y_offset``."""
    sample_weight: Floats
    group_sizes: Integers
    """The rows of each class under one-vs-one. Otherwise a single group of all the rows."""
    outputs: Integers
    """For each subproblem, the index of its decision function in the model."""
    groups: Integers
    """For each subproblem, the one or two groups that it covers."""
    coef_rows: Integers
    """For each of those groups, the row of the coefficient matrix that it fills."""
    positive_classes: Integers | None
    """For each subproblem, the class with y = +1. None unless it is a classifier."""
    n_coef_rows: int
    default_intercept: Floats
    """Each output's constant decision, used if a class has no weight and so no subproblem."""
    epsilon: float = 0.0
    y_offset: float = 0.0
    kind: int = C_SVM
    norms: Floats = field(default_factory=lambda: np.zeros(1))
    """Under ν, each subproblem's ‖β‖₁ at C = 1."""

    @property
    def n_subproblems(self) -> int:
        return len(self.outputs)

    @cached_property
    def group_starts(self) -> Integers:
        """The first row of each group, and last of all the number of rows."""
        return np.concatenate([[0], self.group_sizes.cumsum()])

    @cached_property
    def sizes(self) -> Integers:
        """The number of rows in each subproblem."""
        return np.asarray(self.group_sizes[self.groups].sum(axis=1))

    @cached_property
    def values_per_subproblem(self) -> float:
        """The values in the kernel's blocks within and between groups, for each subproblem."""
        n_within = int(self.group_sizes @ self.group_sizes)
        return (len(self.order) ** 2 + n_within) / 2 / self.n_subproblems

    def group(self, k: int) -> slice:
        """Return the rows of a group."""
        return slice(*self.group_starts[k : k + 2].tolist())

    def count_by_group(self, rows: Integers) -> Integers:
        """Return how many of some sorted rows are in each group."""
        return np.diff(rows.searchsorted(self.group_starts))

    def intercept(self, solved: Floats) -> Floats:
        """Return the intercept of each output, given that of each subproblem."""
        intercept = self.default_intercept.copy()
        intercept[self.outputs] = solved + self.y_offset
        return intercept

    def by_output(self, values: NDArray[Scalar]) -> NDArray[Scalar]:
        """Return a value for each output, given one for each subproblem. The rest are zero."""
        spread = np.zeros(len(self.default_intercept), values.dtype)
        spread[self.outputs] = values
        return spread

    def coef_index(self, batch: slice) -> tuple[Integers, Integers]:
        """Return a batch's index in the coefficient matrix, whose columns are the batch's rows."""
        groups = self.groups[batch].ravel()
        sizes = self.group_sizes[groups]
        shifts = (self.group_starts[groups + 1] - sizes.cumsum()).repeat(sizes)
        return self.coef_rows[batch].repeat(sizes), shifts + np.arange(len(shifts))

    def dual(self, batch: slice, rows: Integers, C: float) -> Dual:
        """Return the duals of a batch, whose rows are given, at a value of C."""
        weighted_C = C * self.sample_weight[rows]
        if self.positive_classes is None:
            y = self.y[rows].astype(np.float64)
            if self.kind == ONE_CLASS:
                return Dual(y, np.zeros_like(y), weighted_C, 0.0, ONE_CLASS)
            max_norm = C * float(self.norms[0])
            return Dual(y, -weighted_C, weighted_C, self.epsilon, self.kind, max_norm)
        is_positive = self.y[rows] == self.positive_classes[batch].repeat(self.sizes[batch])
        return Dual(
            y=np.zeros(len(rows)) if self.kind == NU_SVC else np.where(is_positive, 1.0, -1.0),
            lower=np.where(is_positive, 0.0, -weighted_C),
            upper=np.where(is_positive, weighted_C, 0.0),
            epsilon=0.0,
            kind=self.kind,
        )

    def make_start(self, dual_coef: Floats) -> None:
        """Give a coefficient matrix, in place, the sums that ν fixes. Otherwise leave it alone."""
        if self.kind not in (NU_SVC, ONE_CLASS):
            return
        batch = slice(None)
        index = self.coef_index(batch)
        dual = self.dual(batch, index[1], 1.0)
        coef = dual_coef[index]
        totals = self.norms / 2 if self.kind == NU_SVC else self.norms
        _fill(coef, dual.upper, self.sizes, totals, 1.0)
        _fill(coef, dual.lower, self.sizes, totals, -1.0)
        dual_coef[index] = coef


@jit
def _fill(coef: Floats, bounds: Floats, sizes: Integers, totals: Floats, sign: float) -> None:
    """Make each dual's coefficients of one sign add up to its total, within their bounds.

    Those that there are get scaled and clipped. The first rows with room then take up the rest.
    """
    stop = 0
    for k in range(len(sizes)):
        start = stop
        stop += sizes[k]
        current = 0.0
        for t in range(start, stop):
            current += abs(coef[t]) if bounds[t] else 0.0
        rest = totals[k]
        for t in range(start, stop):
            if bounds[t] and current:
                coef[t] = sign * min(abs(coef[t]) / current * totals[k], abs(bounds[t]))
                rest -= abs(coef[t])
        for t in range(start, stop):
            if bounds[t] and rest > _ROUNDING * totals[k]:
                room = abs(bounds[t] - coef[t])
                coef[t] = bounds[t] if room <= rest * (1 + _ROUNDING) else coef[t] + sign * rest
                rest -= room


def classification(classes: Classes, sample_weight: Floats, *, one_vs_one: bool) -> Formulation:
    """Set up C-SVC: binary, one-vs-rest or one-vs-one."""
    n_classes = classes.count
    is_present = np.zeros(n_classes, bool)
    is_present[classes.present(sample_weight)] = True
    order = np.flatnonzero(sample_weight > 0)
    order = order[np.argsort(classes.codes[order], kind="stable")]
    y = classes.codes[order]

    if n_classes == 2 or not one_vs_one:
        positive_classes = np.arange(1 if n_classes == 2 else 0, n_classes)
        group_sizes = np.array([len(order)])
        outputs = np.flatnonzero(is_present[positive_classes])
        coef_rows = outputs[:, None]
        groups = np.zeros_like(coef_rows)
        n_coef_rows = len(positive_classes)
        default_intercept = np.full(n_coef_rows, ABSENT_CLASS_SCORE)
    else:
        require(
            n_classes**2 / 2 * _BYTES_PER_SUBPROBLEM,
            f"An SVM for each pair of {n_classes:,} classes",
            "Use multi_class='ovr'.",
        )
        positive_classes, negative_classes = np.triu_indices(n_classes, 1)
        group_sizes = np.bincount(y, minlength=n_classes)
        outputs = np.flatnonzero(is_present[positive_classes] & is_present[negative_classes])
        coef_rows = np.column_stack([negative_classes - 1, positive_classes])[outputs]
        groups = np.column_stack([positive_classes, negative_classes])[outputs]
        n_coef_rows = n_classes - 1
        default_intercept = np.where(is_present[positive_classes], 1.0, -1.0)
    return Formulation(
        order,
        y,
        sample_weight[order],
        group_sizes,
        outputs,
        groups,
        coef_rows,
        positive_classes[outputs],
        n_coef_rows,
        default_intercept,
    )


def nu_classification(
    classes: Classes, sample_weight: Floats, class_weight: Floats, nu: float
) -> Formulation:
    """Set up ν-SVC, one-vs-one.

    Class weights raise the bounds of all but the lightest class, so they make no ν infeasible.
    """
    totals = classes.total_weights(sample_weight)
    present = classes.present(sample_weight * class_weight[classes.codes])
    class_weight = class_weight / class_weight[present].min()
    weights = sample_weight * class_weight[classes.codes]
    formulation = classification(classes, weights, one_vs_one=True)
    pairs = formulation.groups if classes.count > 2 else np.array([[0, 1]])
    pair_totals = totals[pairs].sum(axis=1)
    max_nus = 2 * (totals * class_weight)[pairs].min(axis=1) / pair_totals
    if nu > max_nus.min() * (1 + _ROUNDING):
        raise InputError(
            f"The specified nu is infeasible: these classes allow at most {max_nus.min():.4g}, "
            f"not {nu:g}. Lower nu, or use class_weight='balanced'."
        )
    return replace(formulation, kind=NU_SVC, norms=np.minimum(nu, max_nus) * pair_totals)


def nu_regression(y: Floats, sample_weight: Floats, nu: float) -> Formulation:
    """Set up ν-SVR."""
    norms = nu * sample_weight.sum(keepdims=True)
    return replace(regression(y, sample_weight, 0.0), kind=NU_SVR, norms=norms)


def one_class(sample_weight: Floats, nu: float) -> Formulation:
    """Set up the one-class SVM."""
    return replace(nu_regression(np.zeros_like(sample_weight), sample_weight, nu), kind=ONE_CLASS)


def regression(y: Floats, sample_weight: Floats, epsilon: float) -> Formulation:
    """Set up ε-SVR. The targets are centred on their median, so that an offset costs no digits."""
    order = np.flatnonzero(sample_weight > 0)
    median = float(np.median(y[order]))
    return Formulation(
        order,
        y[order] - median,
        sample_weight[order],
        group_sizes=np.array([len(order)]),
        outputs=np.array([0]),
        groups=np.array([[0]]),
        coef_rows=np.array([[0]]),
        positive_classes=None,
        n_coef_rows=1,
        default_intercept=np.zeros(1),
        epsilon=epsilon,
        y_offset=median,
    )
