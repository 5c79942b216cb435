"""The rows of a data file, with numbers for labels."""

import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from widemargin.core.exceptions import InputError
from widemargin.core.types import Floats, Integers, SparseMatrix
from widemargin.io.file import InputFile, OpenRequest
from widemargin.io.libsvm.parser import parse_blocks
from widemargin.io.options import DEFAULT_READ_OPTIONS
from widemargin.io.sparse import SparseRows
from widemargin.io.stream import CHUNK_BYTES, name_of_path, peek


@dataclass(frozen=True)
class Data:
    """Labelled rows."""

    name: str
    """The name of their file in messages."""
    X: SparseMatrix
    """Column j holds the feature of index j. Most files leave column 0 empty."""
    y: Floats

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: Integers) -> "Data":
        return Data(self.name, self.X[rows], self.y[rows])

    @cached_property
    def features_from_1(self) -> SparseMatrix:
        """The rows without column 0, for which a LIBLINEAR model has no weight."""
        if not self.X.indices.all():
            raise InputError(
                f"{self.name} has a feature of index 0, and LIBLINEAR's indices begin at 1. "
                "Add 1 to each index, or use widemargin train."
            )
        return self.X[:, 1:]

    def check_scores(self, scores: Floats) -> Floats:
        """Return a model's scores for these rows, unless any has overflowed."""
        if not np.isfinite(scores).all():
            raise InputError(
                f"The model's scores for {self.name} are too large to compute with. "
                "Scale its features as those of the training rows were."
            )
        return scores


def read_data(path: Path) -> Data:
    """Read a file of ``label index:value ...`` lines."""
    name = name_of_path(path)
    blocks = InputFile(path, name, OpenRequest(DEFAULT_READ_OPTIONS)).line_blocks(CHUNK_BYTES)
    _, chunks = peek(parse_blocks(blocks, name, min_index=0, n_jobs=None), name)
    rows = SparseRows.concat(list(chunks))
    labels = rows.labels.split("\n")[:-1]
    y = np.fromiter(map(to_number, labels), np.float64)
    if not np.isfinite(y).all():
        row = int(np.isfinite(y).argmin())
        raise InputError(
            f"{name}, row {row + 1}: the label {labels[row][:40]!r} is not a number. "
            "Begin each line with one, as in '+1 3:0.5', or use widemargin train."
        )
    return Data(name, rows.to_matrix(index_base=0, min_features=1), y)


def to_number(text: str | bytes) -> float:
    """Return the number that a word spells, or NaN."""
    try:
        return float(text)
    except ValueError:
        return math.nan


def is_c_int(values: Floats) -> NDArray[np.bool_]:
    """Return whether each value fits C's ``int``, as the labels and counts of a model must."""
    return np.asarray((values == values.round()) & (np.abs(values) < 2**31))


def encode_labels(y: Floats) -> tuple[Integers, Integers]:
    """Return the labels in LIBSVM's order, and each row's index into them.

    The order is that of first appearance, except that +1 comes first if −1 is the only other label.

    >>> encode_labels(np.array([5, 2, 5, 7.0])), encode_labels(np.array([-1, 1.0]))
    ((array([5, 2, 7]), array([0, 1, 0, 2])), (array([ 1, -1]), array([1, 0])))
    """
    labels, first_rows, codes = np.unique(y, return_index=True, return_inverse=True)
    order = np.array([1, 0]) if labels.tolist() == [-1, 1] else first_rows.argsort()
    return labels[order].astype(np.int64), order.argsort()[codes]


def with_columns(X: SparseMatrix, n_columns: int) -> SparseMatrix:
    """Return a matrix cut short, or padded with zeros, to this many columns."""
    if X.shape[1] >= n_columns:
        return X[:, :n_columns] if X.shape[1] > n_columns else X
    return type(X)((X.data, X.indices, X.indptr), shape=(X.shape[0], n_columns))
