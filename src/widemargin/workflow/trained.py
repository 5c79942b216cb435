"""A model that takes raw files: all that lies between a file and a decision."""

import logging
import os
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np
import polars as pl
from numpy.typing import NDArray

from widemargin.core.arrays import Floats, Matrix
from widemargin.core.certificates import Certificate
from widemargin.core.errors import InputError
from widemargin.core.model import Model
from widemargin.features.scaling import Scaling
from widemargin.io.layout import Layout
from widemargin.io.read import Source, read_batches
from widemargin.workflow.metrics import Metrics
from widemargin.workflow.tasks.task import Task

_CELLS = 2**23  # features and scores that are held at once

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Trial:
    """One setting that cross-validation tried, and its loss on the rows held out."""

    parameters: dict[str, float]
    loss: float


@dataclass(frozen=True)
class Training:
    """The record of how a model was made."""

    learner: str
    rows: int
    parameters: dict[str, Any]
    """Those that were set, and those that were tuned."""
    trials: tuple[Trial, ...]
    estimate: Metrics | None
    """From cross-validation on the training rows, if there was any."""
    certificate: Certificate | None
    """None for a learner that only keeps its rows, and so solves nothing."""


@dataclass(frozen=True)
class Sequel:
    """A rule and a state, kept as the bytes of a model file: predicting then needs no compiler."""

    content: NDArray[np.uint8]


@runtime_checkable
class Encoder(Protocol):
    """What makes features of a table."""

    @property
    def columns(self) -> tuple[str, ...]: ...
    @property
    def width(self) -> int: ...
    @property
    def is_sparse(self) -> bool: ...
    def transform(self, frame: pl.DataFrame) -> Matrix: ...
    def describe(self) -> list[str]: ...
    def count_unseen(self, frame: pl.DataFrame) -> dict[str, int]: ...


@dataclass(frozen=True, eq=False, repr=False)
class TrainedModel:
    """What `train` returns. Its methods take a path, or a pandas or Polars frame."""

    layout: Layout
    encoder: Encoder | None
    """None for a LIBSVM file, which holds features already."""
    scaling: Scaling | None
    """For a LIBSVM file, if the learner goes by distances."""
    task: Task
    model: Model
    training: Training
    sequel: Sequel | None
    """What `learn` needs in order to go on. None if the learner cannot."""

    def __post_init__(self) -> None:
        if (self.encoder is None) != (self.layout.format == "libsvm") or (
            self.encoder and self.scaling
        ):
            raise ValueError("a table needs an encoder, and a LIBSVM file has none")
        if self.model.width != (self.encoder or self.layout).width:
            raise ValueError("the model does not have one weight for each feature")
        if self.model.n_scores != self.task.n_scores:
            raise ValueError("the model does not have one score for each class")
        if not {column.name for column in self.layout.columns}.issuperset(self.columns):
            raise ValueError("the features need a column that the table lacks")

    def __repr__(self) -> str:
        return f"<TrainedModel: {self.training.learner} for {self.layout.target!r}>"

    @property
    def classes_(self) -> NDArray[Any]:
        """The labels, in the order of the columns of `predict_proba`."""
        values: NDArray[Any] = self.task.labels.values  # type: ignore[attr-defined]  # a quantity has none
        return values

    @property
    def certificate_(self) -> Certificate | None:
        return self.training.certificate

    def predict(self, source: Source, *, encoding: str | None = None) -> NDArray[Any]:
        """Return for each row its likeliest label, a list of its topics, or a number."""
        return np.concatenate([self.task.predict(s) for s, _ in self._score(source, encoding)])

    def predict_proba(self, source: Source, *, encoding: str | None = None) -> Floats:
        """Return each row's probability for each of `classes_`."""
        return np.concatenate(
            [self.task.probabilities(s) for s, _ in self._score(source, encoding)]
        )

    def predict_tables(
        self, source: Source, *, encoding: str | None = None
    ) -> Iterator[pl.DataFrame]:
        """Yield predictions and probabilities as the command line writes them, in batches."""
        return (self.task.table(scores) for scores, _ in self._score(source, encoding))

    def evaluate(
        self,
        source: Source,
        *,
        map_label: Mapping[Any, Any] | None = None,
        encoding: str | None = None,
    ) -> Metrics:
        """Measure the model on the labelled rows of a source."""
        name, scored = name_of(source), self._score(source, encoding)
        batches = ((scores, labels) for scores, labels in scored if labels is not None)
        if metrics := self.task.evaluate(batches, spelt(map_label), name):
            return metrics
        raise InputError(f"{name} has no labels: evaluating needs {self.layout.target!r}.")

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns of a table that the model needs."""
        return self.encoder.columns if self.encoder else ()

    def _score(
        self, source: Source, encoding: str | None
    ) -> Iterator[tuple[Floats, pl.Series | None]]:
        dense_width = self.encoder.width if self.encoder and not self.encoder.is_sparse else 0
        height = 1 + _CELLS // (dense_width + self.model.n_scores)
        unseen = Counter[str]()
        for batch in read_batches(source, self.layout, columns=self.columns, encoding=encoding):
            for start in range(0, batch.inputs.shape[0], height):
                rows = slice(start, start + height)
                inputs: Any = batch.inputs[rows]
                if self.encoder:
                    unseen.update(self.encoder.count_unseen(inputs))
                    inputs = self.encoder.transform(inputs)
                elif self.scaling:
                    inputs = self.scaling.transform(inputs)
                yield (
                    self.model.scores(inputs),
                    None if batch.labels is None else batch.labels[rows],
                )
        for column, count in unseen.items():
            _log.warning("Rows whose %r is a category that training never saw: %d", column, count)


def name_of(source: Source) -> str:
    return os.fspath(source) if isinstance(source, str | os.PathLike) else "The data frame"


def spelt(map_label: Mapping[Any, Any] | None) -> dict[str, str]:
    """Return respellings as strings, with an empty one for None."""
    return {str(old): "" if new is None else str(new) for old, new in (map_label or {}).items()}
