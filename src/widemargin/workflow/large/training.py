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

from widemargin.cluster.pieces import deal, files_of
from widemargin.cluster.shards import LocalShards, Shard, Shards
from widemargin.compute.threads import assemble
from widemargin.core.errors import InputError
from widemargin.estimators import parameters
from widemargin.estimators.base import warn_unless_converged
from widemargin.estimators.linear import LinearLearner
from widemargin.features.table import TableEncoder
from widemargin.io.layout import Layout
from widemargin.io.read import read_head
from widemargin.io.sources import Source, name_of
from widemargin.io.training import commonest_labels, decide_empty_columns
from widemargin.linear.model import LinearModel
from widemargin.workflow.brief import Brief, Fitted
from widemargin.workflow.fitting import given_kinds, weigh_classes
from widemargin.workflow.giveaways import point_out_giveaways
from widemargin.workflow.labels import count_unlabelled
from widemargin.workflow.large import intake
from widemargin.workflow.large.budget import Budget
from widemargin.workflow.large.features import draw_sample, fit_encoder
from widemargin.workflow.large.progress import Checkpoint
from widemargin.workflow.large.tuning import Course
from widemargin.workflow.learners import AUTO, LEARNERS, offers
from widemargin.workflow.tasks.classification import Classification
from widemargin.workflow.tasks.task import Task

_log = logging.getLogger(__name__)


class NeedsMemoryError(InputError):
    """What was asked for cannot be done over blocks."""


def fit_in_blocks(
    source: Source, brief: Brief, budget: Budget, cluster: Any, checkpoint: Path | None
) -> Fitted:
    _check_learner(brief)
    files = [(str(p.absolute()), p.stat().st_size, p.stat().st_mtime_ns) for p in files_of(source)]
    digest = hashlib.sha256(repr((files, replace(brief, verbose=False))).encode())
    layout, head = read_head(source, brief.roles, brief.hints)
    columns = head.inputs.columns if isinstance(head.inputs, pl.DataFrame) else []
    assert head.labels is not None
    with _sharding(source, brief, budget, cluster, columns) as shard:
        parsed = shard(layout)
        census = parsed.total(intake.take_census)
        if census.decimal != layout.decimal:  # a late row has shown how to read 1,234
            parsed = shard(layout := replace(layout, decimal=census.decimal))
            census = parsed.total(intake.take_census)
        _log.info("Cached %s rows in %s blocks", f"{census.rows:,}", f"{len(census.blocks):,}")
        labels = census.stand_in(layout.target)
        task = brief.find_task(labels, layout)
        estimator = _make_estimator(brief, task)
        task.strata(task.encode(labels)[0])
        marker, encoder, giveaways = intake.Marker(task, census.starts()), None, tuple[str, ...]()
        if isinstance(head.inputs, pl.DataFrame):
            sample = draw_sample(parsed, census, marker)
            if (decided := decide_empty_columns(layout, head.inputs, sample.rows)[0]) != layout:
                parsed = shard(layout := decided)
                sample = draw_sample(parsed, census, marker)
            encoder = fit_encoder(parsed, marker, sample.rows, given_kinds(layout))
            giveaways = point_out_giveaways(sample.rows, encoder, sample.y, task)
            del sample
        factors = _class_factors(estimator, task, census)
        blocks = parsed.derive(partial(intake.teach, marker, encoder, factors, budget.block))
        rows, length = blocks.total(intake.measure_lengths)
        if factors is None or factors.all():
            count_unlabelled(census.rows - rows, name_of(source))

        width = encoder.width if encoder else max(width for _, _, width in census.blocks)
        if width < (1 if encoder or census.zeros else 2):
            raise InputError("The file has labels but no features.")
        digest.update(repr((rows, width, task.n_scores)).encode())
        course = Course(
            estimator, blocks, task, rows, width, Checkpoint(checkpoint, digest.hexdigest())
        )
        search = _follow(course, "C" not in brief.fixed, length / rows)

    layout = _finish_layout(layout, labels, encoder, census, estimator)
    return Fitted(
        layout,
        encoder,
        None,
        brief.learner_for(task),
        estimator,
        search,
        rows,
        length / rows,
        giveaways,
    )


@contextmanager
def _sharding(
    source: Source, brief: Brief, budget: Budget, cluster: Any, columns: list[str]
) -> Iterator[Callable[[Layout], Shards]]:
    """Yield the way to blocks that are parsed by a layout, here or on the workers."""

    def shards(layout: Layout, count: int) -> list[Shard]:
        return [
            Shard(
                partial(intake.parse, hand, layout, columns, brief.hints, budget.block),
                budget.resident,
            )
            for hand in deal(source, layout, brief.hints, count)
        ]

    with assemble(parameters.jobs(brief.fixed.get("n_jobs"))) as team:
        if cluster is None:
            yield lambda layout: LocalShards(shards(layout, 1)[0], team)
            return
        from widemargin.cluster.workers import connect

        with connect(cluster) as workers:
            addresses = workers.addresses()
            yield lambda layout: workers.hold(shards(layout, len(addresses)), addresses)


def _check_learner(brief: Brief) -> None:
    """Refuse what can be told before the source is read."""
    choices = offers(brief.model, brief.task)
    for task, name in choices.items():
        if brief.model == AUTO or not issubclass(LEARNERS[name].estimators[task], LinearLearner):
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
        estimator._check_for_blocks()
    except InputError as error:
        raise NeedsMemoryError(str(error)) from None
    return estimator


def _class_factors(estimator: Any, task: Task, census: intake.Census) -> Any:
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
    layout: Layout,
    labels: pl.Series,
    encoder: TableEncoder | None,
    census: intake.Census,
    estimator: Any,
) -> Layout:
    """Add what only the whole source can tell. LIBSVM indices were taken to count from 0."""
    if encoder:
        return replace(
            layout, labels=commonest_labels(labels, layout.columns[layout.target_position])
        )
    base, model = int(not census.zeros), estimator.model_
    estimator.model_ = LinearModel(model.weights[:, base:].copy(), model.intercepts)
    return replace(layout, index_base=base, width=estimator.model_.width)
