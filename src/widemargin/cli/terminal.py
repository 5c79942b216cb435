"""What the commands print."""

import json
import math
import re
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from widemargin.workflow.metrics import Metrics
    from widemargin.workflow.trained import TrainedModel

# Control characters, and the marks that reorder text.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_LABELS_SHOWN = 8


def printable(text: str) -> str:
    r"""Spell out what a terminal would obey, so that a user's text stays text.

    >>> print(printable("\x1b[31mred"))
    \x1b[31mred
    """
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def print_facts(facts: list[tuple[str, str]]) -> None:
    for heading, fact in facts:
        print(f"{heading:<13}{printable(fact)}")


def print_json(document: dict[str, Any]) -> None:
    print(json.dumps(_finite(document)))


def describe_training(model: "TrainedModel") -> list[tuple[str, str]]:
    training, names = model.training, model.labels.names
    assert training.estimate is not None
    shown = ", ".join(names[:_LABELS_SHOWN]) + (", ..." if len(names) > _LABELS_SHOWN else "")
    settings = [f"{name}={value}" for name, value in training.parameters.items()]
    tuned = f" (best of {len(training.trials)} tried)" if len(training.trials) > 1 else ""
    columns = model.encoder.describe() if model.encoder else []
    return [
        ("Read", f"{training.rows:,} rows: {model.layout.describe()}"),
        ("Target", f"{model.layout.target}, {len(names):,} classes: {shown}"),
        ("Features", f"{model.model.width:,}"),
        *(("", line) for line in columns),
        ("Model", ", ".join([training.learner, *settings]) + tuned),
        ("Certificate", str(training.certificate)),
        ("Estimate", f"by cross-validation, on {training.estimate.rows:,} held-out rows"),
        *describe_metrics(training.estimate),
    ]


def describe_metrics(metrics: "Metrics") -> list[tuple[str, str]]:
    low, high = metrics.accuracy_interval
    accuracy = (
        f"{metrics.accuracy:.4f} (95% interval {low:.4f} to {high:.4f}); "
        f"always the commonest label: {metrics.baseline_accuracy:.4f}"
    )
    auc = [] if metrics.roc_auc is None else [("ROC AUC", f"{metrics.roc_auc:.4f}; chance: 0.5")]
    return [("Accuracy", accuracy), *auc]


def training_document(model: "TrainedModel") -> dict[str, Any]:
    """The metrics at the top are those of cross-validation."""
    training = model.training
    assert training.estimate is not None
    return metrics_document(training.estimate) | {
        "rows": training.rows,
        "held_out_rows": training.estimate.rows,
        "read": model.layout.describe(),
        "target": model.layout.target,
        "classes": model.classes_.tolist(),
        "features": model.model.width,
        "columns": model.encoder.describe() if model.encoder else [],
        "model": training.learner,
        "parameters": training.parameters,
        "trials": [asdict(trial) for trial in training.trials],
        "certificate": vars(training.certificate),
    }


def metrics_document(metrics: "Metrics") -> dict[str, Any]:
    return {name: value for name, value in asdict(metrics).items() if value is not None}


def _finite(value: Any) -> Any:
    """JSON has no infinity, so it becomes the string that ``--set`` takes."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
