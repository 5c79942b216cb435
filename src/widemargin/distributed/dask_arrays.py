"""A Dask array's chunks as blocks, on whichever scheduler is in use."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed
from numpy.typing import NDArray
from scipy.sparse import csr_array

from widemargin.core.exceptions import InputError
from widemargin.core.types import Matrix
from widemargin.distributed.shards import sum_results
from widemargin.linear.sharded.reductions import BlockTargets
from widemargin.numerics.blocks import Block, Job, Sums
from widemargin.numerics.threads import ThreadPool, thread_pool
from widemargin.numerics.validation import as_rows

_FAN_IN = 8


@dataclass(frozen=True)
class ArrayBlocks:
    """The chunks of a Dask array as blocks. Dask holds them, and recomputes any that it loses."""

    blocks: list[Delayed]

    @classmethod
    def from_array(
        cls, X: da.Array, make_targets: Callable[..., BlockTargets], *columns: da.Array
    ) -> "ArrayBlocks":
        """Persist the blocks. ``make_targets`` is given the matching chunk of each column."""
        starts = np.cumsum([0, *X.chunks[0][:-1]]).tolist()
        chunks = zip(starts, *(array.to_delayed().ravel() for array in (X, *columns)), strict=True)
        blocks = [dask.delayed(_make_block)(make_targets, *chunk) for chunk in chunks]
        return cls(list(dask.persist(*blocks)))

    def total(self, job: Job[Sums]) -> Sums:
        shared = dask.delayed(_Opaque(job), traverse=False)  # sent once, and not with each task
        sums = [dask.delayed(_run_job)(shared, block) for block in self.blocks]
        while len(sums) > 1:
            groups = (sums[at : at + _FAN_IN] for at in range(0, len(sums), _FAN_IN))
            sums = [dask.delayed(sum_results)(group) for group in groups]
        return sums[0].compute(optimize_graph=False)  # type: ignore[no-any-return]


@dataclass(frozen=True)
class _Opaque:
    """Wraps a job, so that Dask does not search it for collections."""

    job: Job[Any]


def chunk_by_rows(X: da.Array) -> da.Array:
    """Return X with whole rows in each chunk, and their number known."""
    if X.ndim != 2:
        raise InputError(f"X must have two dimensions, and this Dask array has {X.ndim}.")
    return _with_known_chunks(X).rechunk({1: -1})


def align_column(X: da.Array, column: Any, name: str) -> da.Array:
    """Return a column of any kind of array, in the chunks of X."""
    if not dask.is_dask_collection(column):
        column = da.from_array(np.asarray(column), chunks=-1)
    column = _with_known_chunks(da.asarray(column))
    column = column[:, 0] if column.shape[1:] == (1,) else column
    if column.shape != X.shape[:1]:
        raise InputError(f"{name} must have one value for each row of X, not shape {column.shape}.")
    return column.rechunk(X.chunks[:1])


def map_rows(function: Callable[[Matrix], NDArray[Any]], X: da.Array) -> da.Array:
    """Apply lazily a function that gives a scalar or a vector for each row."""
    X = chunk_by_rows(X)
    sample = function(np.zeros((1, X.shape[1])))
    shape = {"drop_axis": 1} if sample.ndim == 1 else {"chunks": (X.chunks[0], sample.shape[1:])}
    return X.map_blocks(
        lambda part: function(part) if part.shape[0] else sample[:0], meta=sample[:0], **shape
    )


def _with_known_chunks(array: da.Array) -> da.Array:
    return array.copy().compute_chunk_sizes() if np.isnan(array.shape).any() else array


def _make_block(
    make_targets: Callable[..., BlockTargets], start: int, chunk: Any, *columns: NDArray[Any]
) -> list[Block]:
    """Return a list of the one block that a chunk makes, or of none if it is empty."""
    if not chunk.shape[0]:
        return []
    matrix: Any = csr_array(chunk) if hasattr(chunk, "tocsr") else np.asarray(chunk)
    matrix = matrix if matrix.dtype == np.float32 else matrix.astype(np.float64, copy=False)
    try:
        return [(as_rows(matrix, ThreadPool()), make_targets(*columns))]
    except InputError as error:
        raise InputError(f"In the chunk that begins at row {start}: {error}") from None


def _run_job(shared: _Opaque, blocks: list[Block]) -> Any:
    with thread_pool(1):
        return shared.job(blocks)
