"""The way from a start to the optimum: which solver runs, and when another takes over.

No rule tells beforehand which solver suits a problem, since that depends on its conditioning. So
solvers take turns, the likeliest first. One keeps its turn while it halves the gap within its
patience; each keeps its state while it waits, and comes back with twice the patience. Patience is
counted in steps, not seconds, so that a fit takes the same route on every run.
"""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

from widemargin.compute import losses
from widemargin.compute.products import passes_to_factorise
from widemargin.compute.threads import Team
from widemargin.core.certificates import StopReason
from widemargin.core.errors import InputError
from widemargin.linear import dual_cd, interior_point, newton
from widemargin.linear.curvature import MAX_FACTORISED_WIDTH, Factorised, Iterative
from widemargin.linear.problem import Iterate, Point, Problem

Solver: TypeAlias = Literal["dual_cd", "newton", "interior_point"]

# What a factorisation may cost, in passes over the rows, to be preferred...
_TO_COORDINATE_DESCENT = 30
_TO_CONJUGATE_GRADIENTS = 200
_ALWAYS_FACTORISED_WIDTH = 256

_TURNS = 4  # a solver that loses its turn this often is given up


@dataclass(frozen=True)
class Settings:
    """How to solve. None of it changes the problem."""

    solver: Solver | Literal["auto"] = "auto"
    first: Solver | None = None
    """The solver with which the automatic route starts, if not the likeliest."""
    tol: float = 1e-4
    seed: int = 0


@dataclass(frozen=True)
class Standing:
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


def follow(problem: Problem, start: Point, settings: Settings, team: Team) -> Iterator[Standing]:
    """Yield the standing after each step. The last one has a reason to stop."""
    legs = deque(_plan(problem, settings))
    best = Iterate(start, math.inf, 0.0)
    while legs:
        leg = legs.popleft()
        leg.iterates = leg.iterates or _begin(leg.solver, problem, best.point, settings, team)
        milestone, waited = best, 0
        for iterate in leg.iterates:
            best = _better_of(best, iterate)
            if best.gap <= settings.tol:
                yield Standing(best, leg.solver, "converged")
                return
            yield Standing(best, leg.solver)
            milestone, waited = (best, 0) if _advanced(milestone, best) else (milestone, waited + 1)
            if waited >= leg.patience << leg.turns:
                leg.turns += 1
                if leg.turns < _TURNS:
                    legs.append(leg)
                break
    yield Standing(best, leg.solver, "stalled")


def _plan(problem: Problem, settings: Settings) -> list[_Leg]:
    width = problem.rows.width
    if settings.solver == "interior_point" and width > MAX_FACTORISED_WIDTH:
        raise InputError(
            f"solver='interior_point' takes at most {MAX_FACTORISED_WIDTH:,} columns, "
            f"and X has {width:,}. Use solver='auto'."
        )
    if settings.solver != "auto":
        return [_Leg(settings.solver, patience=100)]
    cheap = passes_to_factorise(problem.rows) <= _TO_COORDINATE_DESCENT
    legs = [_Leg("dual_cd", 3 if _factorises(problem) else 60), _Leg("newton", 40)]
    if width <= MAX_FACTORISED_WIDTH:
        legs.append(_Leg("interior_point", 100))
    first = settings.first or (
        "newton" if cheap and losses.is_smooth(problem.terms.loss) else "dual_cd"
    )
    return sorted(legs, key=lambda leg: leg.solver != first)


def _factorises(problem: Problem) -> bool:
    """Say whether Newton's steps will be exact, and so blind to the scales of the columns."""
    rows = problem.rows
    return rows.width <= _ALWAYS_FACTORISED_WIDTH or (
        rows.width <= MAX_FACTORISED_WIDTH and passes_to_factorise(rows) <= _TO_CONJUGATE_GRADIENTS
    )


def _begin(
    solver: Solver, problem: Problem, start: Point, settings: Settings, team: Team
) -> Iterator[Iterate]:
    match solver:
        case "dual_cd":
            return dual_cd.solve(problem, start, team, settings.tol, settings.seed)
        case "newton":
            return newton.solve(
                problem, start, team, Factorised if _factorises(problem) else Iterative
            )
        case "interior_point":
            return interior_point.solve(problem, team)


def _better_of(old: Iterate, new: Iterate) -> Iterate:
    """Each half of a bracket stands alone, so the two may come from different steps."""
    primal = new if new.objective <= old.objective else old
    dual = new if new.lower_bound >= old.lower_bound else old
    point = replace(primal.point, multipliers=dual.point.multipliers)
    return Iterate(point, primal.objective, dual.lower_bound)


def _advanced(old: Iterate, new: Iterate) -> bool:
    return new.gap <= old.gap / 2
