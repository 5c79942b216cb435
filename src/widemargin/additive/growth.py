"""Growing an additive model: smooth curves first, and then rounds that add terms and refit all."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import starmap
from typing import Self

import numpy as np

from widemargin.additive.axes import Column
from widemargin.additive.candidates import finer_steps, tables
from widemargin.additive.newton import solve_roughly
from widemargin.additive.problem import Point, Problem
from widemargin.additive.smoothing import fit_smoothness
from widemargin.additive.terms import Cells, Term, intercept, smooth_curve
from widemargin.additive.turns import clear_signs
from widemargin.core.types import Floats
from widemargin.numerics.losses import LOG_LOSS

PAIRS_PER_ROUND = 12

_MAX_NEW_COEF = 1300  # the time of a Newton step is cubic in the coefficients
_MAX_COEF = 6000


def count_intervals(n_samples: int, n_columns: int) -> int:
    """Return the most intervals that a smooth curve has."""
    return 16 if n_samples >= 10_000 else 12 if n_columns <= 30 else 8


@dataclass(frozen=True, eq=False)
class Design:
    """What the fits of all folds share: the columns, the targets and the user's limits."""

    columns: Sequence[Column]
    loss: int
    y: Floats
    """Signs under the log loss, and otherwise standardised."""
    monotone: Mapping[int, int]
    """The direction of the score in some columns: 1, −1, or 0 to take it from the data."""
    max_pairs: int

    @cached_property
    def curves(self) -> tuple[Term, ...]:
        n_intervals = count_intervals(len(self.y), len(self.columns))
        curves = (smooth_curve(at, c.knots(n_intervals)) for at, c in enumerate(self.columns))
        return intercept(len(self.y)), *curves


@dataclass(frozen=True, eq=False)
class Stage:
    """A model of some of the rows, at one stage of its growth."""

    design: Design
    problem: Problem
    point: Point
    directions: Sequence[int]
    """The direction of each column, or 0 if it is free."""
    gram: Floats | None = None
    """A recent Hessian of the loss, until terms are added."""
    C: float = 1.0
    rounds: int = 0

    @classmethod
    def start(cls, design: Design, weights: Floats) -> Self:
        """Return the model with one smooth curve for each column."""
        # Uneven weights count for their effective number of rows (Kish, 1965).
        costs = weights * (weights.sum() / (weights @ weights))
        problem = Problem(design.curves, design.loss, design.y, costs)
        coef = np.zeros(problem.n_coef)
        if design.loss == LOG_LOSS:
            coef[0] = math.log((costs[design.y > 0].sum() + 1) / (costs[design.y < 0].sum() + 1))
        problem, coef, gram = fit_smoothness(problem, coef)
        directions = [0] * len(design.columns)
        if not design.monotone:
            return cls(design, problem, solve_roughly(problem, coef, gram), directions, gram)

        for column, sign in design.monotone.items():
            values = coef[problem.slices[1 + column]]
            directions[column] = sign or _trend(problem.terms[1 + column].cells, values, costs)
        problem, coef = _bounded(problem, coef, (t.monotone(directions) for t in problem.terms))
        return cls(design, problem, solve_roughly(problem, coef), directions)

    def with_C(self, C: float) -> Self:
        """Return the model whose loss has this weight against its penalty."""
        if C == self.C:
            return self
        problem = replace(self.problem, costs=self.problem.costs * (C / self.C))
        gram = None if self.gram is None else self.gram * (C / self.C)
        point = solve_roughly(problem, self.point.coef, gram)
        return replace(self, problem=problem, point=point, gram=gram, C=C)

    def grown(self) -> Self:
        """Return the model after a round, which may add nothing. Finer steps come in the first."""
        columns = self.design.columns
        stage = replace(self, rounds=self.rounds + 1)
        if not self.rounds:
            stage = stage._with_terms(finer_steps(columns, self.point, self.directions, self._room))
        taken = {term.cells.columns for term in self.problem.terms if len(term.cells.axes) == 2}
        if n_pairs := min(PAIRS_PER_ROUND, self.design.max_pairs - len(taken)):
            new = tables(columns, stage.point, self.directions, stage._room, n_pairs, taken)
            stage = stage._with_terms(map(self._purified, new))
        return stage

    def without_chance_turns(self) -> Self:
        """Return the model, not yet solved, whose smooth curves turn only where they clearly do."""
        n_terms = Counter(term.cells.columns for term in self.problem.terms)

        def limited(term: Term, own: slice) -> Term:
            axes = term.cells.axes
            is_smooth = len(axes) == 1 and n_terms[term.cells.columns] == 1  # no finer steps
            if not is_smooth or term.basis is not None or len(axes[0].points) < 3:
                return term
            return term.following(clear_signs(term, self.point.coef[own], self.point.curvatures))

        terms = starmap(limited, self.problem.parts())
        problem, coef = _bounded(self.problem, self.point.coef, terms)
        return replace(self, problem=problem, point=problem.at(coef), gram=None)

    def functions(self) -> Iterator[tuple[Cells, Floats]]:
        """Yield each term's cells and its values there. The first term is the intercept."""
        for term, own in self.problem.parts():
            yield term.cells, term.values(self.point.coef[own])

    @property
    def _room(self) -> int:
        """The most coefficients that may be added at once."""
        return min(_MAX_NEW_COEF, _MAX_COEF - self.problem.n_coef)

    def _purified(self, table: Term) -> Term:
        """Return a table without margins, unless it is monotone, which that would flatten."""
        return table.without_margins(self.problem.costs) if table.basis is None else table

    def _with_terms(self, new: Iterable[Term]) -> Self:
        problem = replace(self.problem, terms=(*self.problem.terms, *new))
        if not (n_new := problem.n_coef - self.problem.n_coef):
            return self
        point = solve_roughly(problem, np.pad(self.point.coef, (0, n_new)))
        return replace(self, problem=problem, point=point, gram=None)


def _bounded(problem: Problem, coef: Floats, terms: Iterable[Term]) -> tuple[Problem, Floats]:
    """Return the problem with some terms put in a basis of steps, and a start within its bounds."""
    bounded = replace(problem, terms=tuple(terms))
    coef = coef.copy()
    for old, (term, own) in zip(problem.terms, bounded.parts(), strict=True):
        if term.basis is not None and term is not old:
            coef[own] = np.linalg.solve(term.basis, coef[own])
    coef[bounded.is_bounded & (coef < 0)] = 0
    return bounded, coef


def _trend(cells: Cells, values: Floats, weights: Floats) -> int:
    """Return the sign of the covariance, over the rows, of a curve and its positions."""
    (axis,) = cells.axes
    masses = cells.sums(weights)[axis.n_levels :] + 1e-12
    centred = axis.positions - np.average(axis.positions, weights=masses)
    return 1 if (masses * centred) @ values[axis.n_levels :] >= 0 else -1
