"""Raw rows of index:value pairs, as a LIBSVM file holds them: not yet cast by a schema."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from widemargin.core.exceptions import InputError
from widemargin.core.types import Floats
from widemargin.io.schema import MAX_INDEX
from widemargin.io.stream import peek

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_MIN_ROWS_TO_SHOW_BASE = 10


@dataclass(frozen=True)
class SparseRows:
    """A chunk of consecutive rows, with the file's own feature indices."""

    labels: str
    """One line for each row, which is empty if the row has no label."""
    row_nnz: NDArray[np.int32]
    """The number of pairs in each row."""
    indices: NDArray[np.int32]
    values: Floats
    min_index: int
    max_index: int

    @classmethod
    def from_arrays(
        cls, labels: str, row_nnz: NDArray[np.int32], indices: NDArray[np.int32], values: Floats
    ) -> "SparseRows":
        min_index = int(indices.min(initial=MAX_INDEX))
        max_index = int(indices.max(initial=-1))
        return cls(labels, row_nnz, indices, values, min_index, max_index)

    @classmethod
    def concat(cls, chunks: Sequence["SparseRows"]) -> "SparseRows":
        return cls(
            "".join(chunk.labels for chunk in chunks),
            np.concatenate([chunk.row_nnz for chunk in chunks]),
            np.concatenate([chunk.indices for chunk in chunks]),
            np.concatenate([chunk.values for chunk in chunks]),
            min(chunk.min_index for chunk in chunks),
            max(chunk.max_index for chunk in chunks),
        )

    def __len__(self) -> int:
        return len(self.row_nnz)

    def n_features(self, index_base: int) -> int:
        """Return the number of features that these rows need."""
        return max(self.max_index + 1 - index_base, 0)

    def to_matrix(self, index_base: int, min_features: int) -> "csr_array[np.float64]":
        """Return a CSR matrix. It takes over these rows' arrays, which must not be used again."""
        from scipy.sparse import csr_array  # slower to load than a small table is to predict

        indices = self.indices
        indices -= index_base
        index_dtype = np.int32 if len(indices) < 2**31 else np.int64
        indptr: NDArray[np.integer] = np.zeros(len(self) + 1, index_dtype)
        np.cumsum(self.row_nnz, out=indptr[1:])
        n_features = max(min_features, self.n_features(index_base))
        X = csr_array((self.values, indices, indptr), shape=(len(self), n_features))
        X.sum_duplicates()  # only a check, when the indices are already sorted
        return X

    def head(self, n_rows: int | None) -> "SparseRows":
        """Return a copy of the first rows, or of all."""
        row_nnz = self.row_nnz[:n_rows]
        nnz = int(row_nnz.sum())
        labels = "".join(label + "\n" for label in self.labels.split("\n")[: len(row_nnz)])
        return self.from_arrays(
            labels, row_nnz, self.indices[:nnz].copy(), self.values[:nnz].copy()
        )


@dataclass(frozen=True)
class SparseTable:
    """An open file of sparse rows."""

    source: str
    """The name of the source in messages."""
    chunks: Iterator[SparseRows]
    """None of them is empty."""
    target: str = "label"

    def refusing_indices_from_1(self, n_features: int) -> "SparseTable":
        """Return the table, for a model whose indices begin at 0, unless its own begin at 1."""
        first, chunks = peek(self.chunks, self.source)
        lacks_zero = len(first) >= _MIN_ROWS_TO_SHOW_BASE and first.min_index > 0
        is_shifted = lacks_zero and first.max_index == n_features
        if is_shifted and 2 * np.count_nonzero(first.indices == n_features) > len(first):
            raise InputError(
                f"{self.source} seems to count its indices from 1: no row has index 0, and most "
                f"have {n_features}, one past the last. The training file's began at 0. "
                "Write both files alike."
            )
        return replace(self, chunks=chunks)

    def read_labelled(self) -> list[SparseRows]:
        """Return all the chunks of a training file, which must have some label."""
        chunks = list(self.chunks)
        if not any(chunk.labels.strip() for chunk in chunks):
            raise InputError(
                f"{self.source} has no labels. Begin each line with one, as in '+1 3:0.5'."
            )
        return chunks
