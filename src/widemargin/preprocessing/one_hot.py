"""What categories and pairs share: each term sets one of a row's features to 1, or none."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from widemargin.core.types import Floats, Integers
from widemargin.preprocessing.ragged import run_of_entries
from widemargin.preprocessing.sparse import Sparse, csr_from_rows
from widemargin.preprocessing.terms import Probes


class OneHotTerms(ABC):
    """The methods of `TabularTerms` that follow from each row's feature in each term."""

    if TYPE_CHECKING:  # a subclass has each as a field or as a property

        @property
        def levels(self) -> Sequence[str]:
            """The input that each feature indicates."""

        @property
        def counts(self) -> Integers:
            """The number of training rows of each feature."""

    @property
    @abstractmethod
    def starts(self) -> Integers: ...

    @abstractmethod
    def codes(self, frame: pl.DataFrame) -> NDArray[np.int32]:
        """Return for each term a row of the feature that is 1 in each row, or −1 for none."""

    @property
    def n_features(self) -> int:
        return int(self.starts[-1])

    @property
    def max_nonzeros(self) -> int:
        return len(self.starts) - 1

    def fill(self, frame: pl.DataFrame, features: NDArray[np.floating[Any]]) -> None:
        codes = self.codes(frame).T
        is_seen = codes >= 0
        features[run_of_entries(is_seen.sum(axis=1)), codes[is_seen]] = 1

    def transform_sparse(self, frame: pl.DataFrame) -> Sparse:
        codes = self.codes(frame).T
        is_seen = codes >= 0
        ones = np.ones(is_seen.sum(), np.float32)
        return csr_from_rows(ones, codes[is_seen], is_seen.sum(axis=1), self.n_features)

    def linear_scores(self, frame: pl.DataFrame, weights: Floats) -> Floats:
        # The code −1 takes the row of zeros.
        return np.vstack([weights, np.zeros(weights.shape[1])]).take(self.codes(frame), axis=0)

    def grid(self, *, fine: bool = False) -> Probes:
        ones = np.ones(self.n_features, np.int32)
        identity = csr_from_rows(ones.astype(np.float32), np.arange(len(ones)), ones, len(ones))
        return Probes(self._terms, pl.Series(self.levels, dtype=pl.String), identity)

    def training_distribution(self) -> tuple[Probes, Floats]:
        return self.grid(), self.counts.astype(np.float64)

    @property
    def _terms(self) -> Integers:
        """The term of each feature."""
        return run_of_entries(np.diff(self.starts))
