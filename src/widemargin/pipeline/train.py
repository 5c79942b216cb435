"""From a raw file to a model: read, make features, tune, calibrate and fit."""

import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from widemargin.estimators.path import mean_squared_length
from widemargin.inference.model import Columns, TrainedModel, as_columns, label_map
from widemargin.inference.records import RankedLearner
from widemargin.io.infer import ColumnRoles
from widemargin.io.options import ReadOptions
from widemargin.io.reader import read_training
from widemargin.io.sources import Source, name_of
from widemargin.numerics.memory import free_bytes
from widemargin.pipeline.budget import estimate_memory, read_budget
from widemargin.pipeline.compare import Entrant, choose
from widemargin.pipeline.config import Brief, Fitted
from widemargin.pipeline.fitting import fit_features, tune
from widemargin.pipeline.leakage import point_out_giveaways
from widemargin.pipeline.registry import AUTO, LEARNERS
from widemargin.pipeline.sharded import NeedsMemoryError, fit_in_blocks
from widemargin.tasks.labels import count_unlabelled

_log = logging.getLogger(__name__)


def train(
    source: Source,
    target: str | int | None = None,
    *,
    model: str | None = None,
    task: str | None = None,
    parameters: Mapping[str, Any] | None = None,
    cost: Mapping[Any, float] | None = None,
    max_false_positives: float | Mapping[Any, float] | None = None,
    ignore: Columns = (),
    types: Mapping[str | int, str] | None = None,
    map_label: Mapping[Any, Any] | None = None,
    memory: int | str | None = None,
    cluster: Any = None,
    checkpoint: str | os.PathLike[str] | None = None,
    verbose: bool = False,
    **read_options: Any,
) -> TrainedModel:
    """Train on a file or a frame. The same data and options give the same model.

    Parameters
    ----------
    source : path, list of paths, or pandas or Polars frame
    target : str or int
        The column to predict: its name, or its position from 1. Needed if the table has names.
    model : str
        The learner. By default "linear-svm", or "linear-regression" for a quantity. "auto"
        compares those that suit the data.
    task : "classification", "multilabel" or "regression"
        What the target is, if the guess is wrong.
    parameters : dict
        Parameters of the learner's estimator. Cross-validation tunes what they leave open.
    cost : dict
        What it costs to get a row of each true class wrong. Any other costs 1.
    max_false_positives : float, or dict of one label
        The largest share of the other rows that may be given that label, or the rarer of two.
    ignore : list of str or int
        Columns to keep out of the model.
    types : dict
        For any column that is guessed wrong: "number", "category", "text" or "date".
    map_label : dict
        Old labels and their new spellings. None leaves a label's rows out.
    memory : int or str
        A budget, such as "500MB", for the data that a process holds at once. Files that would not
        fit in it, or by default in the machine, are cached on disk and solved block by block.
    cluster : "local", the address of a Dask scheduler, or a client
        Let its workers read the files and hold the blocks.
    checkpoint : path
        Where a fit over blocks keeps its progress, so that the same call resumes it.
    verbose : bool
        Show progress on standard error.
    **hints
        Override guesses about a file: encoding, separator, decimal, header, skip, quotes, sheet.

    Examples
    --------
    >>> loans = pl.DataFrame({"debt": [1, 2, 3, 7, 8, 9], "paid": ["yes"] * 3 + ["no"] * 3})
    >>> train(loans, target="paid").predict(pl.DataFrame({"debt": [2.5, 20]})).tolist()
    ['yes', 'no']
    """
    brief = Brief(
        ColumnRoles(target, as_columns(ignore), types or {}),
        ReadOptions(**read_options),
        model,
        task,
        dict(parameters or {}),
        dict(cost or {}),
        max_false_positives,
        label_map(map_label),
        verbose,
    )
    budget, size, is_asked = read_budget(memory), estimate_memory(source), memory is not None
    is_large = is_asked if size is None else size > (budget.total if is_asked else free_bytes())
    if is_large or cluster is not None:
        path = None if checkpoint is None else Path(checkpoint).expanduser()
        try:
            return brief.conclude(fit_in_blocks(source, brief, budget, cluster, path))
        except NeedsMemoryError as error:
            if is_asked or cluster is not None:
                raise
            _log.warning("%s may not fit in memory. %s", name_of(source), error)
    return brief.conclude(_fit_in_memory(source, brief))


def _fit_in_memory(source: Source, brief: Brief) -> Fitted:
    schema, batch = read_training(source, brief.roles, brief.read_options)
    assert batch.labels is not None
    task = brief.find_task(batch.labels, schema)
    y, kept = task.encode(batch.labels)
    count_unlabelled(len(kept) - len(y), name_of(source))
    inputs: Any = batch.inputs if kept.all() else batch.inputs[np.flatnonzero(kept)]
    del batch

    ranking: tuple[RankedLearner, ...] = ()
    if brief.model == AUTO:
        entrant, ranking = choose(inputs, schema, y, task, brief.verbose)
    else:
        learner = LEARNERS[name := brief.learner_for(task)]
        features = fit_features(inputs, schema, learner.numbers)
        entrant = Entrant(
            name, features, *tune(learner, features.X, y, task, brief.fixed, brief.verbose)
        )
    (X, encoder, scaling), estimator = vars(entrant.features).values(), entrant.estimator
    leaky_columns = (
        point_out_giveaways(inputs, encoder, y, task) if isinstance(inputs, pl.DataFrame) else ()
    )
    del inputs
    if hasattr(estimator, "verbose"):
        estimator.verbose = brief.verbose
    keeps_rows = hasattr(estimator.fit(X, y).model_, "rows_kept")
    return Fitted(
        schema,
        encoder,
        scaling,
        entrant.name,
        estimator,
        entrant.search,
        len(y),
        mean_squared_length(X),
        leaky_columns,
        ranking,
        tuple(np.flatnonzero(~kept).tolist()) if keeps_rows else (),
    )
