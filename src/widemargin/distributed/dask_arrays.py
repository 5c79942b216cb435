"""A Dask array's chunks as blocks, on whichever scheduler is in use."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import dask
import dask.array as da
import numpy as np
from scipy.sparse import csr_array

from widemargin.core.exceptions import InputError
from widemargin.core.types import Matrix
from widemargin.distributed.shards import sum_results
from widemargin.linear.sharded.reductions import BlockTargets
from widemargin.numerics.blocks import Job, Sums
from widemargin.numerics.threads import ThreadPool, thread_pool
from widemargin.numerics.validation import as_rows

_FAN_IN = 8


@dataclass(frozen=True)
class ArrayBlocks:
    """Dask holds the blocks, and makes again any that it loses."""

    blocks: list[Any]

    @classmethod
    def of(cls, X: Any, teach: Callable[..., BlockTargets], *columns: Any) -> "ArrayBlocks":
        """``teach`` makes a lesson from the matching chunks of some columns."""
        starts = np.cumsum([0, *X.chunks[0][:-1]]).tolist()
        chunks = zip(starts, *(array.to_delayed().ravel() for array in (X, *columns)), strict=True)
        return cls(list(dask.persist(*(dask.delayed(_block)(teach, *chunk) for chunk in chunks))))

    def total(self, job: Job[Sums]) -> Sums:
        shared = dask.delayed(_Opaque(job), traverse=False)  # sent once, and not with each task
        sums = [dask.delayed(_run)(shared, block) for block in self.blocks]
        while len(sums) > 1:
            groups = (sums[at : at + _FAN_IN] for at in range(0, len(sums), _FAN_IN))
            sums = [dask.delayed(sum_results)(group) for group in groups]
        return sums[0].compute(optimize_graph=False)  # type: ignore[no-any-return]


@dataclass(frozen=True)
class _Opaque:
    job: Job[Any]


def chunk_by_rows(X: Any) -> Any:
    """Return X with whole rows in each chunk, and their number known."""
    if X.ndim != 2:
        raise InputError(f"X must have two dimensions, and this Dask array has {X.ndim}.")
    return _sized(X).rechunk({1: -1})


def align_column(X: Any, column: Any, name: str) -> Any:
    """Return a column of any kind of array, in the chunks of X."""
    if not dask.is_dask_collection(column):
        column = da.from_array(np.asarray(column), chunks=-1)
    column = _sized(da.asarray(column))
    column = column[:, 0] if column.shape[1:] == (1,) else column
    if column.shape != X.shape[:1]:
        raise InputError(f"{name} must have one value for each row of X, not shape {column.shape}.")
    return column.rechunk(X.chunks[:1])


def map_rows(function: Callable[[Matrix], Any], X: Any) -> Any:
    """Apply lazily a function that gives a value, or a line of them, for each row."""
    X = chunk_by_rows(X)
    sample = function(np.zeros((1, X.shape[1])))
    shape = {"drop_axis": 1} if sample.ndim == 1 else {"chunks": (X.chunks[0], sample.shape[1:])}
    return X.map_blocks(
        lambda part: function(part) if part.shape[0] else sample[:0], meta=sample[:0], **shape
    )


def _sized(array: Any) -> Any:
    return array.copy().compute_chunk_sizes() if np.isnan(array.shape).any() else array


def _block(teach: Callable[..., BlockTargets], start: int, chunk: Any, *columns: Any) -> list[Any]:
    if not chunk.shape[0]:
        return []
    matrix: Any = csr_array(chunk) if hasattr(chunk, "tocsr") else np.asarray(chunk)
    matrix = matrix if matrix.dtype == np.float32 else matrix.astype(np.float64, copy=False)
    try:
        return [(as_rows(matrix, ThreadPool()), teach(*columns))]
    except InputError as error:
        raise InputError(f"In the chunk that begins at row {start}: {error}") from None


def _run(shared: _Opaque, blocks: list[Any]) -> Any:
    with thread_pool(1):
        return shared.job(blocks)
