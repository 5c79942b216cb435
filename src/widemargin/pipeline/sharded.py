"""The sharded `Dataset`: a source parsed into blocks, on disk or on the workers of a cluster."""

import hashlib
import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial

import polars as pl

from widemargin.core.exceptions import InputError
from widemargin.core.options import option
from widemargin.core.plurals import counted
from widemargin.core.types import Floats
from widemargin.distributed.partitions import assign_partitions, files_of
from widemargin.distributed.shards import LocalShards, Shard, Shards
from widemargin.explain.band_counts import BandCounts
from widemargin.explain.bands import Bands
from widemargin.io.columns import WordError
from widemargin.io.infer import decide_empty_columns, has_untyped_numbers, most_frequent_labels
from widemargin.io.reader import read_head
from widemargin.io.schema import Batch, Inputs, Schema
from widemargin.io.sources import Source, name_of
from widemargin.numerics.threads import thread_pool
from widemargin.pipeline import ingest
from widemargin.pipeline.budget import Budget
from widemargin.pipeline.config import AUTO, TrainConfig
from widemargin.pipeline.dataset import check_has_features, check_has_weight, given_kinds
from widemargin.pipeline.leakage import check_leakage
from widemargin.pipeline.learners import LinearLearner
from widemargin.pipeline.registry import LEARNERS, learners_by_task, make_learner
from widemargin.pipeline.sharded_fit import ShardedFeatures
from widemargin.pipeline.sharded_folds import FoldHasher, Sample
from widemargin.preprocessing.knots import NumberEncoding
from widemargin.preprocessing.table import TableEncoder
from widemargin.preprocessing.table_fit import plan_table
from widemargin.serialization.checkpoint import Checkpoint
from widemargin.tasks.labels import warn_of_unlabelled

_SAMPLE_BYTES = 2**25
_MAX_HELD_OUT = LinearLearner.capabilities.max_held_out
_MAX_HELD_OUT_SCORES = 2**21

_log = logging.getLogger(__name__)


class ShardingUnsupportedError(InputError):
    """What was asked for cannot be done over blocks."""


@contextmanager
def open_sharded(source: Source, config: TrainConfig, budget: Budget) -> Iterator["ShardedDataset"]:
    """Parse a source into blocks, which are held until the context ends."""
    names = learners_by_task(config.model, config.task).values()
    if config.model == AUTO or not all(LEARNERS[n].learner.capabilities.sharded for n in names):
        raise ShardingUnsupportedError(
            f"{option('model', config.model)} needs all the rows in memory, on one machine. "
            "linear-svm, logistic and linear-regression do not, and `learn` takes a stream."
        )
    if asked := config.shape.asked or (config.mistakes and option("mistakes")):
        raise ShardingUnsupportedError(f"{asked} needs all the rows in memory, on one machine.")
    if config.roles.group is not None and config.roles.time is not None:
        raise ShardingUnsupportedError(
            f"{option('group')} together with {option('time')} needs all the rows in memory, on "
            "one machine."
        )
    files_of(source)  # refuses a pipe or a frame before any of it is consumed
    schema, head = read_head(source, config.roles, config.read_options)

    with ExitStack() as stack:
        pool = stack.enter_context(thread_pool(config.n_jobs))
        workers = None
        if config.cluster is not None:
            from widemargin.distributed.dask import connect

            workers = stack.enter_context(connect(config.cluster))

        def parse(columns: list[str], schema: Schema) -> Shards:
            addresses = [] if workers is None else workers.addresses()
            options = config.read_options
            shards = [
                Shard(
                    partial(ingest.parse, share, schema, columns, options, budget.block),
                    budget.resident,
                )
                for share in assign_partitions(
                    source, schema, options, len(addresses) or 1, config.n_jobs
                )
            ]
            return workers.hold(shards, addresses) if workers else LocalShards(shards[0], pool)

        def read(schema: Schema, head: Batch) -> ShardedDataset:
            table = head.inputs if isinstance(head.inputs, pl.DataFrame) else None
            parse_columns = partial(parse, head.columns)
            return ShardedDataset(source, config, budget, parse_columns, schema, table)

        # The first block types the columns, unless later rows show words or numbers that it lacks.
        dataset = None
        with suppress(WordError):
            dataset = read(schema, head)
        if dataset is None or dataset.has_untyped_numbers():
            dataset = read(*read_head(source, config.roles, config.read_options, spread=True))
        yield dataset


class ShardedDataset:
    """Parsed blocks, and the statistics that take the place of having all the rows at hand.

    The schema that was inferred from the first block is corrected by what later rows show.
    """

    unlabelled: tuple[int, ...] = ()

    def __init__(
        self,
        source: Source,
        config: TrainConfig,
        budget: Budget,
        parse: Callable[[Schema], Shards],
        schema: Schema,
        head: pl.DataFrame | None,
    ) -> None:
        """``head`` holds the first block's rows, or is None for a LIBSVM file."""
        self._source = source
        self._config = config
        self._budget = budget

        self._blocks = parse(schema)
        stats = self._blocks.total(ingest.source_stats)
        if stats.decimal != schema.decimal:  # a late row has shown how to read 1,234
            columns = tuple(replace(column, magnitudes=None) for column in schema.columns)
            schema = replace(schema, decimal=stats.decimal, columns=columns)
            self._blocks = parse(schema)
            stats = self._blocks.total(ingest.source_stats)
        self._stats = stats
        _log.info(
            "Cached %s in %s", counted(stats.n_rows, "row"), counted(len(stats.shapes), "block")
        )

        if schema.weight is not None:
            check_has_weight(stats.total_weight, schema)
        labels = stats.label_sample(schema.target)
        allowed = learners_by_task(config.model, config.task)
        self.task = config.make_task(labels, schema, allowed, stats.weighted_labels())
        self._class_weights = self._check_learner()
        self.task.strata(self.task.encode(labels)[0])  # refuses too few rows
        self._labeller = ingest.BlockLabeller(self.task, stats.block_starts())
        self._sample = self._draw_sample()

        if head is None:  # indices were read as counting from 0
            base = 0 if stats.n_zero_based else 1
            check_has_features(stats.n_columns - base)
            self.schema = replace(schema, index_base=base, n_features=stats.n_columns - base)
            return
        if (decided := decide_empty_columns(schema, head, self._table)[0]) != schema:
            self._blocks = parse(decided)
            self._sample = self._draw_sample()
        target = decided.columns[decided.target_position]
        self.schema = replace(decided, labels=most_frequent_labels(labels, target))

    def encode(self, numbers: NumberEncoding) -> ShardedFeatures:
        encoder = None
        special = self._config.special_codes(self.schema)
        if self.schema.format != "libsvm":
            plan = plan_table(self._table, given_kinds(self.schema), special)
            (stats,) = self._blocks.total(partial(ingest.table_stats, self._labeller, plan))
            encoder = plan.fit(
                self._table, stats, numbers, extrapolate=self.task.name == "regression"
            )
            encoder.numbers.special.warn_of_absent(encoder.numbers.names)
        max_held_out = min(_MAX_HELD_OUT, _MAX_HELD_OUT_SCORES / self.task.n_scores)
        n_weighted = self._stats.n_weighted
        hasher = FoldHasher.fit(self._sample, self.schema, encoder, n_weighted, max_held_out)
        weights = self._class_weights
        mean_weight = self._stats.total_weight / n_weighted
        blocks = self._blocks.derive(
            partial(
                ingest.encode_block,
                self._labeller,
                encoder,
                hasher,
                weights,
                mean_weight,
                self._budget.block,
            )
        )
        n_samples, squared_norm = blocks.total(ingest.count_and_squared_norm)
        if self.schema.weight is None and (weights is None or weights.all()):
            warn_of_unlabelled(self._stats.n_rows - n_samples, name_of(self._source))
        n_features = encoder.n_features if encoder else self._stats.n_columns
        return ShardedFeatures(
            blocks=blocks,
            hasher=hasher,
            class_weights=weights,
            task=self.task,
            encoder=encoder,
            n_samples=n_samples,
            n_features=n_features,
            first_feature=0 if encoder else self.schema.index_base,
            mean_squared_norm=squared_norm / n_samples,
            checkpoint=self._open_checkpoint(),
        )

    @property
    def inputs(self) -> Inputs:
        inputs = self._sample.inputs
        return inputs if isinstance(inputs, pl.DataFrame) else inputs[:, self.schema.index_base :]

    def has_untyped_numbers(self) -> bool:
        """Whether a column that the first block typed as strings holds numbers overall."""
        if self.schema.format == "libsvm":
            return False
        labels = self._stats.label_sample(self.schema.target)
        return has_untyped_numbers(self.schema, [*self._table, labels])

    def leaky_columns(self, encoder: TableEncoder) -> tuple[str, ...]:
        return check_leakage(self._table, encoder, self._sample.y, self.task)

    def count_bands(self, bands: Bands) -> BandCounts:
        return self._blocks.total(partial(ingest.count_bands, self._labeller, bands))

    def _check_learner(self) -> Floats | None:
        """Refuse what the sharded solver cannot do, and return the weight of each class."""
        if self.task.name == "multilabel":
            raise ShardingUnsupportedError(
                "A multilabel target needs all the rows in memory, on one machine."
            )
        learner = make_learner(self._config, self.task)
        assert isinstance(learner, LinearLearner)
        try:
            learner.estimator.check_sharded()
        except InputError as error:
            raise ShardingUnsupportedError(str(error)) from None
        labels, totals = self._stats.weighted_labels()
        y, is_labelled = self.task.encode(labels)
        return learner.class_weights(self.task, y, totals[is_labelled])

    def _draw_sample(self) -> Sample:
        """Return evenly spread labelled rows. A small source is sampled whole."""
        fraction = _SAMPLE_BYTES / max(self._stats.n_bytes, 1)
        (samples,) = self._blocks.total(partial(ingest.sample_blocks, self._labeller, fraction))
        return ingest.concat_samples(samples, self._stats.n_columns)

    @property
    def _table(self) -> pl.DataFrame:
        assert isinstance(self._sample.inputs, pl.DataFrame)
        return self._sample.inputs

    def _open_checkpoint(self) -> Checkpoint:
        if self._config.checkpoint is None:
            return Checkpoint(None, "")
        (digest,) = self._blocks.total(partial(ingest.content_digest, self._labeller))
        fitted = (digest % 2**64, self.schema, self._config)
        return Checkpoint(
            self._config.checkpoint, hashlib.sha256(repr(fitted).encode()).hexdigest()
        )
