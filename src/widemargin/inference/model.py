"""The trained model: a schema, a preprocessor, a predictor and a task, which take raw files."""

import logging
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

from widemargin.core.certificates import Certificate
from widemargin.core.exceptions import InputError
from widemargin.core.fork import check_polars_works
from widemargin.core.model import Model
from widemargin.core.options import option
from widemargin.core.types import Floats
from widemargin.drift.measure import Drift, DriftCounter
from widemargin.drift.reference import DriftReference
from widemargin.inference.arguments import Columns, as_columns, as_read_options, label_map
from widemargin.inference.batch_scorer import BatchScorer, Encoder
from widemargin.inference.online_state import PackedOnlineState
from widemargin.inference.records import TrainingRecord
from widemargin.inference.row_predictor import RowPredictor, row_predictor
from widemargin.inference.row_scorer import RowEncoder, row_scorer
from widemargin.io.options import DEFAULT_READ_OPTIONS, ReadOptions
from widemargin.io.roles import to_weights
from widemargin.io.row import Row
from widemargin.io.row_names import read_named_batches
from widemargin.io.schema import Schema
from widemargin.io.sources import Source, is_pipe, name_of
from widemargin.metrics.scores import Metrics
from widemargin.numerics.threads import default_n_jobs
from widemargin.preprocessing.scaling import Scaling
from widemargin.preprocessing.table import TableEncoder
from widemargin.preprocessing.unseen import Unseen, warn_of_unseen
from widemargin.tasks.base import Task
from widemargin.tasks.batch import ScoredBatch, append_columns
from widemargin.tasks.classification import require_classification
from widemargin.tasks.decision import parse_costs
from widemargin.tasks.evaluation import evaluate_batches
from widemargin.tasks.routing import with_routing

if TYPE_CHECKING:
    from widemargin.inference.arguments import Cluster

_log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False, repr=False)
class TrainedModel:
    """What `train` returns.

    Its methods take a path, a list of paths, a pandas or Polars frame or series, a dict, or a list
    of dicts. Their other keywords override guesses about a file: ``encoding``, ``separator``,
    ``decimal``, ``header``, ``skip``, ``quotes`` and ``sheet``. With a ``cluster``, as in `train`,
    its workers read and score files.

    Attributes
    ----------
    classes_ : ndarray
        The labels, in the order of the columns of `predict_proba`.
    certificate_ : Certificate or None
        That of the final fit.
    columns : tuple of str
        The columns of a table that the model needs.
    training : TrainingRecord
        The learner, its parameters, the settings that were tried and the cross-validated estimate.
    """

    schema: Schema
    encoder: Encoder | None
    """None for a LIBSVM file, which holds features already."""
    scaling: Scaling | None
    """For a LIBSVM file, if the learner uses distances."""
    task: Task
    predictor: Model
    training: TrainingRecord
    online_state: PackedOnlineState | None
    """What `learn` needs in order to go on. None if the learner cannot."""
    drift_reference: DriftReference | None = None
    """None for a model that `learn` started, or that release 0.1.0 saved."""

    def __post_init__(self) -> None:
        if (self.encoder is None) != (self.schema.format == "libsvm") or (
            self.encoder and self.scaling
        ):
            raise ValueError("a table needs an encoder, and a LIBSVM file has none")
        if self.predictor.n_features != (self.encoder or self.schema).n_features:
            raise ValueError("the predictor and the preprocessor differ in n_features")
        if self.predictor.n_scores != self.task.n_scores:
            raise ValueError("the model does not have one score for each class")
        if not set(self.columns) <= self.schema.input_names:
            raise ValueError("the features need a column that the table lacks")
        n_texts = len(self.encoder.texts) if isinstance(self.encoder, TableEncoder) else 0
        if len(self.training.text_means) not in (0, n_texts):
            raise ValueError("the mean scores of texts are not those of the model's texts")
        if self.drift_reference:
            self.drift_reference.check(self.encoder, self.task)

    def __getstate__(self) -> dict[str, object]:
        """Pickle without the tables for one row, which are made again on first use."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __repr__(self) -> str:
        return f"<TrainedModel: {self.training.learner} for {self.schema.target!r}>"

    @property
    def classes_(self) -> NDArray[Any]:
        """The labels, in the order of the columns of `predict_proba`."""
        values: NDArray[Any] = self.task.labels.values  # type: ignore[attr-defined]  # regression has none
        return values

    @property
    def certificate_(self) -> Certificate | None:
        """That of the final fit."""
        return self.training.certificate

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns of a table that the model needs."""
        return self.batch_scorer.columns

    @property
    def batch_scorer(self) -> BatchScorer:
        """What scores rows that have already been read."""
        return BatchScorer(self.encoder, self.scaling, self.predictor, self.training.n_jobs)

    def with_cost(self, cost: Mapping[Any, float]) -> Self:
        """Return the same model, deciding by other costs. Any false-positive limit still holds."""
        task = require_classification(self.task, "cost")
        decision = replace(task.decision, costs=parse_costs(cost, task.labels))
        return replace(self, task=replace(task, decision=decision))

    def predict(
        self,
        source: Source,
        *,
        top: int | None = None,
        min_probability: float | None = None,
        cluster: "Cluster | None" = None,
        **read_options: Any,
    ) -> NDArray[Any]:
        """Return for each row its label, a list of its labels, or a number.

        ``top=3`` returns three columns instead: the likeliest labels, in order. A label whose
        probability is below ``min_probability`` is None, or is left out of a row's list.
        """
        routing = with_routing(self.task, top, min_probability)
        batches = self.score_batches(source, as_read_options(read_options), cluster=cluster)
        return np.concatenate([routing.predict(batch.scores) for batch in batches])

    def predict_proba(
        self, source: Source, *, cluster: "Cluster | None" = None, **read_options: Any
    ) -> Floats:
        """Return each row's probability for each of `classes_`."""
        batches = self.score_batches(source, as_read_options(read_options), cluster=cluster)
        return np.concatenate([self.task.probabilities(batch.scores) for batch in batches])

    def predict_one(
        self, row: Row, *, top: int | None = None, min_probability: float | None = None
    ) -> Any:
        """Return one row's label, list of labels, or number, as `predict` does for many.

        The row is a dict, or a string for a model of one column. Its values are read as a file's
        cells are. A model of mail also takes a whole message, as a string, as bytes or as an
        `email.message.Message`. This is safe in threads and after a fork, and logs no warnings.
        """
        if top is None and min_probability is None:
            return self._row_predictor.predict(row)
        return self._row_predictor.predict_by(with_routing(self.task, top, min_probability), row)

    def predict_proba_one(self, row: Row) -> dict[Any, float]:
        """Return the probability of each label, for a row as `predict_one` takes it."""
        return self._row_predictor.probabilities(row)

    def predict_tables(
        self,
        source: Source,
        *,
        keep: Columns = (),
        top: int | None = None,
        min_probability: float | None = None,
        reasons: int | None = None,
        cluster: "Cluster | None" = None,
        **read_options: Any,
    ) -> Iterator[pl.DataFrame]:
        """Yield predictions and probabilities as the command line writes them, in batches.

        ``top=3`` gives "top_1", "top_1_probability" and so on, in place of every label's
        probability. A prediction whose probability is below ``min_probability`` is null.

        With two classes, ``reasons=4`` adds "reason_1" to "reason_4": the columns that cost a row
        most against the mean training row. The columns in ``keep`` are copied from the source.

        The rows of a pipe are yielded as they arrive.
        """
        routing = with_routing(self.task, top, min_probability)
        adverse = None
        if reasons is not None:
            from widemargin.explain.adverse_reasons import AdverseReasons

            if cluster is not None:
                raise InputError(
                    f"{option('reasons')} needs the rows on this machine, so leave out "
                    f"{option('cluster')}."
                )
            check_polars_works()
            with default_n_jobs(self.training.n_jobs):
                adverse = AdverseReasons(self, reasons)
        for batch in self.score_batches(
            source, as_read_options(read_options), keep, cluster=cluster, live=is_pipe(source)
        ):
            table = routing.table(batch.scores)
            if adverse:
                with default_n_jobs(self.training.n_jobs):
                    table = table.hstack(adverse.table(batch))
            yield append_columns(table, batch.copied)

    def evaluate(
        self,
        source: Source,
        *,
        by: Columns = (),
        weight: str | int | None = None,
        map_label: Mapping[Any, Any] | None = None,
        cluster: "Cluster | None" = None,
        **read_options: Any,
    ) -> Metrics:
        """Measure the model on a source's labelled rows, and on each group of ``by``.

        ``weight`` names a column of sample weights.
        """
        batches = self.score_batches(
            source, as_read_options(read_options), by, weight=weight, cluster=cluster
        )
        found = evaluate_batches(
            self.task, batches, label_map(map_label), name_of(source), self.schema.target
        )
        return found.metrics(self.schema.decimal)

    def drift(self, source: Source, **read_options: Any) -> Drift:
        """Return the population stability index of the score and of each column.

        It compares a source's rows, which need no labels, with those of training.
        """
        counter = DriftCounter(self.drift_reference, self.encoder, self.task)
        if not counter.has_bins:
            raise InputError(
                "This model has no bins of its training rows to compare new ones with, since learn "
                "started it or an earlier release saved it. Make one with train."
            )
        for batch in self.score_batches(source, as_read_options(read_options)):
            counter.add(batch)
        if self.drift_reference is None:
            _log.warning(
                "An earlier release saved this model, so the score and any text have no index, and "
                "those of numbers are approximate. Train it again to have them all."
            )
        elif self.drift_reference.score is None:
            _log.warning(
                "The score has no index, since learn has changed the model. Columns are compared "
                "with the rows that train was given."
            )
        return counter.result()

    def explain(
        self, source: Source | None = None, *, top: int | None = None, **read_options: Any
    ) -> pl.DataFrame:
        """Return each row's reasons, or with no source the whole model as a scorecard.

        A row's "points" add up to its "score". Reasons beyond the ``top`` ones share a row. In a
        scorecard, ``top`` is the number of words or LIBSVM features on each side of each label.
        """
        if source is not None:
            return pl.concat(self.explain_tables(source, top=top, **read_options))
        from widemargin.explain.scorecard import scorecard

        as_read_options(read_options)
        if read_options:
            raise InputError(
                f"{option(min(read_options))} is for reading a file. Give one, or leave it out."
            )
        check_polars_works()
        with default_n_jobs(self.training.n_jobs):
            return scorecard(self, top)

    def explain_tables(
        self, source: Source, *, top: int | None = None, keep: Columns = (), **read_options: Any
    ) -> Iterator[pl.DataFrame]:
        """Yield the rows' reasons in batches."""
        from widemargin.explain.reasons import Explainer

        with default_n_jobs(self.training.n_jobs):
            explainer = Explainer(self, top)
        for batch in self.score_batches(source, as_read_options(read_options), keep):
            tables = explainer.explain(batch)
            while True:
                with default_n_jobs(self.training.n_jobs):
                    table = next(tables, None)
                if table is None:
                    break
                yield table

    def score_batches(
        self,
        source: Source,
        read_options: ReadOptions = DEFAULT_READ_OPTIONS,
        extras: Columns = (),
        *,
        weight: str | int | None = None,
        cluster: "Cluster | None" = None,
        identifier: str | None = None,
        live: bool = False,
    ) -> Iterator[ScoredBatch]:
        """Yield a source's rows with their features and scores, a bounded number at a time.

        ``identifier`` is an unused column of training that gives the rows' names, if it is there.
        If the source is ``live``, rows do not wait for a full batch.
        """
        check_polars_works()
        unseen = Counter[Unseen]()
        extras = as_columns(extras)
        n_extras = len(set(map(str, extras)))
        if weight is not None:
            extras = [weight, *extras]
        if cluster is None:
            batches = read_named_batches(
                source, self.schema, self.columns, identifier, extras, read_options, live=live
            )
            scored = self.batch_scorer.score(batches, unseen)
        else:
            from widemargin.inference.cluster import score_on_cluster

            scored = score_on_cluster(
                self.batch_scorer, self.schema, source, read_options, extras, cluster, unseen
            )
        n_rows = 0
        for batch in scored:
            n_rows += len(batch.scores)
            if weight is None:
                yield batch
                continue
            decimal = read_options.decimal or self.schema.decimal
            weights = to_weights(batch.extras.to_series(), decimal, name_of(source), batch.start)
            # The weights' column is read once, and stays only if it is also one of the extras.
            others = batch.extras[:, 1:] if batch.extras.width > n_extras else batch.extras
            yield replace(batch, extras=others, weight=weights)
        warn_of_unseen(unseen, n_rows)

    @cached_property
    def _row_predictor(self) -> RowPredictor:
        if self.encoder is None:
            raise InputError(
                "This model was trained on a LIBSVM file, which has no columns for a dict to "
                "name. Give predict a file of that format."
            )
        encoder = cast(RowEncoder, self.encoder)
        scorer = row_scorer(self.schema, encoder, self.predictor, self.training.n_jobs)
        return row_predictor(scorer, self.task)
