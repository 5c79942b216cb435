"""What an explanation needs from a trained model, which is defined in a higher layer."""

from typing import Protocol, runtime_checkable

from widemargin.core.model import Model
from widemargin.core.types import Integers
from widemargin.explain.band_counts import BandCounts
from widemargin.io.schema import Schema
from widemargin.tasks.base import Task


class TrainingFacts(Protocol):
    @property
    def bands(self) -> BandCounts | None: ...

    @property
    def text_means(self) -> tuple[float, ...]: ...

    def row_numbers(self, rows: Integers) -> Integers:
        """Return the positions in the training file, from 1, of some rows that were trained on."""


class ExplainableModel(Protocol):
    """The parts of a `TrainedModel` that explanations read."""

    @property
    def schema(self) -> Schema: ...

    @property
    def encoder(self) -> object:
        """A `TableEncoder`, a `HashEncoder`, or None for a LIBSVM file."""

    @property
    def task(self) -> Task: ...

    @property
    def predictor(self) -> Model: ...

    @property
    def training(self) -> TrainingFacts: ...


@runtime_checkable
class StoresTrainingRows(Protocol):
    """A predictor that holds the features of training rows: support vectors, or neighbours."""

    @property
    def n_stored_rows(self) -> int: ...


def n_stored_rows(predictor: Model) -> int:
    """Return the number of training rows that a predictor holds, which is 0 for most."""
    return predictor.n_stored_rows if isinstance(predictor, StoresTrainingRows) else 0
