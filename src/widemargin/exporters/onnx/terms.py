"""The terms of an additive model, and the features of a table, as parts of a graph."""

from collections.abc import Mapping

import numpy as np

from widemargin.core.types import Floats
from widemargin.exporters.additive import AdditiveScores, feature_curves
from widemargin.exporters.onnx.graph import Graph, Tensor
from widemargin.exporters.onnx.inputs import Inputs
from widemargin.exporters.terms import Curve, Levels, NumberTerm, Pair, Steps, Term
from widemargin.preprocessing.bands import Axis, CategoryAxis
from widemargin.preprocessing.table import TableEncoder


def sum_of_terms(graph: Graph, inputs: Inputs, model: AdditiveScores) -> Tensor:
    """Return the scores, of shape (n_rows, n_scores)."""
    return graph.op("Sum", *(_term(graph, inputs, term) for term in model.terms), model.intercept)


def features(graph: Graph, inputs: Inputs, encoder: TableEncoder) -> Tensor:
    """Return the features of a table of numbers and categories."""
    parts = []
    for curve in feature_curves(encoder.numbers):
        rounded = graph.cast(_term(graph, inputs, curve), encoder.numbers.dtype)  # as in training
        parts.append(graph.cast(rounded, np.float64))
    for at, n_levels in enumerate(encoder.categories.n_levels):
        levels = graph.as_column(inputs.levels(encoder.categories[at]))
        parts.append(graph.cast(graph.op("Equal", levels, np.arange(n_levels)), np.float64))
    return graph.op("Concat", *parts, axis=1)


def _term(graph: Graph, inputs: Inputs, term: Term) -> Tensor:
    """Return a term's scores. The index −1 takes the last of a table, where zeros are added."""
    match term:
        case Curve():
            return _curve(graph, inputs.numbers(term.column), term)
        case Steps():
            values = inputs.numbers(term.column)
            intervals = _count(graph, values, "Greater", term.thresholds)
            rows, scores = _with_special_rows(graph, values, intervals, term, term.scores)
            return graph.op("Gather", scores, rows)
        case Levels():
            scores = np.pad(term.scores, [(0, 1), (0, 0)])
            return graph.op("Gather", scores, inputs.levels(term.category))
        case Pair():
            bands = (graph.as_column(_bands(graph, inputs, a)) for a in (term.first, term.second))
            scores = np.pad(term.scores, [(0, 1), (0, 1), (0, 0)])
            return graph.op("GatherND", scores, graph.op("Concat", *bands, axis=1))


def _curve(graph: Graph, values: Tensor, curve: Curve) -> Tensor:
    """Return height + slope × (value − origin), for the segment that each value is in."""
    segments = _count(graph, values, "GreaterOrEqual", curve.knots)
    starts = np.append(0, np.arange(len(curve.knots)))  # the first knot ends the lowest segment
    rows, heights = _with_special_rows(graph, values, segments, curve, curve.scores[starts])
    n_special = len(heights) - len(starts)
    inner = np.diff(curve.scores, axis=0) / np.diff(curve.knots)[:, None]
    slopes = np.pad(np.vstack([curve.trends[0], inner, curve.trends[1]]), [(0, n_special), (0, 0)])
    origins = np.pad(curve.knots[starts], (0, n_special))

    present = graph.op("Where", graph.op("IsNaN", values), 0.0, values)
    clipped = graph.op("Clip", present, *curve.limits)
    offsets = graph.as_column(graph.op("Sub", clipped, graph.op("Gather", origins, rows)))
    rises = graph.op("Mul", graph.op("Gather", slopes, rows), offsets)
    return graph.op("Add", graph.op("Gather", heights, rows), rises)


def _bands(graph: Graph, inputs: Inputs, axis: Axis) -> Tensor:
    """Return `Axis.bands`."""
    if isinstance(axis, CategoryAxis):
        return graph.op("Gather", np.append(axis.groups, -1), inputs.levels(axis.term))
    values = inputs.numbers(axis.column)
    special = np.append(axis.term.special.codes_of(0), np.nan)
    bands = axis.bands_of(special)
    intervals = _count(graph, values, "GreaterOrEqual", axis.cuts)
    return _override(graph, values, intervals, dict(zip(special, bands, strict=True)))


def _count(graph: Graph, values: Tensor, comparison: str, cuts: Floats) -> Tensor:
    """Return the number of cut points that each value is beyond."""
    is_beyond = graph.op(comparison, graph.as_column(values), cuts)
    return graph.reduce("ReduceSum", graph.cast(is_beyond, np.int64), 1)


def _with_special_rows(
    graph: Graph, values: Tensor, rows: Tensor, term: NumberTerm, scores: Floats
) -> tuple[Tensor, Floats]:
    """Return each value's row, and the table of scores with rows for codes and missing values."""
    special = {value: row for row, value in enumerate([*term.codes, np.nan], len(scores))}
    table = np.vstack([scores, *term.codes.values(), term.missing])
    return _override(graph, values, rows, special), table


def _override(graph: Graph, values: Tensor, rows: Tensor, special: Mapping[float, int]) -> Tensor:
    """Return ``rows``, but for the values, NaN among them, that have a row of their own."""
    for value, row in special.items():
        matches = graph.op("IsNaN", values) if np.isnan(value) else graph.op("Equal", values, value)
        rows = graph.op("Where", matches, row, rows)
    return rows
