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
    training = model.training
    assert training.estimate is not None
    settings = [f"{name}={value}" for name, value in training.parameters.items()]
    tuned = f" (best of {len(training.trials)} tried)" if len(training.trials) > 1 else ""
    columns = model.encoder.describe() if model.encoder else []
    return [
        ("Read", f"{training.rows:,} rows: {model.layout.describe()}"),
        ("Target", f"{model.layout.target}: {model.task.describe()}"),
        ("Features", f"{model.model.width:,}"),
        *(("", line) for line in columns),
        ("Model", ", ".join([training.learner, *settings]) + tuned),
        ("Certificate", str(training.certificate or "none, since this model solves nothing")),
        ("Estimate", f"by cross-validation, on {training.estimate.rows:,} held-out rows"),
        *describe_metrics(training.estimate),
    ]


def describe_metrics(metrics: "Metrics") -> list[tuple[str, str]]:
    facts = []
    if metrics.accuracy_interval:
        low, high = metrics.accuracy_interval
        accuracy = f"{metrics.accuracy:.4f} (95% interval {low:.4f} to {high:.4f})"
        baseline = f"always the commonest label: {metrics.baseline_accuracy:.4f}"
        facts.append(("Accuracy", f"{accuracy}; {baseline}"))
    if metrics.roc_auc is not None:
        facts.append(("ROC AUC", f"{metrics.roc_auc:.4f}; chance: 0.5"))
    if metrics.micro_f1 is not None:
        baseline = f"always the commonest topic: {metrics.baseline_micro_f1:.4f}"
        facts += [
            ("Micro-F1", f"{metrics.micro_f1:.4f}; {baseline}"),
            ("Macro-F1", f"{metrics.macro_f1:.4f}"),
        ]
    if metrics.rmse is not None:
        baseline = f"always the mean: {metrics.baseline_rmse:.6g}"
        facts += [("RMSE", f"{metrics.rmse:.6g}; {baseline}"), ("MAE", f"{metrics.mae:.6g}")]
    return facts


def training_document(model: "TrainedModel") -> dict[str, Any]:
    """The metrics at the top are those of cross-validation."""
    training = model.training
    assert training.estimate is not None
    return metrics_document(training.estimate) | {
        "rows": training.rows,
        "held_out_rows": training.estimate.rows,
        "read": model.layout.describe(),
        "target": model.layout.target,
        "task": model.task.name,
        "classes": model.classes_.tolist() if hasattr(model, "classes_") else None,
        "features": model.model.width,
        "columns": model.encoder.describe() if model.encoder else [],
        "model": training.learner,
        "parameters": training.parameters,
        "trials": [asdict(trial) for trial in training.trials],
        "certificate": training.certificate and vars(training.certificate),
    }


def metrics_document(metrics: "Metrics") -> dict[str, Any]:
    return {name: value for name, value in asdict(metrics).items() if value is not None}


def _finite(value: Any) -> Any:
    """JSON has no infinity, so it becomes the string that ``--set`` takes."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
