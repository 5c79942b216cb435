"""The data set that `train` works on, and its in-memory form. `sharded` has the other form."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Protocol, Self

import numpy as np
import polars as pl

from widemargin.core.exceptions import InputError
from widemargin.core.types import Integers, Matrix
from widemargin.explain.band_counts import BandCounts
from widemargin.explain.bands import Bands
from widemargin.inference.records import Trial
from widemargin.io.reader import read_training
from widemargin.io.schema import Inputs, Schema
from widemargin.io.sources import Source, name_of
from widemargin.model_selection.learner import FitResult, Learner, Table, TrainingSet
from widemargin.model_selection.splits import RowMetadata
from widemargin.model_selection.tuner import Params, Tuner
from widemargin.pipeline.config import TrainConfig
from widemargin.pipeline.grouping import find_groups
from widemargin.pipeline.leakage import check_leakage
from widemargin.pipeline.registry import learners_by_task
from widemargin.preprocessing.knots import NumberEncoding
from widemargin.preprocessing.scaling import Scaling, fit_scaling
from widemargin.preprocessing.table import TableEncoder
from widemargin.preprocessing.table_fit import fit_table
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

    @property
    def validation(self) -> str:
        """In words, how rows are held out."""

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

    @property
    def inputs(self) -> Inputs:
        """The labelled rows, or an evenly spread sample of them if they are in blocks."""

    def encode(self, numbers: NumberEncoding) -> Features:
        """Fit the preprocessor, and return the features of the rows."""

    def leaky_columns(self, encoder: TableEncoder) -> tuple[str, ...]:
        """Run the check for target leakage."""

    def count_bands(self, bands: Bands) -> BandCounts:
        """Return the sums over all the rows, for each band of a scorecard."""


@dataclass(frozen=True, eq=False)
class InMemoryFeatures:
    """A feature matrix, and the preprocessor that makes the same features of other rows."""

    data: TrainingSet
    validation: str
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


@dataclass(eq=False)
class InMemoryDataset:
    """A table, or the matrix of a LIBSVM file, read whole."""

    schema: Schema
    task: Task
    inputs: Inputs
    y: Targets
    metadata: RowMetadata
    given_groups: pl.Series | None = None
    unlabelled: tuple[int, ...] = ()
    special: dict[str, tuple[float, ...]] = field(default_factory=dict)
    validation: str | None = None
    """None until the groups have been found, which takes the columns' kinds and the features."""

    @classmethod
    def read(cls, source: Source, config: TrainConfig) -> Self:
        allowed = learners_by_task(config.model, config.task)
        schema, batch = read_training(source, config.roles, config.read_options, config.n_jobs)
        assert batch.labels is not None
        rows = np.arange(batch.n_samples)
        if batch.weight is not None:
            rows = np.flatnonzero(batch.weight.to_numpy())
            check_has_weight(len(rows), schema)
        labels = batch.labels[rows]
        weighted = None if batch.weight is None else (labels, batch.weight[rows].to_numpy())
        task = config.make_task(labels, schema, allowed, weighted)
        y, is_labelled = task.encode(labels)
        warn_of_unlabelled(len(rows) - len(y), name_of(source))
        rows = rows[is_labelled]
        left_out = tuple(np.delete(np.arange(batch.n_samples), rows).tolist())

        weights = None if batch.weight is None else batch.weight[rows].to_numpy()
        if weights is not None:
            weights = weights / weights.max()
            weights /= weights.mean()
        time = None if batch.time is None else batch.time[rows].to_numpy()
        groups = None if batch.group is None else batch.group[rows].alias(str(schema.group))
        inputs = batch.inputs[rows] if left_out else batch.inputs
        metadata = RowMetadata(weights, time=time)
        special = config.special_codes(schema)
        return cls(schema, task, inputs, y, metadata, groups, left_out, special)

    def take(self, rows: Integers) -> Self:
        """Return some rows of a data set that has been encoded."""
        return replace(self, inputs=self.inputs[rows], y=self.y[rows], metadata=self.metadata[rows])

    def encode(self, numbers: NumberEncoding) -> InMemoryFeatures:
        X, encoder, scaling = self._fit_preprocessor(numbers)
        if self.validation is None:
            if encoder:
                encoder.numbers.special.warn_of_absent(encoder.numbers.names)
            is_raw_table = numbers == "raw" and encoder is not None

            def features() -> Matrix:
                return self._fit_preprocessor("scaled")[0] if is_raw_table else X

            found = find_groups(
                self.inputs, self.y, encoder, self.schema, self.given_groups, features
            )
            self.metadata = replace(self.metadata, groups=found.groups, n_copies=found.n_copies)
            self.validation = found.validation
        table = None
        if encoder and isinstance(self.inputs, pl.DataFrame):
            table = Table(self.inputs, encoder)
        data = TrainingSet(X, self.y, self.task, self.metadata, table)
        return InMemoryFeatures(data, self.validation, encoder, scaling)

    def _fit_preprocessor(
        self, numbers: NumberEncoding
    ) -> tuple[Matrix, TableEncoder | None, Scaling | None]:
        if isinstance(self.inputs, pl.DataFrame):
            encoder, X = fit_table(
                self.inputs,
                numbers=numbers,
                kinds=given_kinds(self.schema),
                special=self.special,
                extrapolate=self.task.name == "regression",
            )
            return X, encoder, None
        check_has_features(self.inputs.shape[1])
        scaling = fit_scaling(self.inputs) if numbers == "scaled" else None
        return scaling.transform(self.inputs) if scaling else self.inputs, None, scaling

    def leaky_columns(self, encoder: TableEncoder) -> tuple[str, ...]:
        assert isinstance(self.inputs, pl.DataFrame)
        return check_leakage(self.inputs, encoder, self.y, self.task)

    def count_bands(self, bands: Bands) -> BandCounts:
        assert isinstance(self.inputs, pl.DataFrame)
        return bands.count(self.inputs, self.y, self.metadata.sample_weight)


def given_kinds(schema: Schema) -> dict[str, str]:
    """Return the kinds of column that the user set with ``types=``."""
    return {c.name: "number" if c.is_date else c.type for c in schema.columns if c.type}


def check_has_features(n_features: int) -> None:
    if n_features < 1:
        raise InputError("The file has labels but no features.")


def check_has_weight(total: float, schema: Schema) -> None:
    if not total:
        raise InputError(f"The weights in {schema.weight!r} are zero for every row.")
