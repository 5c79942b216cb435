"""Solves all the subproblems of a formulation over given Nyström features, in bounded memory."""

import math

import numpy as np

from widemargin.core.types import Floats, Integers
from widemargin.kernels.functions import Reals
from widemargin.linear.problem import PrimalDual
from widemargin.numerics.threads import ThreadPool
from widemargin.svm.formulations import Formulation
from widemargin.svm.low_rank.nystrom import FeatureMap, feature_cost
from widemargin.svm.low_rank.products import LandmarkProducts
from widemargin.svm.low_rank.subproblem import Subproblem, WorkingSet

MIN_ROWS_PER_LANDMARK = 4
"""A smaller working set would not hold the rows on the margin."""

# New landmarks move the decision values by about √(n_landmarks / n_samples), and closing a relative
# gap moves them by about its square root. As large a fraction of the rows then changes sides.
_LANDMARK_FACTOR = 5
_GAP_FACTOR = 2.5
_SLOW_RATIO = 0.5  # of a gap to the one before, above which the working sets double
_SOLVER_COST = 3  # of solving on a working set, for each value of its features
_INNER_TOL = 0.5  # of the tolerance, that the smaller SVM may take


class LowRankSolver:
    """The state of every subproblem. An iteration takes one working set of each."""

    def __init__(
        self,
        formulation: Formulation,
        C: float,
        max_bytes: float,
        shrinking: bool,
        random: np.random.Generator,
        pool: ThreadPool,
    ) -> None:
        """``max_bytes`` is for the features. Without ``shrinking``, working sets fill it."""
        batches = [slice(k, k + 1) for k in range(formulation.n_subproblems)]
        self.rows = [formulation.coef_index(batch)[1] for batch in batches]
        """Each subproblem's rows, as positions in the formulation's order."""
        self.subproblems = [
            Subproblem(formulation.dual(batch, rows, C))
            for batch, rows in zip(batches, self.rows, strict=True)
        ]
        self._n_samples = len(formulation.order)
        self._summarise([C * formulation.sample_weight[rows] for rows in self.rows])
        self._max_bytes = max_bytes
        self._random = random
        self._pool = pool
        self._size_factor = 1.0 if shrinking else math.inf

    @property
    def objective(self) -> float:
        return sum(subproblem.objective for subproblem in self.subproblems)

    @property
    def gap(self) -> float:
        """The absolute duality gap of the problem over the features."""
        return sum(subproblem.gap for subproblem in self.subproblems)

    def landmark_coef(self, inverse_factor: Floats) -> Floats:
        """Return the coefficients on the landmarks, with a row for each subproblem."""
        return np.asarray(np.array([each.coef for each in self.subproblems]) @ inverse_factor)

    def iteration_work(self, n_landmarks: int, kernel_cost: float) -> float:
        """Estimate the work of the first iteration over so many landmarks."""
        n_chosen = sum(self._first_size(len(rows), n_landmarks) for rows in self.rows)
        features = min(n_chosen, self._n_samples) * feature_cost(n_landmarks, kernel_cost)
        passes = 2 * self._n_samples * n_landmarks * kernel_cost
        return features + passes + n_chosen * n_landmarks * _SOLVER_COST

    def move_to(self, coef: Floats, intercepts: Floats, sums: list[Floats]) -> None:
        """Start each subproblem from a primal point, given its decisions less its intercept."""
        for k, subproblem in enumerate(self.subproblems):
            subproblem.move_to(coef[k], float(intercepts[k]), sums[k] + intercepts[k])

    def iterate(
        self, features: FeatureMap, products: LandmarkProducts, tol: float, deadline: float
    ) -> None:
        """Take one step in each subproblem whose relative gap is above ``tol``."""
        unsolved = np.flatnonzero([each.gap > tol * each.objective for each in self.subproblems])
        if not len(unsolved):
            return
        subproblems = [self.subproblems[k] for k in unsolved]
        gap_before = self.gap
        is_first = not any(subproblem.lower_bound for subproblem in subproblems)
        points = self._solve_working_sets(unsolved, features, products, tol, deadline)
        alpha = np.array([point.coef for point in points]) @ features.inverse_factor
        decisions = products.decisions(unsolved, features.landmarks, alpha)
        for subproblem, point, values in zip(subproblems, points, decisions, strict=True):
            subproblem.step_towards(point, values + point.intercept)
        if not is_first and self.gap > max(_SLOW_RATIO * gap_before, tol * self.objective):
            self._size_factor *= 2
        self._summarise([subproblem.dual_coef for subproblem in self.subproblems])

    def _summarise(self, dual_coefs: list[Floats]) -> None:
        """Record what estimates need of each subproblem's β. At first they assume the bounds."""
        squares = np.bincount(np.concatenate(self.rows), np.concatenate(dual_coefs) ** 2)
        self.squared_dual_coef: Floats = np.asarray(squares, np.float64)
        """Each row's β², summed over the subproblems."""
        self.n_support_pairs = sum(int(np.count_nonzero(each)) ** 2 for each in dual_coefs)

    def _solve_working_sets(
        self,
        unsolved: Integers,
        features: FeatureMap,
        products: LandmarkProducts,
        tol: float,
        deadline: float,
    ) -> list[PrimalDual]:
        """Choose each subproblem's working set, and solve the smaller SVM over it."""
        is_parallel = len(unsolved) >= self._pool.workers
        outer_pool = self._pool if is_parallel else self._pool.serial()
        inner_pool = self._pool.serial() if is_parallel else self._pool
        max_rows = self._max_bytes / (len(features) * np.dtype(features.dtype).itemsize)
        shared_rows = max_rows / 2 if len(unsolved) > 1 else 0
        rows_each = (max_rows - shared_rows) / outer_pool.workers
        chosen = [
            self._working_set(self.subproblems[k], len(features), rows_each) for k in unsolved
        ]
        rows = [self.rows[k][each.rows] for k, each in zip(unsolved, chosen, strict=True)]

        means = np.zeros((len(unsolved), 2, len(features)))
        if any(each.has_fixed_rows for each in chosen):
            weights = [each.mean_weights()[0] for each in chosen]
            means = products.sums(unsolved, features.landmarks, weights) @ features.inverse_factor.T

        # Subproblems overlap, so the features of their rows are computed once if there is room.
        distinct = np.flatnonzero(np.bincount(np.concatenate(rows)))
        shared: Reals | None = None
        if len(distinct) <= shared_rows:
            shared = features.transform(products.operator[distinct], self._pool)

        def solve(j: int) -> PrimalDual:
            matrix = np.empty((len(rows[j]) + 2, len(features)), features.dtype)
            if shared is None:
                features.transform(products.operator[rows[j]], inner_pool, out=matrix[:-2])
            else:
                shared.take(distinct.searchsorted(rows[j]), axis=0, out=matrix[:-2], mode="clip")
            matrix[-2:] = means[j]
            subproblem = self.subproblems[int(unsolved[j])]
            return subproblem.solve(chosen[j], matrix, _INNER_TOL * tol, deadline, inner_pool)

        return list(outer_pool.map(solve, range(len(unsolved))))

    def _working_set(self, subproblem: Subproblem, n_landmarks: int, max_rows: float) -> WorkingSet:
        n_samples = len(subproblem.decisions)
        size = n_samples if subproblem.is_cold else self._first_size(n_samples, n_landmarks)
        if subproblem.lower_bound:
            size = min(
                size, _GAP_FACTOR * n_samples * (subproblem.gap / subproblem.objective) ** 0.5
            )
        if subproblem.dual.epsilon:  # the linear solvers take such rows twice, in a copy
            max_rows /= 3
        size = max(min(self._size_factor * size, max_rows), MIN_ROWS_PER_LANDMARK * n_landmarks)
        return subproblem.working_set(int(size), self._random)

    @staticmethod
    def _first_size(n_samples: int, n_landmarks: int) -> float:
        """Return the size of the first working set after landmarks were added."""
        size = _LANDMARK_FACTOR * math.sqrt(n_samples * n_landmarks)
        return n_samples if size > n_samples / 2 else size  # which then saves a second iteration
