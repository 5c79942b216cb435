"""The output of the commands under ``--json``."""

import json
import math
from dataclasses import fields, is_dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

    from widemargin.inference.model import TrainedModel
    from widemargin.pipeline.progressive_score import ProgressiveScore

_COUNTS = ("rows", "mistakes")


def print_json(document: object) -> None:
    """Print a document, which may contain dataclasses, as one line of JSON."""
    print(json.dumps(_to_json(document)))


def training_json(model: "TrainedModel") -> dict[str, object]:
    """Return what `train` prints. The metrics at the top level are those of cross-validation."""
    from widemargin.tasks.classification import Classification

    training = model.training
    task = model.task
    assert training.estimate is not None
    return _applicable_fields(training.estimate) | {
        "rows": training.rows,
        "held_out_rows": training.estimate.rows,
        "validation": training.validation,
        "read": model.schema.describe(),
        "target": model.schema.target,
        "task": task.name,
        "classes": None if task.name == "regression" else model.classes_.tolist(),
        "features": model.predictor.n_features,
        "columns": model.encoder.describe() if model.encoder else [],
        "leaky_columns": training.leaky_columns,
        "model": training.learner,
        "parameters": training.parameters,
        "trials": training.trials,
        "ranking": training.ranking,
        "decision": task.decision if isinstance(task, Classification) else None,
        "certificate": vars(training.certificate) if training.certificate else None,
    }


def learning_json(score: "ProgressiveScore") -> dict[str, object]:
    """Return what `learn` prints. Without a labelled row there is no accuracy, and no RMSE."""
    if score.is_regression:
        document = {"rows": score.rows, "rmse": score.rmse}
    else:
        document = {"rows": score.rows, "mistakes": score.mistakes, "accuracy": score.accuracy}
    return {key: value for key, value in document.items() if score.rows or key in _COUNTS}


def _applicable_fields(record: "DataclassInstance") -> dict[str, object]:
    """Return the fields of a dataclass, except those that are None or an empty dict."""
    values = {field.name: getattr(record, field.name) for field in fields(record)}
    return {name: value for name, value in values.items() if value is not None and value != {}}


def _to_json(value: object) -> object:
    if is_dataclass(value) and not isinstance(value, type):
        value = _applicable_fields(value)
    if isinstance(value, dict):
        return {key: _to_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_to_json(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)  # JSON has no infinity, and "inf" is what --set takes
    return value
