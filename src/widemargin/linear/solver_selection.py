"""Solver selection: which solver starts, and when another takes over.

No rule tells beforehand which solver suits a problem, since that depends on its conditioning. So
solvers run round robin, the most promising first. One keeps its turn while it halves the duality
gap within its patience. Each keeps its state while it waits, and comes back with twice the
patience. Patience is counted in steps, not seconds, so that a fit is reproducible.
"""

import math
import sys
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

from widemargin.core.certificates import StopReason
from widemargin.core.exceptions import InputError
from widemargin.linear.hard_margin import HardMarginProblem
from widemargin.linear.hessian import MAX_CHOLESKY_FEATURES
from widemargin.linear.multinomial import MultinomialProblem
from widemargin.linear.problem import Iterate, PrimalDual, Problem
from widemargin.linear.solvers import (
    crammer_singer,
    dual_cd,
    gradient,
    gram_newton,
    interior_point,
    lbfgs,
    linprog,
    multinomial_newton,
    newton,
    prox_newton,
)
from widemargin.numerics import losses
from widemargin.numerics.matvec import pass_cost, passes_to_factorise
from widemargin.numerics.rows import Dense, Rows
from widemargin.numerics.threads import ThreadPool

Solver: TypeAlias = Literal[
    "dual_cd", "lbfgs", "newton", "interior_point", "linear_programme", "gradient"
]

# The most that a Cholesky factorisation may cost, in passes over X, to be preferred to each.
_MAX_PASSES_TO_BEAT_DUAL_CD = 30
_MAX_PASSES_TO_BEAT_CG = 200
_MAX_PASSES_WITH_NO_PENALTY = 2000
_ALWAYS_CHOLESKY_FEATURES = 256

# L-BFGS takes one pass for each iteration, and about ten iterations on well-conditioned features.
_MIN_LBFGS_BUDGET = 14
_MAX_LBFGS_BUDGET = 60
_NEWTON_FACTORISATIONS = 3  # what all its Gram matrices cost, unless the loss is quadratic

# Smoothing a hinge takes dozens of passes. On more data than this, shrinking the rows saves more.
_MAX_PASS_COST_TO_SMOOTH = 2**19

_TALL_RATIO = 4  # X is tall if n_samples / n_features exceeds this

_SOLE_SOLVER_PATIENCE: dict[Solver, int] = {
    "dual_cd": 100,
    "lbfgs": 100,
    "newton": 100,
    "interior_point": 100,
    "linear_programme": sys.maxsize,
    "gradient": 1000,
}
_UNPENALISED_PATIENCE = 20  # its gap stays at 1 until the last steps
_MAX_TURNS = 4  # a solver that loses its turn this often is dropped


@dataclass(frozen=True)
class SolverSettings:
    """How to solve a problem. None of it changes the optimum."""

    solver: Solver | Literal["auto"] = "auto"
    first: Solver | None = None
    """The solver with which "auto" starts, in place of the most promising."""
    tol: float = 1e-4
    seed: int = 0


@dataclass(frozen=True)
class SolverState:
    """The best primal and the best dual point so far, and the solver that is running."""

    best: Iterate
    solver: Solver
    stop_reason: StopReason | None = None


Method: TypeAlias = Callable[
    [Problem, PrimalDual, SolverSettings, ThreadPool], Iterator[SolverState]
]
"""`run_solvers`, or a function that does as it does."""


@dataclass
class _Candidate:
    """A solver in the queue."""

    solver: Solver
    patience: int
    """The steps within which it must halve the gap."""
    turns_lost: int = 0
    iterates: Iterator[Iterate] | None = None
    """Its suspended run, once it has started."""


def run_solvers(
    problem: Problem, start: PrimalDual, settings: SolverSettings, pool: ThreadPool
) -> Iterator[SolverState]:
    """Solve a problem, yielding the state after each step. Only the last has a ``stop_reason``.

    A dual solver's primal points may be worse than the start. The start then stands in for them,
    in each state and for the next solver. A warm start that proves worse than none is given up.
    """
    queue = deque(_candidates(problem, settings))
    best = found = Iterate(start, math.inf, 0.0)  # with and without the start
    is_first_step = True
    while queue:
        candidate = queue.popleft()
        solver = candidate.solver
        if candidate.iterates is None:
            candidate.iterates = _start_solver(solver, problem, best.point, settings, pool)
        gap_to_halve = found.gap
        slow_steps = 0
        for iterate in candidate.iterates:
            pool.raise_if_cancelled()
            best = combine_best(best, iterate)
            found = combine_best(found, iterate)
            if found.gap <= settings.tol:
                yield SolverState(best, solver, "converged")
                return
            if problem.proves_separable(best.objective, settings.tol):
                yield SolverState(best, solver, "separable")
                return
            if is_first_step:  # not before, since many fits take only one
                is_first_step = False
                best = combine_best(problem.primal_iterate(start, pool), best)
                if start.coef.any() and _is_worse_than_origin(best, problem, pool):
                    yield from run_solvers(problem, problem.origin(), settings, pool)
                    return
            yield SolverState(best, solver)
            if found.gap <= gap_to_halve / 2:
                gap_to_halve = found.gap
                slow_steps = 0
            else:
                slow_steps += 1
            if slow_steps >= candidate.patience:
                candidate.patience *= 2
                candidate.turns_lost += 1
                if candidate.turns_lost < _MAX_TURNS:
                    queue.append(candidate)
                break
    yield SolverState(best, solver, "stalled")


def _is_worse_than_origin(iterate: Iterate, problem: Problem, pool: ThreadPool) -> bool:
    return iterate.objective > problem.primal_iterate(problem.origin(), pool).objective


def _candidates(problem: Problem, settings: SolverSettings) -> list[_Candidate]:
    """Return the solvers to try, in order."""
    if settings.solver != "auto":
        if reason := _why_unsupported(settings.solver, problem):
            raise InputError(f"solver={settings.solver!r} {reason}. Use solver='auto'.")
        return [_Candidate(settings.solver, _SOLE_SOLVER_PATIENCE[settings.solver])]
    if not problem.is_penalised:
        return [_Candidate("newton", _UNPENALISED_PATIENCE)]
    if not _why_unsupported("linear_programme", problem):
        return [_Candidate("linear_programme", _SOLE_SOLVER_PATIENCE["linear_programme"])]

    if uses_cholesky(problem):  # Newton's method is then cheap, and sure to converge
        dual_cd_patience = 3
    elif problem.l1:
        dual_cd_patience = 12
    else:
        dual_cd_patience = 60
    candidates = [
        _Candidate("dual_cd", dual_cd_patience),
        _Candidate("newton", 40),
        _Candidate("interior_point", 100),
    ]
    supported = [each for each in candidates if not _why_unsupported(each.solver, problem)]
    first = settings.first or _most_promising(problem)
    ordered = sorted(supported, key=lambda candidate: candidate.solver != first)
    if not settings.first and _lbfgs_budget(problem) and lbfgs.can_solve(problem):
        return [_Candidate("lbfgs", _SOLE_SOLVER_PATIENCE["lbfgs"]), *ordered]
    return ordered


def _lbfgs_budget(problem: Problem) -> float:
    """Return the iterations within which L-BFGS beats the other solvers, or 0 if it cannot."""
    if isinstance(problem, MultinomialProblem):
        return math.inf
    rows = problem.rows
    if not isinstance(rows, Dense) or rows.n_samples < 2 * rows.n_features:
        return 0  # the dual is then likely to be the better conditioned
    n_factorisations = 1 if problem.terms.loss == losses.SQUARED_ERROR else _NEWTON_FACTORISATIONS
    budget = min(n_factorisations * passes_to_factorise(rows), _MAX_LBFGS_BUDGET)
    return budget if budget >= _MIN_LBFGS_BUDGET else 0


def _why_unsupported(solver: Solver, problem: Problem) -> str | None:
    """Return why a solver cannot solve a problem, or None if it can."""
    loss = problem.terms.loss
    n_features = problem.rows.n_features
    if solver != "newton" and not problem.is_penalised:
        return "needs a penalty"
    if solver == "lbfgs":
        reason = "needs a smooth loss and L2, and for a multinomial model room to copy a dense X"
        return None if lbfgs.can_solve(problem) else reason
    has_multinomial_form = solver == "newton" or (solver == "dual_cd" and loss == losses.HINGE)
    if isinstance(problem, MultinomialProblem) and not has_multinomial_form:
        return "cannot fit these classes jointly"
    if solver == "gradient" and isinstance(problem, HardMarginProblem):
        return "needs a finite C"
    if solver == "linear_programme" and (
        problem.l2 or losses.is_smooth(loss) or problem.terms.epsilon
    ):
        return "needs a pure L1 penalty, and the hinge or the absolute error"
    if solver == "interior_point" and (
        problem.l1 or not (losses.is_boxed(loss) or problem.terms.epsilon)
    ):
        return "needs the L2 penalty, and a hinge or the absolute error"
    if solver == "interior_point" and n_features > MAX_CHOLESKY_FEATURES:
        return f"takes at most {MAX_CHOLESKY_FEATURES:,} features, and X has {n_features:,}"
    return None


def _most_promising(problem: Problem) -> Solver:
    rows = problem.rows
    is_tall = rows.n_samples > _TALL_RATIO * rows.n_features
    if not losses.is_smooth(problem.terms.loss):
        is_small = pass_cost(rows) <= _MAX_PASS_COST_TO_SMOOTH
        if not (is_small and is_tall and _suits_gram_newton(problem)):
            return "dual_cd"
    if problem.l1 and isinstance(rows, Dense):
        return "newton"
    if problem.l1:
        return "dual_cd" if is_tall and not uses_cholesky(problem) else "newton"
    return "newton" if passes_to_factorise(rows) <= _MAX_PASSES_TO_BEAT_DUAL_CD else "dual_cd"


def uses_cholesky(problem: Problem) -> bool:
    """Return whether Newton steps will be exact, and so unaffected by the features' scales."""
    rows = problem.rows
    if rows.n_features <= _ALWAYS_CHOLESKY_FEATURES:
        return True
    max_passes = _MAX_PASSES_TO_BEAT_CG if problem.is_penalised else _MAX_PASSES_WITH_NO_PENALTY
    return rows.n_features <= MAX_CHOLESKY_FEATURES and passes_to_factorise(rows) <= max_passes


def ignores_offsets(rows: Rows, settings: SolverSettings) -> bool:
    """Return whether Newton's method soon takes over, with a Gram matrix about the mean row."""
    is_narrow = isinstance(rows, Dense) and rows.n_features <= _ALWAYS_CHOLESKY_FEATURES
    return is_narrow and settings.solver in ("auto", "newton")


def _suits_gram_newton(problem: Problem) -> bool:
    """Return whether Newton's method should keep the Hessian as a matrix."""
    if isinstance(problem, MultinomialProblem) or not problem.is_penalised:
        return False
    if not problem.l1:
        return uses_cholesky(problem)
    has_curvature = problem.l2 > 0 or losses.is_smooth(problem.terms.loss)
    rows = problem.rows
    return has_curvature and (
        isinstance(rows, Dense) or rows.n_features <= _ALWAYS_CHOLESKY_FEATURES
    )


def _start_solver(
    solver: Solver, problem: Problem, start: PrimalDual, settings: SolverSettings, pool: ThreadPool
) -> Iterator[Iterate]:
    match solver:
        case "dual_cd" if isinstance(problem, MultinomialProblem):
            return crammer_singer.solve(problem, start, pool, settings.seed)
        case "dual_cd":
            return dual_cd.solve(problem, start, pool, settings.tol, settings.seed)
        case "lbfgs":
            budget = _lbfgs_budget(problem) if settings.solver == "auto" else math.inf
            return lbfgs.solve(problem, start, pool, settings.tol, budget)
        case "newton" if isinstance(problem, MultinomialProblem):
            return multinomial_newton.solve(problem, start, pool, uses_cholesky(problem))
        case "newton" if _suits_gram_newton(problem):
            return gram_newton.solve(problem, start, pool, settings.tol)
        case "newton" if problem.l1:
            return prox_newton.solve(problem, start, pool, settings.tol)
        case "newton":
            return newton.solve(problem, start, pool, uses_cholesky(problem))
        case "interior_point":
            return interior_point.solve(problem, pool)
        case "linear_programme":
            return linprog.solve(problem, start, pool)
        case "gradient":
            return gradient.solve(problem, start, pool)


def combine_best(old: Iterate, new: Iterate) -> Iterate:
    """Return the better primal point with the better dual point. Each bound holds on its own."""
    primal = new if new.objective <= old.objective else old
    dual = new if new.lower_bound >= old.lower_bound else old
    if primal is dual:
        return primal
    point = replace(primal.point, multipliers=dual.point.multipliers)
    return Iterate(point, primal.objective, dual.lower_bound)
