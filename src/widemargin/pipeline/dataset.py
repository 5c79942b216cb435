"""The data set that `train` works on, and its in-memory form. `sharded` has the other form."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np
import polars as pl

from widemargin.core.exceptions import InputError
from widemargin.core.types import Integers, Matrix
from widemargin.inference.records import Trial
from widemargin.io.reader import read_training
from widemargin.io.schema import Inputs, Schema
from widemargin.io.sources import Source, name_of
from widemargin.model_selection.learner import FitResult, Learner, TrainingSet
from widemargin.model_selection.tuner import Params, Tuner
from widemargin.pipeline.config import TrainConfig
from widemargin.pipeline.leakage import check_leakage
from widemargin.pipeline.registry import learners_by_task
from widemargin.preprocessing.numeric import NumberEncoding
from widemargin.preprocessing.scaling import Scaling, fit_scaling
from widemargin.preprocessing.table import TableEncoder, fit_table
from widemargin.tasks.base import Targets, Task
from widemargin.tasks.labels import warn_of_unlabelled


class Features(Protocol):
    """A data set's rows as features, on which a learner can be tuned and fitted."""

    @property
    def encoder(self) -> TableEncoder | None: ...

    @property
    def scaling(self) -> Scaling | None: ...

    @property
    def n_samples(self) -> int: ...

    def tune(self, learner: Learner, on_trial: Callable[[Trial], None]) -> Tuner: ...

    def fit(self, learner: Learner, params: Params, *, verbose: bool) -> FitResult: ...


class Dataset(Protocol):
    """The labelled rows of a source, in memory or in blocks."""

    @property
    def schema(self) -> Schema: ...

    @property
    def task(self) -> Task: ...

    @property
    def unlabelled(self) -> tuple[int, ...]:
        """The positions, from 0, of the source's rows that were left out, where they are known."""

    def encode(self, numbers: NumberEncoding) -> Features:
        """Fit the preprocessor, and return the features of the rows."""

    def leaky_columns(self, encoder: TableEncoder) -> tuple[str, ...]:
        """Run the check for target leakage."""


@dataclass(frozen=True, eq=False)
class InMemoryFeatures:
    """A feature matrix, and the preprocessor that makes the same features of other rows."""

    data: TrainingSet
    encoder: TableEncoder | None = None
    scaling: Scaling | None = None

    @property
    def n_samples(self) -> int:
        return self.data.n_samples

    def transform(self, inputs: Inputs) -> Matrix:
        if isinstance(inputs, pl.DataFrame):
            assert self.encoder is not None
            return self.encoder.transform(inputs)
        return self.scaling.transform(inputs) if self.scaling else inputs

    def tune(self, learner: Learner, on_trial: Callable[[Trial], None]) -> Tuner:
        return learner.tune(self.data, on_trial)

    def fit(self, learner: Learner, params: Params, *, verbose: bool) -> FitResult:
        return learner.fit(self.data, params, verbose=verbose)


@dataclass(frozen=True, eq=False)
class InMemoryDataset:
    """A table, or the matrix of a LIBSVM file, read whole."""

    schema: Schema
    task: Task
    inputs: Inputs
    y: Targets
    unlabelled: tuple[int, ...] = ()

    @classmethod
    def read(cls, source: Source, config: TrainConfig) -> Self:
        allowed = learners_by_task(config.model, config.task)
        schema, batch = read_training(source, config.roles, config.read_options, config.n_jobs)
        assert batch.labels is not None
        task = config.make_task(batch.labels, schema, allowed)
        y, is_labelled = task.encode(batch.labels)
        unlabelled = tuple(np.flatnonzero(~is_labelled).tolist())
        warn_of_unlabelled(len(unlabelled), name_of(source))
        inputs = batch.inputs[np.flatnonzero(is_labelled)] if unlabelled else batch.inputs
        return cls(schema, task, inputs, y, unlabelled)

    def take(self, rows: Integers) -> Self:
        return replace(self, inputs=self.inputs[rows], y=self.y[rows])

    def encode(self, numbers: NumberEncoding) -> InMemoryFeatures:
        if isinstance(self.inputs, pl.DataFrame):
            encoder, X = fit_table(
                self.inputs,
                numbers=numbers,
                kinds=given_kinds(self.schema),
                extrapolate=self.task.name == "regression",
            )
            return InMemoryFeatures(TrainingSet(X, self.y, self.task), encoder)
        check_has_features(self.inputs.shape[1])
        scaling = fit_scaling(self.inputs) if numbers == "scaled" else None
        X = scaling.transform(self.inputs) if scaling else self.inputs
        return InMemoryFeatures(TrainingSet(X, self.y, self.task), scaling=scaling)

    def leaky_columns(self, encoder: TableEncoder) -> tuple[str, ...]:
        assert isinstance(self.inputs, pl.DataFrame)
        return check_leakage(self.inputs, encoder, self.y, self.task)


def given_kinds(schema: Schema) -> dict[str, str]:
    """Return the kinds of column that the user set with ``types=``."""
    return {c.name: "number" if c.is_date else c.type for c in schema.columns if c.type}


def check_has_features(n_features: int) -> None:
    if n_features < 1:
        raise InputError("The file has labels but no features.")
