"""Bins of numbers: deciles, with a bin of its own for each frequent value and special code.

Each function takes many columns at once, as the rows of a matrix. A column's edges increase, and
are padded with infinity. Bin j is above edge j − 1 and up to edge j. The last is for NaN.
"""

from collections.abc import Callable

import numpy as np

from widemargin.core.types import Floats, Integers

N_BINS = 10
MISSING = "missing"

_MIN_BINS_OF_THE_REST = 3


def fit_edges(
    values: Floats, codes: Floats | None = None, n_bins: int = N_BINS, margin: float = 0.0
) -> Floats:
    """Return the edges for each row of values. ``codes`` has its special codes, padded with NaN.

    A value that spans a whole bin is frequent. The other values get as many bins as their share
    calls for, and at least three, so a column that is nearly always 0 shows a change in the rest.
    Values within ``margin`` above an edge, or around a frequent value, count as equal to it.
    """
    ordered = np.sort(values, axis=1)
    n_present = _count_present(ordered)
    ends = _quantiles(ordered, np.arange(n_bins + 1) / n_bins)
    singles = np.where(ends[:, 1:] == ends[:, :-1], ends[:, 1:], np.nan)
    if codes is not None:
        singles = np.hstack([singles, codes])
    singles = _distinct(singles, np.nan)
    for single in singles.T:
        ordered[ordered == single[:, None]] = np.nan
    if singles.size:
        ordered.sort(axis=1)
    n_cuts = np.round(n_bins * _count_present(ordered) / np.maximum(n_present, 1))
    fractions = np.arange(1, n_bins) / np.maximum(n_cuts, min(_MIN_BINS_OF_THE_REST, n_bins))
    cuts = np.where(fractions < 1, _quantiles(ordered, np.minimum(fractions, 1)), np.nan)
    below = np.nextafter(singles - margin, -np.inf)
    return _distinct(np.hstack([cuts + margin, singles + margin, below]), np.inf)


def count_bins(values: Floats, edges: Floats) -> Integers:
    """Return the counts of each row of values.

    >>> count_bins(np.array([[1, 2, 2, 7, np.nan]]), np.array([[1.0, 5.0]])).tolist()
    [[1, 2, 1, 1]]
    """
    up_to = [np.count_nonzero(values <= edge[:, None], axis=1) for edge in edges.T]
    totals = np.column_stack(
        [*up_to, _count_present(values), np.full(len(values), values.shape[1])]
    )
    return np.diff(totals, axis=1, prepend=0)


def _spell_edge(edge: float) -> str:
    return f"{edge:,.6g}" if abs(edge) < 1e5 else f"{round(edge, 0):,.15g}"


def name_bins(edges: Floats, spell: Callable[[float], str] = _spell_edge) -> list[str]:
    """Return the names of one column's bins.

    >>> name_bins(np.array([np.nextafter(0, -1), 0, 2.5]))
    ['under 0', '0', 'over 0, up to 2.5', 'over 2.5', 'missing']
    """
    numbers = np.where(np.abs(edges) < np.finfo(float).tiny, 0.0, edges).tolist()
    ends = ["", *(spell(edge) if edge < np.inf else "" for edge in numbers), "", ""]
    names = []
    for low, high, following in zip(ends, ends[1:], ends[2:], strict=False):
        lower = [f"over {low}"] if low else []
        upper = [f"{'under' if high == following else 'up to'} {high}"] if high else []
        names.append((high or "any value") if low == high else ", ".join(lower + upper))
    return [*names, MISSING]


def _count_present(values: Floats) -> Integers:
    return np.asarray(np.count_nonzero(~np.isnan(values), axis=1))[:, None]


def _quantiles(ordered: Floats, fractions: Floats) -> Floats:
    """Return values of each sorted row, by the inverse of its distribution function."""
    ranks = np.ceil(fractions * _count_present(ordered) - 1e-9).astype(np.int64) - 1
    return np.take_along_axis(ordered, ranks.clip(min=0), axis=1)


def _distinct(rows: Floats, padding: float) -> Floats:
    """Return each row's distinct values in order, without NaN, in as few columns as hold them."""
    rows = np.sort(rows, axis=1)
    rows[:, 1:][rows[:, 1:] == rows[:, :-1]] = np.nan
    rows = np.sort(rows, axis=1)[:, : _count_present(rows).max(initial=0)]
    return np.where(np.isnan(rows), padding, rows)
