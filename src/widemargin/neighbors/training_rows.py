"""Helpers for the models that store their training rows."""

import numpy as np
from scipy.sparse import csr_array

from widemargin.core.types import Matrix


def check_training_rows(rows: object) -> None:
    """Raise ValueError unless the rows, which may come from a file, are a usable matrix."""
    if not isinstance(rows, np.ndarray | csr_array) or rows.ndim != 2 or 0 in rows.shape:
        raise ValueError("the training rows must be a dense or CSR matrix that is not empty")
    if rows.dtype not in (np.float32, np.float64):
        raise ValueError("the training rows must be float32 or float64")


def match_storage(queries: Matrix, rows: Matrix) -> Matrix:
    """Return the queries as a dense matrix if the training rows are dense, and otherwise as CSR."""
    if isinstance(queries, np.ndarray):
        return queries if isinstance(rows, np.ndarray) else csr_array(queries)
    return queries.toarray() if isinstance(rows, np.ndarray) else queries
