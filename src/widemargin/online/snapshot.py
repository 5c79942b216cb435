"""A copy of the weights that a batch may change, so that a batch that fails can be undone."""

from collections.abc import Callable

from widemargin.numerics.rows import Rows, Sparse
from widemargin.online.model import OnlineModel
from widemargin.online.sgd import SgdRule

_GATHER_COST = 32  # of copying a weight by its index, relative to copying it with all the others


def snapshot(model: OnlineModel, rows: Rows) -> Callable[[], None]:
    """Return a function that undoes one epoch over the rows.

    For a few sparse rows only their columns are copied, or each would cost O(n_features).
    """
    columns = None
    if (
        isinstance(rows, Sparse)
        and _GATHER_COST * rows.values.size < rows.n_features
        and not _may_rescale(model, rows.n_samples)
    ):
        columns = rows.columns[: rows.starts[-1]].astype(int)
    saved = []
    for weights in model.weight_vectors:
        for array in weights.arrays:
            is_whole = columns is None or array is weights.scalars or not len(array)
            index = ... if is_whole else columns
            saved.append((array, index, array[index].copy()))

    def restore() -> None:
        for array, index, values in saved:
            array[index] = values

    return restore


def _may_rescale(model: OnlineModel, n_steps: int) -> bool:
    """Return whether so many steps of weight decay could make SGD rescale all the weights."""
    rule = model.rule
    return isinstance(rule, SgdRule) and any(
        rule.may_rescale(weights, n_steps) for weights in model.weight_vectors
    )
