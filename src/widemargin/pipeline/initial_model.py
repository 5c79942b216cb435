"""The model that `learn` starts from: a new one made from a stream's first rows, or a saved one."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from widemargin.core.certificates import StreamCertificate
from widemargin.core.exceptions import InputError
from widemargin.core.model import Model
from widemargin.core.options import option
from widemargin.inference.model import TrainedModel
from widemargin.inference.records import TrainingRecord
from widemargin.io.schema import Batch, Schema
from widemargin.io.table import name_key
from widemargin.linear.compact_model import CompactLinearModel
from widemargin.linear.model import LinearModel
from widemargin.numerics.threads import count_workers
from widemargin.online.mistake_driven import ADDITIVE, MistakeRule
from widemargin.online.model import OnlineModel
from widemargin.online.weights import UpdateRule
from widemargin.pipeline.confidence import CONFIDENCE_WEIGHTED, start
from widemargin.pipeline.config import TrainConfig
from widemargin.pipeline.progressive import MAX_STREAM_CLASSES
from widemargin.preprocessing.hashing import DEFAULT_BITS, MAX_BITS, HashEncoder
from widemargin.serialization.online_state import OnlineState
from widemargin.tasks.base import Task
from widemargin.tasks.classification import Classification
from widemargin.tasks.infer import guess_task
from widemargin.tasks.labels import first_label
from widemargin.tasks.regression import Regression

STREAMING_LEARNERS = (CONFIDENCE_WEIGHTED, "perceptron", "sgd", "winnow")
"""The default is the first."""

_BATCH_PARAMETERS = {
    "class_weight",
    "early_stopping",
    "max_iter",
    "max_time",
    "max_updates",
    "multi_class",
    "n_iter_no_change",
    "record",
    "shuffle",
    "tol",
    "validation_fraction",
    "warm_start",
}

_log = logging.getLogger(__name__)


def check_streaming(config: TrainConfig) -> None:
    """Refuse by name the options of `train` that a stream cannot honour."""
    reasons = {
        "cost": (config.cost or None, "give costs to train, or when the model predicts"),
        "max_false_positives": (config.max_false_positives, "its threshold would not hold"),
        "positive": (config.positive, "its labels are not known in advance. It keeps train's"),
        "points": (config.points, "a stream may add classes. It keeps train's"),
        "special": (config.special or None, "give the codes to train, whose model learn continues"),
        "group": (config.roles.group, "it makes no folds"),
        "time": (config.roles.time, "it takes the rows in the order in which they come"),
        "monotone": (config.shape.monotone or None, "its steps would not keep a curve monotone"),
        "pairs": (config.shape.pairs, "it adds no terms"),
        "memory": (config.memory, "it already runs in constant memory"),
        "cluster": (config.cluster, "it takes the rows in order, on one machine"),
        "mistakes": (config.mistakes, "it makes no folds"),
        "verbose": (config.verbose or None, "it reports its progress through logging"),
    }
    for name, (value, reason) in reasons.items():
        if value is not None:
            raise InputError(f"learn does not take {option(name)}: {reason}.")


def start_model(
    config: TrainConfig, bits: int | None, schema: Schema, sample: Batch
) -> TrainedModel:
    """Return a model that has learnt nothing, set up for the stream that ``sample`` begins."""
    name = config.model or STREAMING_LEARNERS[0]
    _check_learner(name, config.parameters)
    assert sample.labels is not None
    _log.info("Read as %s, with the target %r", schema.describe(), schema.target)
    is_regression = _is_regression(config, name, schema, sample.labels)

    encoder = None
    if isinstance(sample.inputs, pl.DataFrame):
        encoder = _hash_encoder(sample.inputs, DEFAULT_BITS if bits is None else bits)
        n_features = encoder.n_features
        squared_norm = float(len(encoder.columns))  # a hashed column has a norm of about 1
    elif bits is None:
        n_samples, n_features = sample.inputs.shape
        squared_norm = float(sample.inputs.data @ sample.inputs.data) / n_samples
    else:
        raise InputError(
            f"{option('bits')} is for tables. A LIBSVM file's features are used as they are."
        )

    predictor: Model
    if name == CONFIDENCE_WEIGHTED:
        prior, fit_intercept = _confidence_parameters(config.parameters)
        encoder, confidence = start(encoder, sample.inputs, prior, is_regression=is_regression)
        state = OnlineState(replace(confidence, intercept_variance=float(fit_intercept)))
        no_weights = LinearModel(np.empty((1, 0)), np.zeros(1))
        predictor = CompactLinearModel(no_weights, np.arange(0), n_features)
    else:
        rule = _update_rule(name, config.parameters, squared_norm, n_features)
        online_model = OnlineModel.start(rule, 1, n_features)
        state = OnlineState(rule, online_model, None, np.empty(0))
        predictor = online_model.to_linear_model()
    initial_task: Task = Regression(config.map_label)
    if not is_regression:
        labels = first_label(sample.labels, config.map_label, typed=schema.is_typed)
        initial_task = Classification(labels)
    record = TrainingRecord(name, 0, config.parameters, (), None, StreamCertificate(0, 0))
    return TrainedModel(schema, encoder, None, initial_task, predictor, record, state.packed())


def check_resumable(model: TrainedModel, path: Path, config: TrainConfig, bits: int | None) -> None:
    """Refuse options that differ from those that a saved model was started with."""
    names = [column.name for column in model.schema.columns] or ["label"]
    roles = config.roles
    record = model.training
    if "monotone" in record.parameters:
        raise InputError(
            f"{path} was trained with {option('monotone')}, which learn would not keep to. Train "
            "it again on all the rows."
        )

    def is_column(given: str | int, name: str) -> bool:
        return name_key(str(given)) in (name_key(name), str(names.index(name) + 1))

    conflicts = {
        "target": roles.target is not None and not is_column(roles.target, model.schema.target),
        "model": config.model not in (None, record.learner),
        "parameters": any(
            name not in record.parameters or record.parameters[name] != value
            for name, value in config.parameters.items()
            if name != "n_jobs"  # it changes no result
        ),
        "ignore": any(is_column(given, name) for given in roles.ignore for name in model.columns),
        "weight": roles.weight is not None
        and any(is_column(roles.weight, name) for name in (*model.columns, model.schema.target)),
        "types": any(
            not any(is_column(given, c.name) and c.type == kind for c in model.schema.columns)
            for given, kind in roles.types.items()
        ),
        "task": config.task not in (None, model.task.name),
        "bits": bits is not None
        and not (isinstance(model.encoder, HashEncoder) and model.encoder.bits == bits),
    }
    for name in filter(conflicts.get, conflicts):
        raise InputError(
            f"{path} was started with another {option(name)}. Leave it out, or name a new model."
        )
    if model.schema.weight and roles.weight is None:
        _log.warning(
            "%s was trained on weighted rows. These count 1 each, unless you give %s",
            path,
            option("weight", model.schema.weight),
        )


def count_threads(config: TrainConfig, saved: TrainedModel | None) -> int:
    """Return the threads that the parameter ``n_jobs`` allows: this run's, or else the model's."""
    if "n_jobs" in config.parameters:
        return count_workers(config.n_jobs)
    return count_workers(saved.training.n_jobs if saved else None)


def _check_learner(name: str, parameters: Mapping[str, object]) -> None:
    if name not in STREAMING_LEARNERS:
        raise InputError(
            f"learn cannot start {option('model', name)}. Choose from: "
            f"{', '.join(STREAMING_LEARNERS)}."
        )
    for key, value in parameters.items():
        if key in _BATCH_PARAMETERS or (key == "keep" and value == "pocket"):
            raise InputError(
                f"{option('parameters', {key: value})} needs all the rows at once. Use train, and "
                "then learn."
            )


def _is_regression(config: TrainConfig, name: str, schema: Schema, labels: pl.Series) -> bool:
    """Return whether the target holds amounts and not classes, or refuse it."""
    task = config.task or guess_task(labels, config.map_label, is_libsvm=schema.format == "libsvm")
    if task == "classification":
        return False
    target = f"The target {schema.target!r}"
    as_classes = option("task", "classification")
    if task != "regression" or name != CONFIDENCE_WEIGHTED:
        remedy = f"leave out {option('model', name)}" if task == "regression" else "use train"
        raise InputError(
            f"{target} is one for {task}, so {remedy}. If it holds classes, give {as_classes}; or "
            f"choose another {option('target')}."
        )
    numbers, _ = Regression(config.map_label).encode(labels)
    if not config.task and not (numbers % 1).any() and np.ptp(numbers) < MAX_STREAM_CLASSES:
        raise InputError(
            f"{target} holds whole numbers, and its first rows do not show whether those are "
            f"amounts or classes. Give {option('task', 'regression')} or {as_classes}."
        )
    _log.info("%s holds amounts, so this is a regression", target)
    return True


def _confidence_parameters(parameters: Mapping[str, object]) -> tuple[float | None, bool]:
    """Return ``prior_variance`` if it is given, and ``fit_intercept``."""
    known = ("prior_variance", "fit_intercept", "n_jobs")
    if (unknown := min(parameters.keys() - known, default=None)) is not None:
        raise InputError(
            f"The {CONFIDENCE_WEIGHTED} learner has no parameter {unknown!r}, only "
            f"{', '.join(known)}. Choose another learner with {option('model')}."
        )
    if parameters.keys() <= {"n_jobs"}:  # no need to wait for scikit-learn to load
        return None, True
    from widemargin.estimators.parameters import boolean, scale

    prior = parameters.get("prior_variance")
    fit_intercept = boolean("fit_intercept", parameters.get("fit_intercept", True))
    return None if prior is None else scale("prior_variance", prior), fit_intercept


def _update_rule(
    name: str, parameters: Mapping[str, object], squared_norm: float, n_features: int
) -> UpdateRule:
    if name == "perceptron" and not parameters:  # no need to wait for scikit-learn to load
        return MistakeRule(ADDITIVE, rate=1.0, averaged=True)
    from widemargin.pipeline.registry import make_estimator

    estimator = make_estimator(name, "classification", parameters)
    rule: UpdateRule = estimator.update_rule(squared_norm, n_features, 0)
    return rule


def _hash_encoder(sample: pl.DataFrame, bits: int) -> HashEncoder:
    if not 1 <= bits <= MAX_BITS:
        raise InputError(f"{option('bits')} must be from 1 to {MAX_BITS}, not {bits}.")
    if not sample.width:
        raise InputError("learn needs a column besides the target.")
    numbers = tuple(column.name for column in sample if column.dtype != pl.String)
    strings = tuple(name for name in sample.columns if name not in numbers)
    empty = tuple(name for name in strings if not sample[name].count())
    return HashEncoder(numbers, strings, bits, empty)
