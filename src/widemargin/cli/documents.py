"""What the commands print for programs."""

import json
import math
from dataclasses import fields, is_dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from widemargin.inference.model import TrainedModel


def print_json(document: object) -> None:
    print(json.dumps(_plain(document)))


def training_document(model: "TrainedModel") -> dict[str, Any]:
    """The metrics at the top are those of cross-validation."""
    training = model.training
    assert training.estimate is not None
    return _plain(training.estimate) | {  # type: ignore[no-any-return]
        "rows": training.rows,
        "held_out_rows": training.estimate.rows,
        "read": model.schema.describe(),
        "target": model.schema.target,
        "task": model.task.name,
        "classes": model.classes_.tolist() if hasattr(model, "classes_") else None,
        "features": model.predictor.n_features,
        "columns": model.encoder.describe() if model.encoder else [],
        "leaky_columns": training.leaky_columns,
        "model": training.learner,
        "parameters": training.parameters,
        "trials": training.trials,
        "ranking": training.ranking,
        "decision": getattr(model.task, "decision", None),
        "certificate": training.certificate and vars(training.certificate),
    }


def _plain(value: Any) -> Any:
    """A record leaves out what does not apply. Infinity becomes the string that ``--set`` takes."""
    if is_dataclass(value):
        parts = {field.name: getattr(value, field.name) for field in fields(value)}
        value = {name: part for name, part in parts.items() if part is not None and part != {}}
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
