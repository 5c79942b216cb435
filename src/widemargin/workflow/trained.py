"""A model that takes raw files: all that lies between a file and a decision."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self, TypeAlias, runtime_checkable

import numpy as np
import polars as pl
from numpy.typing import NDArray

from widemargin.core.arrays import Floats, Matrix
from widemargin.core.certificates import Certificate
from widemargin.core.errors import InputError
from widemargin.core.model import Model
from widemargin.features.scaling import Scaling
from widemargin.io.hints import NO_HINTS, Hints
from widemargin.io.layout import Batch, Layout
from widemargin.io.read import read_batches
from widemargin.io.sources import Source, name_of
from widemargin.io.table import name_columns
from widemargin.workflow.decision import read_costs
from widemargin.workflow.evaluation import compare
from widemargin.workflow.metrics import Metrics
from widemargin.workflow.records import Training
from widemargin.workflow.scored import Scored
from widemargin.workflow.tasks.classification import Classification
from widemargin.workflow.tasks.task import Task

Columns: TypeAlias = str | int | Sequence[str | int]
"""One column or several, each a name or else a position from 1."""

_CELLS = 2**23  # features and scores that are held at once

_log = logging.getLogger(__name__)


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
    """What `train` returns.

    Its methods take a path, a list of paths, or a pandas or Polars frame. Their other keywords
    override guesses about a file: ``encoding``, ``separator``, ``decimal``, ``header``, ``skip``,
    ``quotes`` and ``sheet``. With a ``cluster``, as in `train`, its workers read and score files.
    """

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

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns of a table that the model needs."""
        return self.encoder.columns if self.encoder else ()

    def with_cost(self, cost: Mapping[Any, float]) -> Self:
        """Return the same model, deciding by other costs. Any ceiling still holds."""
        task = deciding(self.task, "--cost")
        decision = replace(task.decision, costs=read_costs(cost, task.labels))
        return replace(self, task=replace(task, decision=decision))

    def predict(self, source: Source, *, cluster: Any = None, **hints: Any) -> NDArray[Any]:
        """Return for each row its label, a list of its topics, or a number."""
        batches = self.score_batches(source, Hints(**hints), cluster=cluster)
        return np.concatenate([self.task.predict(batch.scores) for batch in batches])

    def predict_proba(self, source: Source, *, cluster: Any = None, **hints: Any) -> Floats:
        """Return each row's probability for each of `classes_`."""
        batches = self.score_batches(source, Hints(**hints), cluster=cluster)
        return np.concatenate([self.task.probabilities(batch.scores) for batch in batches])

    def predict_tables(
        self, source: Source, *, keep: Columns = (), cluster: Any = None, **hints: Any
    ) -> Iterator[pl.DataFrame]:
        """Yield predictions and probabilities as the command line writes them, in batches.

        The columns in ``keep`` are copied from the source.
        """
        for batch in self.score_batches(source, Hints(**hints), keep, cluster=cluster):
            yield side_by_side(self.task.table(batch.scores), batch.copied)

    def evaluate(
        self,
        source: Source,
        *,
        by: Columns = (),
        map_label: Mapping[Any, Any] | None = None,
        cluster: Any = None,
        **hints: Any,
    ) -> Metrics:
        """Measure the model on a source's labelled rows, and on each group of ``by``."""
        batches = self.score_batches(source, Hints(**hints), by, cluster=cluster)
        found = compare(self.task, batches, spelt(map_label), name_of(source), self.layout.target)
        return found.measure(self.layout.decimal)

    def explain(
        self, source: Source | None = None, *, top: int | None = None, **hints: Any
    ) -> pl.DataFrame:
        """Return each row's reasons, or with no source the whole model as a scorecard.

        A row's "points" add up to its "score". Reasons beyond the ``top`` ones share a line. In a
        scorecard, ``top`` is the number of words or LIBSVM features on each side of each label.
        """
        if source is not None:
            return pl.concat(self.explain_tables(source, top=top, **hints))
        from widemargin.workflow.explain.scorecard import scorecard

        return scorecard(self, top)

    def explain_tables(
        self, source: Source, *, top: int | None = None, keep: Columns = (), **hints: Any
    ) -> Iterator[pl.DataFrame]:
        """Yield the rows' reasons in batches."""
        from widemargin.workflow.explain.reasons import Explainer

        explainer = Explainer(self, top)
        for batch in self.score_batches(source, Hints(**hints), keep):
            yield from explainer.explain(batch)

    def score_batches(
        self, source: Source, hints: Hints = NO_HINTS, extras: Columns = (), *, cluster: Any = None
    ) -> Iterator[Scored]:
        """Yield a source's rows with their features and scores, a bounded number at a time."""
        unseen, extras = Counter[str](), listed(extras)
        if cluster is None:
            batches = read_batches(
                source, self.layout, columns=self.columns, extras=extras, hints=hints
            )
            yield from self.score(batches, unseen)
        else:
            from widemargin.workflow.large.scoring import score_on_cluster

            yield from score_on_cluster(self, source, hints, extras, cluster, unseen)
        for column, count in unseen.items():
            _log.warning(
                "Rows whose %r is a category, or a gap, that training never saw: %d", column, count
            )

    def score(self, batches: Iterable[Batch], unseen: Counter[str]) -> Iterator[Scored]:
        """Score batches, and count the categories that training never saw."""
        dense_width = self.encoder.width if self.encoder and not self.encoder.is_sparse else 0
        height, done = 1 + _CELLS // (dense_width + self.model.n_scores), 0
        for batch in batches:
            for start in range(0, batch.inputs.shape[0], height):
                rows = slice(start, start + height)
                features: Any = (inputs := batch.inputs[rows])
                if self.encoder:
                    unseen.update(self.encoder.count_unseen(features))
                    features = self.encoder.transform(features)
                elif self.scaling:
                    features = self.scaling.transform(features)
                labels, names = (c if c is None else c[rows] for c in (batch.labels, batch.names))
                extras = pl.DataFrame() if batch.extras is None else batch.extras[rows]
                scores = self.model.scores(features)
                yield Scored(done, inputs, features, scores, labels, extras, names)
                done += len(scores)


def deciding(task: Task, option: str) -> Classification:
    if not isinstance(task, Classification):
        raise InputError(f"{option} is for a target of classes, and this one is for {task.name}.")
    return task


def side_by_side(table: pl.DataFrame, extras: pl.DataFrame) -> pl.DataFrame:
    """Add the user's columns to ours, under other names if need be."""
    names = name_columns([*table.columns, *extras.columns])[table.width :]
    return table.hstack([column.alias(name) for column, name in zip(extras, names, strict=True)])


def listed(columns: Columns) -> Sequence[str | int]:
    return [columns] if isinstance(columns, str | int) else columns


def spelt(map_label: Mapping[Any, Any] | None) -> dict[str, str]:
    """Return respellings as strings, with an empty one for None."""
    return {str(old): "" if new is None else str(new) for old, new in (map_label or {}).items()}
