"""The decomposition method: working sets and shrinking (Osuna et al., 1997; Joachims, 1999).

Fixing all but some of the dual coefficients leaves a dual of the same form. That is used twice.

Working sets: each round selects the worst violators of the KKT conditions, keeps part of the last
working set, and solves for those rows by SMO in their own block of the kernel matrix. One product,
with the kernel rows of the coefficients that changed, then updates the gradient.

Shrinking: rows with a large KKT slack are set aside, and the rest become an active set, which may
shrink in its turn. When an active set is solved, one product updates the gradient of its parent.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from widemargin.core.exceptions import NotSeparableError
from widemargin.core.types import Floats, Integers
from widemargin.linear.hard_margin import ADVICE
from widemargin.numerics.threads import WORK_PER_CALL, ThreadPool
from widemargin.svm.dual import Dual, KKTConditions, objective_terms
from widemargin.svm.kernel_cache import KernelMatrix
from widemargin.svm.smo import ITERATION_OVERHEAD, solve_block

# A working set grows with the support vectors, since an easy dual needs few kernel values.
_MIN_WORKING_SET = 128
_MAX_WORKING_SET = 512
_ROWS_PER_SUPPORT_VECTOR = 4
_MAX_ITER_PER_ROUND = 20 * _MAX_WORKING_SET

# The factors by which the violation must fall within a working set, and within an active set.
_WORKING_SET_REDUCTION = 0.05
_ACTIVE_SET_REDUCTION = 0.03

_SHRINK_SLACK = 0.5  # a row is set aside if its slack exceeds this times the violation
_MAX_ACTIVE_FRACTION = 0.25  # shrinking must leave at most this fraction of the rows
_OVERLAP_TOL = 1e-12  # a squared distance, relative to the largest kernel value


def _no_rows() -> Integers:
    return np.arange(0)


@dataclass
class _ActiveSet:
    """A dual over the rows that shrinking has left, and the solver's position in it."""

    kernel_matrix: KernelMatrix
    dual: Dual
    dual_coef: Floats
    gradient: Floats
    tol: float = 0.0
    """The violation at which to return to the parent."""
    parent_rows: Integers = field(default_factory=_no_rows)
    """The indices of its rows in the parent."""
    carried_rows: Integers = field(default_factory=_no_rows)
    """The rows of the last working set that stay in the next."""


class Decomposition:
    """The decomposition method on one dual, in the precision of one kernel matrix."""

    def __init__(
        self,
        kernel_matrix: KernelMatrix,
        dual: Dual,
        dual_coef: Floats,
        gradient: Floats,
        shrinking: bool,
    ) -> None:
        self._active_sets = [_ActiveSet(kernel_matrix, dual, dual_coef, gradient)]
        self._shrinking = shrinking
        self.kernel_error = kernel_matrix.traits.error
        self.violation = math.inf
        self.n_iter = 0
        self.is_finished = False

    @property
    def gradient_error(self) -> float:
        """The estimated rounding error in the gradient. A smaller violation is meaningless."""
        return self.kernel_error * float(np.linalg.norm(self._active_sets[-1].dual_coef))

    def advance(self, tol: float, max_iter: int, pool: ThreadPool) -> None:
        """Do about `WORK_PER_CALL` of work, in at most ``max_iter`` SMO iterations.

        It sets `is_finished` once the violation is at most ``tol`` or `gradient_error`, or no
        coefficient can move.
        """
        work = 0.0
        last_iter = self.n_iter + max_iter
        while work < WORK_PER_CALL:
            pool.raise_if_cancelled()
            active = self._active_sets[-1]
            kkt = KKTConditions(active.dual, active.dual_coef, active.gradient)
            self.violation = kkt.violation
            if active.dual.is_hard_margin():
                _check_separable(active)
            active_tol = max(tol, active.tol, self.gradient_error)
            if self.violation > active_tol:
                if self.n_iter >= last_iter:
                    return
                if self._shrink(kkt):
                    continue
                round_work = self._solve_working_set(kkt, active_tol, last_iter - self.n_iter, pool)
                if round_work:
                    work += round_work
                    continue
            if len(self._active_sets) == 1:
                self.is_finished = True
                return
            self._unshrink_once(pool)
            self._active_sets[-1].carried_rows = _no_rows()
        active.kernel_matrix.release()  # many unfinished duals may be waiting for their turn

    def set_dual_coef(self, dual_coef: Floats, pool: ThreadPool) -> None:
        """Replace the coefficients of all the rows, and update the gradient."""
        self.unshrink(pool)
        self._move_to(dual_coef, pool)

    def unshrink(self, pool: ThreadPool) -> tuple[Floats, Floats]:
        """Make all the rows active, and return their dual coefficients and gradient."""
        while len(self._active_sets) > 1:
            self._unshrink_once(pool)
        return self._active_sets[0].dual_coef, self._active_sets[0].gradient

    def _shrink(self, kkt: KKTConditions) -> bool:
        """Start a much smaller active set if there is one, and return whether there was.

        An active set must solve at least one working set before it shrinks.
        """
        active = self._active_sets[-1]
        if not self._shrinking or active.kernel_matrix.is_small or not len(active.carried_rows):
            return False
        slack = kkt.slack(0.5 * (kkt.max_up + kkt.min_low))
        rows = np.flatnonzero(slack <= _SHRINK_SLACK * kkt.violation)
        if len(rows) > _MAX_ACTIVE_FRACTION * len(slack):
            return False
        shrunk = _ActiveSet(
            active.kernel_matrix.restrict(rows),
            active.dual.fix_others(rows, active.dual_coef),
            active.dual_coef[rows],
            active.gradient[rows],
            tol=max(active.tol, _ACTIVE_SET_REDUCTION * kkt.violation),
            parent_rows=rows,
        )
        self._active_sets.append(shrunk)
        return True

    def _unshrink_once(self, pool: ThreadPool) -> None:
        shrunk = self._active_sets.pop()
        dual_coef = self._active_sets[-1].dual_coef.copy()
        dual_coef[shrunk.parent_rows] = shrunk.dual_coef
        self._move_to(dual_coef, pool)

    def _solve_working_set(
        self, kkt: KKTConditions, tol: float, max_iter: int, pool: ThreadPool
    ) -> float:
        """Select a working set and solve it. Return the work done: zero if nothing could move."""
        active = self._active_sets[-1]
        size = _ROWS_PER_SUPPORT_VECTOR * int(np.count_nonzero(active.dual_coef))
        size = min(max(size, _MIN_WORKING_SET), _MAX_WORKING_SET)
        is_whole = active.kernel_matrix.is_small and (
            size == _MAX_WORKING_SET or len(active.dual_coef) <= 2 * size
        )
        if is_whole:
            rows = np.arange(len(active.dual_coef))
            max_iter = min(max_iter, WORK_PER_CALL // (ITERATION_OVERHEAD + len(rows)))
        else:
            violators = _worst_violators(kkt, active.carried_rows, size)
            rows = np.union1d(active.carried_rows, violators)
            max_iter = min(max_iter, _MAX_ITER_PER_ROUND)
            tol = max(0.5 * tol, _WORKING_SET_REDUCTION * kkt.violation)
        working_coef = active.dual_coef[rows]
        block = active.kernel_matrix.block(rows, pool)
        dual = active.dual.fix_others(rows, active.dual_coef)
        n_iter = solve_block(block, dual, working_coef, active.gradient[rows], tol, max_iter)
        if not n_iter:
            return 0.0
        self.n_iter += n_iter
        dual_coef = active.dual_coef.copy()
        dual_coef[rows] = working_coef
        if not is_whole:
            newest_first = np.concatenate([violators, active.carried_rows])
            active.carried_rows = _rows_to_carry(active.dual, dual_coef, newest_first)
        else:
            active.carried_rows = _no_rows()
        return n_iter * (ITERATION_OVERHEAD + len(rows)) + self._move_to(dual_coef, pool)

    def _move_to(self, dual_coef: Floats, pool: ThreadPool) -> float:
        """Set the active set's coefficients, update its gradient, and return the work done."""
        active = self._active_sets[-1]
        changes = dual_coef - active.dual_coef
        active.dual_coef = dual_coef
        active.kernel_matrix.update_gradient(changes, active.gradient, pool)
        return np.count_nonzero(changes) * len(dual_coef) * active.kernel_matrix.traits.cost


def _worst_violators(kkt: KKTConditions, carried_rows: Integers, size: int) -> Integers:
    """Return the rows that fill the working set: half from I_up, and half from I_low."""
    count = (size - len(carried_rows)) // 2
    halves = []
    for keys in (-kkt.up, kkt.low.copy()):  # the smaller the key, the worse the violation
        keys[carried_rows] = np.inf
        worst = np.argpartition(keys, count)[:count]
        halves.append(worst[keys[worst] < np.inf])
    return np.union1d(*halves)


def _rows_to_carry(dual: Dual, dual_coef: Floats, rows: Integers) -> Integers:
    """Return the first free support vectors among ``rows``, which the next steps will disturb.

    If there is none it still returns one row, which tells `_shrink` that a round was taken.
    """
    coef = dual_coef[rows]
    is_free = (coef != 0) & (dual.lower[rows] < coef) & (coef < dual.upper[rows])
    return rows[is_free][: _MAX_WORKING_SET // 2] if is_free.any() else rows[:1]


def is_negligible(squared_norm: float, alpha_sum: float, max_kernel_value: float) -> bool:
    """Return whether ‖w‖/Σα is as good as zero, beside the norms of the rows."""
    return alpha_sum > 0 and squared_norm <= _OVERLAP_TOL * max_kernel_value * alpha_sum * alpha_sum


def _check_separable(active: _ActiveSet) -> None:
    """Raise NotSeparableError if the convex hulls of the two classes touch.

    2‖w‖/Σα is the distance between two weighted means, one in each hull.
    """
    alpha_sum, squared_norm = objective_terms(active.dual, active.dual_coef, active.gradient)
    if is_negligible(squared_norm, alpha_sum, active.kernel_matrix.traits.size):
        raise NotSeparableError(f"The classes overlap under this kernel, so C=inf fails. {ADVICE}")
