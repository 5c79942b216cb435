"""Train a linear model on blocks that lie on disk, or on the workers of a cluster."""

import hashlib
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from widemargin.core.exceptions import InputError
from widemargin.distributed.partitions import assign_partitions, files_of
from widemargin.distributed.shards import LocalShards, Shard, Shards
from widemargin.estimators import parameters
from widemargin.estimators.base import warn_unless_converged
from widemargin.estimators.linear import LinearEstimator
from widemargin.io.infer import commonest_labels, decide_empty_columns
from widemargin.io.reader import read_head
from widemargin.io.schema import Schema
from widemargin.io.sources import Source, name_of
from widemargin.linear.model import LinearModel
from widemargin.numerics.threads import thread_pool
from widemargin.pipeline import ingest
from widemargin.pipeline.budget import Budget
from widemargin.pipeline.config import Brief, Fitted
from widemargin.pipeline.fitting import given_kinds, weigh_classes
from widemargin.pipeline.leakage import point_out_giveaways
from widemargin.pipeline.registry import AUTO, LEARNERS, offers
from widemargin.pipeline.sharded_features import draw_sample, fit_encoder
from widemargin.pipeline.sharded_tuning import Course
from widemargin.preprocessing.table import TableEncoder
from widemargin.serialization.checkpoint import Checkpoint
from widemargin.tasks.base import Task
from widemargin.tasks.classification import Classification
from widemargin.tasks.labels import count_unlabelled

_log = logging.getLogger(__name__)


class NeedsMemoryError(InputError):
    """What was asked for cannot be done over blocks."""


def fit_in_blocks(
    source: Source, brief: Brief, budget: Budget, cluster: Any, checkpoint: Path | None
) -> Fitted:
    _check_learner(brief)
    files = [(str(p.absolute()), p.stat().st_size, p.stat().st_mtime_ns) for p in files_of(source)]
    digest = hashlib.sha256(repr((files, replace(brief, verbose=False))).encode())
    schema, head = read_head(source, brief.roles, brief.read_options)
    columns = head.inputs.columns if isinstance(head.inputs, pl.DataFrame) else []
    assert head.labels is not None
    with _sharding(source, brief, budget, cluster, columns) as shard:
        parsed = shard(schema)
        census = parsed.total(ingest.take_census)
        if census.decimal != schema.decimal:  # a late row has shown how to read 1,234
            parsed = shard(schema := replace(schema, decimal=census.decimal))
            census = parsed.total(ingest.take_census)
        _log.info("Cached %s rows in %s blocks", f"{census.rows:,}", f"{len(census.blocks):,}")
        labels = census.stand_in(schema.target)
        task = brief.find_task(labels, schema)
        estimator = _make_estimator(brief, task)
        task.strata(task.encode(labels)[0])
        marker, encoder, leaky_columns = (
            ingest.Marker(task, census.starts()),
            None,
            tuple[str, ...](),
        )
        if isinstance(head.inputs, pl.DataFrame):
            sample = draw_sample(parsed, census, marker)
            if (decided := decide_empty_columns(schema, head.inputs, sample.rows)[0]) != schema:
                parsed = shard(schema := decided)
                sample = draw_sample(parsed, census, marker)
            encoder = fit_encoder(parsed, marker, sample.rows, given_kinds(schema))
            leaky_columns = point_out_giveaways(sample.rows, encoder, sample.y, task)
            del sample
        factors = _class_factors(estimator, task, census)
        blocks = parsed.derive(partial(ingest.teach, marker, encoder, factors, budget.block))
        rows, length = blocks.total(ingest.measure_lengths)
        if factors is None or factors.all():
            count_unlabelled(census.rows - rows, name_of(source))

        width = encoder.n_features if encoder else max(width for _, _, width in census.blocks)
        if width < (1 if encoder or census.zeros else 2):
            raise InputError("The file has labels but no features.")
        digest.update(repr((rows, width, task.n_scores)).encode())
        course = Course(
            estimator, blocks, task, rows, width, Checkpoint(checkpoint, digest.hexdigest())
        )
        search = _follow(course, "C" not in brief.fixed, length / rows)

    schema = _finish_layout(schema, labels, encoder, census, estimator)
    return Fitted(
        schema,
        encoder,
        None,
        brief.learner_for(task),
        estimator,
        search,
        rows,
        length / rows,
        leaky_columns,
    )


@contextmanager
def _sharding(
    source: Source, brief: Brief, budget: Budget, cluster: Any, columns: list[str]
) -> Iterator[Callable[[Schema], Shards]]:
    """Yield the way to blocks that are parsed by a layout, here or on the workers."""

    def shards(schema: Schema, count: int) -> list[Shard]:
        return [
            Shard(
                partial(ingest.parse, hand, schema, columns, brief.read_options, budget.block),
                budget.resident,
            )
            for hand in assign_partitions(source, schema, brief.read_options, count)
        ]

    with thread_pool(parameters.jobs(brief.fixed.get("n_jobs"))) as pool:
        if cluster is None:
            yield lambda schema: LocalShards(shards(schema, 1)[0], pool)
            return
        from widemargin.distributed.dask import connect

        with connect(cluster) as workers:
            addresses = workers.addresses()
            yield lambda schema: workers.hold(shards(schema, len(addresses)), addresses)


def _check_learner(brief: Brief) -> None:
    """Refuse what can be told before the source is read."""
    choices = offers(brief.model, brief.task)
    for task, name in choices.items():
        if brief.model == AUTO or not issubclass(LEARNERS[name].estimators[task], LinearEstimator):
            raise NeedsMemoryError(
                f"--model {brief.model} needs all the rows in memory, on one machine. linear-svm, "
                "logistic and linear-regression do not, and `widemargin learn` takes a stream."
            )


def _make_estimator(brief: Brief, task: Task) -> Any:
    if task.name == "multilabel":
        raise NeedsMemoryError("A multilabel target needs all the rows in memory, on one machine.")
    estimator = LEARNERS[brief.learner_for(task)].make(
        task.name, {"verbose": brief.verbose, **brief.fixed}
    )
    try:
        estimator.check_sharded()
    except InputError as error:
        raise NeedsMemoryError(str(error)) from None
    return estimator


def _class_factors(estimator: Any, task: Task, census: ingest.Census) -> Any:
    if not isinstance(task, Classification):
        return None
    labels, counts = census.distinct_labels("label")
    codes, kept = task.encode(labels)
    return weigh_classes(estimator, task.labels, codes, counts[kept])


def _follow(course: Course, is_open: bool, squared_length: float) -> Any:
    """Tune and fit the course's estimator, and return the search."""
    estimator = course.estimator
    try:
        search = course.tune(is_open, squared_length)
        fit = course.finish(estimator.set_params(**search.best.trial.parameters).C)
    except (KeyboardInterrupt, SystemExit, InputError):
        course.checkpoint.save()
        raise
    course.checkpoint.remove()
    estimator.model_ = fit.position.model()
    estimator.certificate_, estimator.history_ = fit.certificate, fit.history
    warn_unless_converged(estimator)
    return search


def _finish_layout(
    schema: Schema,
    labels: pl.Series,
    encoder: TableEncoder | None,
    census: ingest.Census,
    estimator: Any,
) -> Schema:
    """Add what only the whole source can tell. LIBSVM indices were taken to count from 0."""
    if encoder:
        return replace(
            schema, labels=commonest_labels(labels, schema.columns[schema.target_position])
        )
    base, model = int(not census.zeros), estimator.model_
    estimator.model_ = LinearModel(model.coef[:, base:].copy(), model.intercept)
    return replace(schema, index_base=base, n_features=estimator.model_.n_features)
