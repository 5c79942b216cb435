"""``mistakes=``: write the training rows whose targets out-of-fold predictions dispute."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from widemargin.core.exceptions import InputError
from widemargin.core.options import option
from widemargin.core.plurals import counted
from widemargin.core.types import Floats
from widemargin.io.atomic import is_stream, replacing
from widemargin.io.overwrite import check_output
from widemargin.io.predictions import TableWriter
from widemargin.io.raw_rows import read_raw_rows
from widemargin.io.sources import Source, paths_of
from widemargin.io.stream import STANDARD_INPUT
from widemargin.model_selection.splits import held_out_rows, partition_folds
from widemargin.pipeline.compare import TunedLearner
from widemargin.pipeline.config import TrainConfig
from widemargin.pipeline.dataset import Dataset, InMemoryFeatures
from widemargin.pipeline.learners import ignoring_convergence
from widemargin.tasks.batch import append_columns
from widemargin.tasks.disputes import find_disputes

_SEED = 2  # not that of the folds that chose the setting

_log = logging.getLogger(__name__)


def check_mistakes(path: Path, source: Source) -> None:
    """Refuse, before any training, a file that cannot be written or a source that is a pipe."""
    check_output(path, source)
    if any(file == STANDARD_INPUT or is_stream(file) for file in paths_of(source)):
        raise InputError(
            f"{option('mistakes')} reads the rows again to copy them, which a pipe does not allow. "
            "Save them to a file first."
        )


def write_mistakes(
    path: Path, source: Source, config: TrainConfig, dataset: Dataset, tuned: TunedLearner
) -> None:
    """Write the disputed rows as CSV, each with its place in the source and its own columns."""
    assert isinstance(tuned.features, InMemoryFeatures)
    y = tuned.features.data.y
    table = find_disputes(tuned.tuner.best.task, _out_of_fold_scores(tuned), y)
    positions = np.delete(np.arange(len(y) + len(dataset.unlabelled)), [*dataset.unlabelled])
    rows = positions[table["row"].to_numpy()]
    table = table.with_columns(row=pl.Series(rows + 1))
    if dataset.schema.format != "libsvm":
        raw = read_raw_rows(source, dataset.schema, config.roles, config.read_options, rows)
        table = append_columns(table.insert_column(1, raw.places.alias("place")), raw.cells)
    with replacing(path) as file:
        TableWriter(file).write(table)
    _log.info("Wrote the %s of %s to %s", counted(len(rows), "disputed row"), f"{len(y):,}", path)


def _out_of_fold_scores(tuned: TunedLearner) -> Floats:
    """Return every row's scores under the best setting. Tuning may have held out only some."""
    assert isinstance(tuned.features, InMemoryFeatures)
    data = tuned.features.data
    # Later rows tell as much about a label as earlier ones do.
    data = replace(data, metadata=replace(data.metadata, time=None))
    folds = partition_folds(data.task.strata(data.y), data.metadata, _SEED)
    with ignoring_convergence():
        (scores,) = tuned.learner.held_out_scorer(data, folds)([tuned.tuner.best.trial.parameters])
    return scores[np.argsort(held_out_rows(folds))]
