"""The way from a start to the optimum: which solver runs, and when another takes over.

No rule tells beforehand which solver suits a problem, since that depends on its conditioning. So
solvers take turns, the likeliest first. One keeps its turn while it halves the gap within its
patience; each keeps its state while it waits, and comes back with twice the patience. Patience is
counted in steps, not seconds, so that a fit takes the same route on every run.
"""

import math
import sys
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

from widemargin.core.certificates import StopReason
from widemargin.core.exceptions import InputError
from widemargin.linear.hard_margin import HardMarginProblem
from widemargin.linear.hessian import MAX_FACTORISED_WIDTH, Factorised, Iterative
from widemargin.linear.multinomial import JointProblem
from widemargin.linear.problem import Iterate, PrimalDual, Problem
from widemargin.linear.solvers import (
    crammer_singer,
    dual_cd,
    gradient,
    interior_point,
    linprog,
    multinomial_newton,
    newton,
    prox_newton,
)
from widemargin.numerics import losses
from widemargin.numerics.matvec import passes_to_factorise
from widemargin.numerics.threads import ThreadPool

Solver: TypeAlias = Literal["dual_cd", "newton", "interior_point", "linear_programme", "gradient"]

# What a factorisation may cost, in passes over the rows, to be preferred...
_TO_COORDINATE_DESCENT = 30
_TO_CONJUGATE_GRADIENTS = 200
_ALWAYS_FACTORISED_WIDTH = 256

_TALL = 4  # rows for each column

_ALONE: dict[Solver, int] = {"gradient": 1000, "linear_programme": sys.maxsize}
_TURNS = 4  # a solver that loses its turn this often is given up


@dataclass(frozen=True)
class SolverSettings:
    """How to solve. None of it changes the problem."""

    solver: Solver | Literal["auto"] = "auto"
    first: Solver | None = None
    """The solver with which the automatic route starts, if not the likeliest."""
    tol: float = 1e-4
    seed: int = 0


@dataclass(frozen=True)
class SolverState:
    """The best primal and the best dual point so far, and the solver that is at work."""

    best: Iterate
    solver: Solver
    stop_reason: StopReason | None = None


@dataclass
class _Leg:
    solver: Solver
    patience: int
    turns: int = 0
    iterates: Iterator[Iterate] | None = None


def run_solvers(
    problem: Problem, start: PrimalDual, settings: SolverSettings, pool: ThreadPool
) -> Iterator[SolverState]:
    """Yield the standing after each step. The last one has a reason to stop."""
    legs = deque(_plan(problem, settings))
    best = Iterate(start, math.inf, 0.0)
    while legs:
        leg = legs.popleft()
        leg.iterates = leg.iterates or _begin(leg.solver, problem, best.point, settings, pool)
        milestone, waited = best, 0
        for iterate in leg.iterates:
            pool.raise_if_cancelled()
            best = _better_of(best, iterate)
            if best.gap <= settings.tol:
                yield SolverState(best, leg.solver, "converged")
                return
            yield SolverState(best, leg.solver)
            milestone, waited = (best, 0) if _advanced(milestone, best) else (milestone, waited + 1)
            if waited >= leg.patience << leg.turns:
                leg.turns += 1
                if leg.turns < _TURNS:
                    legs.append(leg)
                break
    yield SolverState(best, leg.solver, "stalled")


def _plan(problem: Problem, settings: SolverSettings) -> list[_Leg]:
    if settings.solver != "auto":
        if obstacle := _obstacle(settings.solver, problem):
            raise InputError(f"solver={settings.solver!r} {obstacle}. Use solver='auto'.")
        return [_Leg(settings.solver, _ALONE.get(settings.solver, 100))]
    if not _obstacle("linear_programme", problem):
        return [_Leg("linear_programme", _ALONE["linear_programme"])]
    patiences: dict[Solver, int] = {
        "dual_cd": 3 if _factorises(problem) else 12 if problem.l1 else 60,
        "newton": 40,
        "interior_point": 100,
    }
    legs = [
        _Leg(solver, patience)
        for solver, patience in patiences.items()
        if not _obstacle(solver, problem)
    ]
    first = settings.first or _likeliest(problem)
    return sorted(legs, key=lambda leg: leg.solver != first)


def _obstacle(solver: Solver, problem: Problem) -> str | None:
    """Say why a solver cannot take a problem."""
    loss, multinomial = problem.terms.loss, isinstance(problem, JointProblem)
    if multinomial and solver != "newton" and not (solver == "dual_cd" and loss == losses.HINGE):
        return "cannot fit these classes jointly"
    if solver == "gradient" and isinstance(problem, HardMarginProblem):
        return "needs a finite C"
    if solver == "linear_programme" and (problem.l2 or losses.is_smooth(loss)):
        return "needs a pure L1 penalty, and the hinge or the absolute error"
    if solver == "interior_point" and (problem.l1 or not losses.is_boxed(loss)):
        return "needs the L2 penalty, and a hinge or the absolute error"
    if solver == "interior_point" and problem.rows.n_features > MAX_FACTORISED_WIDTH:
        return (
            f"takes at most {MAX_FACTORISED_WIDTH:,} columns, and X has {problem.rows.n_features:,}"
        )
    return None


def _likeliest(problem: Problem) -> Solver:
    rows, is_smooth = problem.rows, losses.is_smooth(problem.terms.loss)
    if problem.l1:
        is_tall = rows.n_samples > _TALL * rows.n_features and not _factorises(problem)
        return "dual_cd" if is_tall or not is_smooth else "newton"
    return (
        "newton" if is_smooth and passes_to_factorise(rows) <= _TO_COORDINATE_DESCENT else "dual_cd"
    )


def _factorises(problem: Problem) -> bool:
    """Say whether Newton's steps will be exact, and so blind to the scales of the columns."""
    rows = problem.rows
    return rows.n_features <= _ALWAYS_FACTORISED_WIDTH or (
        rows.n_features <= MAX_FACTORISED_WIDTH
        and passes_to_factorise(rows) <= _TO_CONJUGATE_GRADIENTS
    )


def _begin(
    solver: Solver, problem: Problem, start: PrimalDual, settings: SolverSettings, pool: ThreadPool
) -> Iterator[Iterate]:
    match solver, problem:
        case "dual_cd", JointProblem():
            return crammer_singer.solve(problem, start, pool, settings.seed)
        case _, JointProblem():
            return multinomial_newton.solve(problem, start, pool, _factorises(problem))
        case "dual_cd", _:
            return dual_cd.solve(problem, start, pool, settings.tol, settings.seed)
        case "newton", _ if problem.l1:
            return prox_newton.solve(problem, start, pool)
        case "newton", _:
            return newton.solve(
                problem, start, pool, Factorised if _factorises(problem) else Iterative
            )
        case "interior_point", _:
            return interior_point.solve(problem, pool)
        case "linear_programme", _:
            return linprog.solve(problem, start, pool)
        case _:
            return gradient.solve(problem, start, pool)


def _better_of(old: Iterate, new: Iterate) -> Iterate:
    """Each half of a bracket stands alone, so the two may come from different steps."""
    primal = new if new.objective <= old.objective else old
    dual = new if new.lower_bound >= old.lower_bound else old
    point = replace(primal.point, multipliers=dual.point.multipliers)
    return Iterate(point, primal.objective, dual.lower_bound)


def _advanced(old: Iterate, new: Iterate) -> bool:
    return new.gap <= old.gap / 2
