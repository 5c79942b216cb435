"""Write each term of an additive model as a CASE expression."""

from itertools import pairwise

import numpy as np

from widemargin.core.types import Floats
from widemargin.exporters.sql.dialects import Dialect
from widemargin.exporters.sql.inputs import Inputs
from widemargin.exporters.sql.syntax import Lines, case, inline, line, named, number
from widemargin.exporters.terms import Curve, Levels, NumberTerm, Pair, Steps, Term
from widemargin.preprocessing.bands import Axis, NumberAxis


class TermWriter:
    """Writes terms, and collects the columns that they need: inputs, and the bands of pairs."""

    def __init__(self, inputs: Inputs, dialect: Dialect) -> None:
        self.bands: list[Lines] = []
        self._inputs = inputs
        self._dialect = dialect

    def write(self, term: Term) -> list[Lines | None]:
        """Return what a term adds to each score, or None where that is always 0."""
        match term:
            case Curve() | Steps():
                scores = np.vstack([term.scores, term.missing, *term.codes.values()])
                return [
                    self._of_number(term, k) if own.any() else None
                    for k, own in enumerate(scores.T)
                ]
            case Levels():
                return [self._of_levels(term, scores) for scores in term.scores.T]
            case Pair():
                first, second = self._band(term.first), self._band(term.second)
                return [_table(first, second, cells) for cells in term.scores.transpose(2, 0, 1)]

    def _of_number(self, term: Curve | Steps, k: int) -> Lines:
        x = self._inputs.number(term.column)
        branches, otherwise = _pieces(term, x, k) if isinstance(term, Curve) else _steps(term, x, k)
        return case([*_exceptions(term, x, k), *branches], otherwise)

    def _of_levels(self, term: Levels, scores: Floats) -> Lines | None:
        if not (levels := np.flatnonzero(scores).tolist()):
            return None
        tests = self._inputs.level_tests(term.category, [[level] for level in levels])
        return case(zip(tests, map(number, scores[levels]), strict=True), "0")

    def _band(self, axis: Axis) -> str:
        """Add a column of each row's band on an axis, and return its alias."""
        if isinstance(axis, NumberAxis):
            x = self._inputs.number(axis.column)
            codes = axis.term.special.codes_of(0)
            tests = [f"{x} IS NULL", *(f"{x} = {number(code)}" for code in codes)]
            tests += (f"{x} < {number(cut)}" for cut in axis.cuts)
            bands = [*axis.bands_of(np.append(np.nan, codes)), *range(len(axis.cuts))]
            otherwise = len(axis.cuts)
        else:
            bands, otherwise = list(range(axis.n_bands)), -1
            groups = [np.flatnonzero(axis.groups == band).tolist() for band in bands]
            tests = self._inputs.level_tests(axis.term, groups)
        alias = self._dialect.alias(f"band{len(self.bands) + 1}", axis.column)
        expression = case(zip(tests, map(str, bands), strict=True), str(otherwise))
        self.bands.append(named(expression, alias))
        return alias


def _exceptions(term: NumberTerm, x: str, k: int) -> list[tuple[str, str]]:
    codes = [(f"{x} = {number(code)}", number(own[k])) for code, own in term.codes.items()]
    return [(f"{x} IS NULL", number(term.missing[k])), *codes]


def _pieces(curve: Curve, x: str, k: int) -> tuple[list[tuple[str, str]], str]:
    """Return a straight line for each interval, and the value beyond the last."""
    knots, heights = curve.knots.tolist(), curve.scores[:, k].tolist()
    (low, high), (trend_below, trend_above) = curve.limits, curve.trends[:, k].tolist()
    pieces = [(low, number(heights[0] + trend_below * (low - knots[0])))]
    pieces.append((knots[0], line(heights[0], trend_below, x, knots[0])))
    for (start, height), (end, next_height) in pairwise(zip(knots, heights, strict=True)):
        pieces.append((end, line(height, (next_height - height) / (end - start), x, start)))
    pieces.append((high, line(heights[-1], trend_above, x, knots[-1])))
    otherwise = number(heights[-1] + trend_above * (high - knots[-1]))
    return _merged([(f"{x} < {number(end)}", piece) for end, piece in pieces], otherwise)


def _steps(steps: Steps, x: str, k: int) -> tuple[list[tuple[str, str]], str]:
    *heights, otherwise = map(number, steps.scores[:, k])
    tests = [f"{x} <= {number(threshold)}" for threshold in steps.thresholds]
    return _merged(list(zip(tests, heights, strict=True)), otherwise)


def _merged(intervals: list[tuple[str, str]], otherwise: str) -> tuple[list[tuple[str, str]], str]:
    """Leave out each interval whose result is that of the next."""
    neighbours = pairwise([*intervals, ("", otherwise)])
    return [own for own, following in neighbours if own[1] != following[1]], otherwise


def _table(first: str, second: str, cells: Floats) -> Lines:
    def row(scores: Floats) -> str:
        return inline(case(((str(j), number(cell)) for j, cell in enumerate(scores)), "0", second))

    return case(((str(i), row(scores)) for i, scores in enumerate(cells)), "0", first)
