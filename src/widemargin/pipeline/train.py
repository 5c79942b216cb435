"""`train`: read a source, encode it, tune a learner, calibrate it and fit it."""

import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from widemargin.core.driver import Record
from widemargin.core.progress import progress_bar
from widemargin.core.types import Floats
from widemargin.estimators.parameters import device
from widemargin.explain.bands import Bands
from widemargin.inference.arguments import Columns
from widemargin.inference.model import TrainedModel
from widemargin.inference.records import RankedLearner, TrainingRecord, Trial
from widemargin.io.overwrite import check_not_input
from widemargin.io.sources import Source, name_of
from widemargin.metrics.scores import Metrics
from widemargin.model_selection.learner import FitResult
from widemargin.model_selection.tuner import CrossValidation, Tuner
from widemargin.numerics.device import using_device
from widemargin.numerics.memory import free_bytes
from widemargin.numerics.threads import default_n_jobs
from widemargin.pipeline.additive_learner import check_suitable
from widemargin.pipeline.budget import estimate_memory, read_budget
from widemargin.pipeline.compare import TunedLearner, compare_learners
from widemargin.pipeline.confidence import with_confidence
from widemargin.pipeline.config import AUTO, TrainConfig
from widemargin.pipeline.dataset import Dataset, InMemoryDataset, InMemoryFeatures
from widemargin.pipeline.learners import ignoring_convergence
from widemargin.pipeline.mistakes import check_mistakes, write_mistakes
from widemargin.pipeline.registry import ADDITIVE, check_shape, make_learner, prefers_additive
from widemargin.pipeline.sample_statistics import with_sample_statistics
from widemargin.pipeline.shape import Monotone
from widemargin.pipeline.sharded import ShardingUnsupportedError, open_sharded
from widemargin.pipeline.text_learner import adapt_to_text
from widemargin.preprocessing.special import GivenCodes
from widemargin.tasks.base import Task
from widemargin.tasks.classification import Classification
from widemargin.tasks.decision import FalsePositiveRate
from widemargin.tasks.multilabel import Multilabel
from widemargin.tasks.points import Points

if TYPE_CHECKING:
    from widemargin.inference.arguments import Cluster

_MAX_HISTORY = 200

_log = logging.getLogger(__name__)


def train(
    source: Source,
    target: str | int | None = None,
    *,
    model: str | None = None,
    task: str | None = None,
    parameters: Mapping[str, object] | None = None,
    cost: Mapping[Any, float] | None = None,
    max_false_positives: FalsePositiveRate | None = None,
    positive: object = None,
    points: Points | None = None,
    ignore: Columns = (),
    types: Mapping[str | int, str] | None = None,
    special: GivenCodes | None = None,
    group: str | int | None = None,
    time: str | int | None = None,
    weight: str | int | None = None,
    map_label: Mapping[Any, Any] | None = None,
    monotone: Monotone | None = None,
    pairs: int | None = None,
    memory: int | str | None = None,
    cluster: "Cluster | None" = None,
    checkpoint: str | os.PathLike[str] | None = None,
    mistakes: str | os.PathLike[str] | None = None,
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
        The learner. By default "additive" for most tables, and otherwise "linear-svm", or
        "linear-regression" for regression. "auto" compares those that suit the data.
    task : "classification", "multilabel" or "regression"
        The task, if the guess is wrong.
    parameters : dict
        Parameters of the learner's estimator. Cross-validation tunes what they leave open. With
        text, a linear learner also has ``terms`` and ``weighting``.
    cost : dict
        What it costs to get a row of each true class wrong. Any other costs 1.
    max_false_positives : float, or dict of one label
        The largest false positive rate of that label, or of the event.
    positive : label
        Of two labels, the event. By default it is the rarer.
    points : "600:50:20" or (600, 50, 20)
        The scale of the score: 600 points at odds of 50 to 1 against the event, and 20 more double
        them.
    ignore : list of str or int
        Columns to keep out of the model.
    types : dict
        For any column that is guessed wrong: "number", "category", "text" or "date".
    special : dict
        For some numeric columns, the codes that are levels of their own and not amounts, as in
        ``{"lates": [96, 98]}``.
    group : str or int
        A column whose equal values mark rows that belong together, such as one customer's. They
        stay in one fold. Without it, copies and repeating identifiers are looked for.
    time : str or int
        A column of dates or numbers. Each fold is then validated on later rows than it trains on.
    weight : str or int
        A column of sample weights, for the fit, the calibration and the estimate. Only their ratios
        matter. Like ``group`` and ``time``, it is not a feature, and prediction does not need it.
    map_label : dict
        Old labels and their new spellings. None leaves a label's rows out.
    monotone : dict, or "auto"
        For some numeric columns, "up" or "down": the direction in which the event's probability, or
        the prediction, must move as the column rises. "auto" lets the data decide, for one column
        or, alone, for all numbers. The column "*" stands for all numbers that are not named.
    pairs : int
        The most terms over two columns, by default 12. 0 keeps one curve for each column.
    memory : int or str
        A budget, such as "500MB", for the data that a process holds at once. Files that would not
        fit in it, or by default in the machine, are cached on disk and solved block by block.
    cluster : "local", the address of a Dask scheduler, or a client
        Let its workers read the files and hold the blocks.
    checkpoint : path
        Where a fit over blocks keeps its progress, so that the same call resumes it.
    mistakes : path
        Where to write, as CSV, the rows whose targets out-of-fold predictions dispute, the most
        firmly disputed first. The model is the same with or without it.
    verbose : bool
        Show progress on standard error.
    **read_options
        Override guesses about a file: encoding, separator, decimal, header, skip, quotes, sheet.

    Returns
    -------
    TrainedModel
        The tuned, calibrated model. Its ``training`` holds the cross-validated estimate.

    Examples
    --------
    >>> import polars as pl
    >>> loans = pl.DataFrame({"debt": [1, 2, 3, 7, 8, 9], "paid": ["yes"] * 3 + ["no"] * 3})
    >>> train(loans, target="paid").predict(pl.DataFrame({"debt": [2.5, 20]})).tolist()
    ['yes', 'no']
    """
    config = TrainConfig.from_arguments(
        target,
        model=model,
        task=task,
        parameters=parameters,
        cost=cost,
        max_false_positives=max_false_positives,
        positive=positive,
        points=points,
        ignore=ignore,
        types=types,
        special=special,
        group=group,
        time=time,
        weight=weight,
        map_label=map_label,
        monotone=monotone,
        pairs=pairs,
        memory=memory,
        cluster=cluster,
        checkpoint=checkpoint,
        mistakes=mistakes,
        verbose=verbose,
        **read_options,
    )
    check_shape(config)
    if config.checkpoint:
        check_not_input(config.checkpoint, source)
    if config.mistakes:
        check_mistakes(config.mistakes, source)
    with (
        default_n_jobs(config.n_jobs),
        using_device(device(config.parameters.get("device", "cpu"))),
        _open_dataset(source, config) as dataset,
    ):
        return _train(source, dataset, config)


@contextmanager
def _open_dataset(source: Source, config: TrainConfig) -> Iterator[Dataset]:
    """Shard the source if the user asks or it would not fit, and otherwise read it whole."""
    budget = read_budget(config.memory)
    size = estimate_memory(source)
    if config.memory is None:
        is_large = size is not None and size > free_bytes()
    else:
        is_large = size is None or size > budget.total
    with ExitStack() as stack:
        dataset: Dataset | None = None
        if is_large or config.cluster is not None:
            try:
                dataset = stack.enter_context(open_sharded(source, config, budget))
            except ShardingUnsupportedError as error:
                if config.memory is not None or config.cluster is not None:
                    raise
                _log.warning("%s may not fit in memory. %s", name_of(source), error)
        yield dataset or InMemoryDataset.read(source, config)


def _train(source: Source, dataset: Dataset, config: TrainConfig) -> TrainedModel:
    tuned, ranking = _tune(dataset, config)
    if config.mistakes:
        write_mistakes(config.mistakes, source, config, dataset, tuned)
    learner = tuned.learner
    features = tuned.features
    best = tuned.tuner.best
    cv = tuned.tuner.cv
    leaky_columns = dataset.leaky_columns(features.encoder) if features.encoder else ()
    task = _with_decision_rule(tuned.tuner, config.max_false_positives)
    fit = features.fit(learner, best.trial.parameters, verbose=config.verbose)
    record = TrainingRecord(
        learner=learner.name,
        rows=features.n_samples,
        parameters={**learner.params, **best.trial.parameters, **fit.parameters},
        trials=tuple(tuned.tuner.trials),
        estimate=_estimate(task, best.scores, cv),
        certificate=fit.certificate,
        history=_thin(fit.history),
        ranking=ranking,
        leaky_columns=leaky_columns,
        validation=features.validation,
        unlabelled=dataset.unlabelled if learner.capabilities.keeps_rows else (),
    )
    model = TrainedModel(
        dataset.schema,
        fit.encoder or features.encoder,
        features.scaling,
        _rescale_calibration(task, fit),
        fit.predictor,
        record,
        fit.online_state,
    )
    if bands := Bands.of(model):
        model = replace(model, training=replace(record, bands=dataset.count_bands(bands)))
    model = with_confidence(model, dataset.inputs, cv, best.scores)
    return with_sample_statistics(model, dataset.inputs, task, best.scores)


def _tune(dataset: Dataset, config: TrainConfig) -> tuple[TunedLearner, tuple[RankedLearner, ...]]:
    """Return the tuned learner, and the ranking if several were compared."""
    with progress_bar("Tuning", config.verbose) as show, ignoring_convergence():

        def on_trial(trial: Trial) -> None:
            show(None, str(trial))

        config = replace(config, shape=config.shape.named(dataset.schema))
        if config.model == AUTO:
            assert isinstance(dataset, InMemoryDataset)
            return compare_learners(dataset, config, on_trial)
        learner = make_learner(config, dataset.task)
        features = dataset.encode(learner.capabilities.numbers)
        if isinstance(features, InMemoryFeatures) and prefers_additive(config, features.data):
            check_suitable(features.data, config.shape)
            learner = make_learner(replace(config, model=ADDITIVE), dataset.task)
        data = features.data if isinstance(features, InMemoryFeatures) else None
        learner = adapt_to_text(learner, data, config.memory)
        return TunedLearner(learner, features, features.tune(learner, on_trial)), ()


def _with_decision_rule(tuner: Tuner, rate: FalsePositiveRate | None) -> Task:
    """Return the calibrated task, with any thresholds set on the held-out scores."""
    task = tuner.best.task
    if isinstance(task, Multilabel):
        return task.with_thresholds(tuner.best.scores, tuner.cv.y, tuner.cv.design.weights)
    if rate is None or not isinstance(task, Classification):
        return task
    return task.with_limit(rate, tuner.best.scores, tuner.cv.y, tuner.cv.design)


def _estimate(task: Task, scores: Floats, cv: CrossValidation) -> Metrics:
    """Return the metrics of the held-out scores."""
    if isinstance(task, Multilabel):
        return task.cross_validated_metrics(scores, cv.y, cv.design)
    return task.metrics(task.outcomes(scores, cv.y), cv.design)


def _rescale_calibration(task: Task, fit: FitResult) -> Task:
    if not isinstance(task, Classification):
        return task
    slope = task.calibration.slope / fit.score_scale
    return replace(task, calibration=replace(task.calibration, slope=slope))


def _thin(history: list[Record]) -> tuple[Record, ...]:
    """Return evenly spaced steps without their times, so that the same data give the same file."""
    n_kept = min(len(history), _MAX_HISTORY)
    steps = np.unique(np.linspace(0, len(history) - 1, n_kept, dtype=int))
    return tuple({k: v for k, v in history[step].items() if k != "seconds"} for step in steps)
