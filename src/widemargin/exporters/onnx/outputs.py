"""From a predictor's scores to the columns of `predict`: calibration and the decision rule."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from widemargin.exporters.onnx.graph import Graph, Tensor, strings
from widemargin.tasks.base import Task
from widemargin.tasks.calibration import Calibration
from widemargin.tasks.classification import Classification
from widemargin.tasks.multilabel import Multilabel


class Output(NamedTuple):
    """A vector with a value for each row."""

    tensor: Tensor
    dtype: DTypeLike = np.float64


def task_outputs(graph: Graph, task: Task, scores: Tensor) -> list[Output]:
    """Return the columns of `Task.table`, in order."""
    if isinstance(task, Classification):
        return _classification(graph, task, scores)
    if isinstance(task, Multilabel):
        return _multilabel(graph, task, scores)
    return [Output(graph.take(scores, 0))]


def _classification(graph: Graph, task: Classification, scores: Tensor) -> list[Output]:
    n_classes = len(task.labels.names)
    logits = _calibrated(graph, task.calibration, scores)
    if n_classes == 2:
        logits = graph.op("Mul", logits, np.array([0.0, 1.0]))
    labels = _as_constant(task.labels.values)
    outputs = [
        Output(graph.op("Gather", labels, _decide(graph, task, logits)), labels.dtype),
        *_columns(graph, graph.op("Softmax", logits, axis=1), n_classes),
    ]
    if task.points:
        _, scale, offset = task.units()
        points = graph.op("Add", graph.op("Mul", graph.take(scores, 0), scale), offset)
        outputs.append(Output(points))
    return outputs


def _decide(graph: Graph, task: Classification, logits: Tensor) -> Tensor:
    """Return `DecisionRule.decide`, which needs log-probabilities only up to a constant."""
    rule = task.decision
    gains = graph.op("Add", logits, np.log(rule.class_costs(task.labels)))
    if limit := rule.false_positive_limit:
        is_limited = np.array([name == limit.label for name in task.labels.names])
        own = graph.take(logits, np.flatnonzero(is_limited))
        others = graph.take(logits, np.flatnonzero(~is_limited))
        log_odds = graph.op("Sub", own, graph.reduce("ReduceMax", others, 1, keepdims=True))
        passes = graph.op("Greater", log_odds, limit.threshold)
        limited = graph.op("Where", passes, gains if rule.costs else np.inf, -np.inf)
        gains = graph.op("Where", is_limited, limited, gains)
    return graph.op("ArgMax", gains, axis=1, keepdims=0)


def _multilabel(graph: Graph, task: Multilabel, scores: Tensor) -> list[Output]:
    probabilities = graph.op("Sigmoid", _calibrated(graph, task.calibration, scores))
    chosen = graph.op("Greater", probabilities, np.array(task.thresholds or 0.5))
    if task.at_least_one:
        is_likeliest = graph.op(
            "Equal", graph.op("ArgMax", scores, axis=1), np.arange(task.n_scores)
        )
        chosen = graph.op("Or", chosen, is_likeliest)
    names = graph.op("Where", chosen, strings(task.labels.names), strings(""))
    joined = graph.take(names, 0)
    for code in range(1, task.n_scores):
        name = graph.take(names, code)
        is_empty = (graph.op("Equal", part, strings("")) for part in (joined, name))
        gap = graph.op("Where", graph.op("Or", *is_empty), strings(""), strings(task.separator))
        joined = graph.op("StringConcat", graph.op("StringConcat", joined, gap), name)
    return [Output(joined, object), *_columns(graph, probabilities, task.n_scores)]


def _calibrated(graph: Graph, calibration: Calibration, scores: Tensor) -> Tensor:
    return graph.op("Add", graph.op("Mul", scores, calibration.slope), calibration.offset)


def _columns(graph: Graph, matrix: Tensor, n_columns: int) -> list[Output]:
    return [Output(graph.take(matrix, column)) for column in range(n_columns)]


def _as_constant(labels: NDArray[Any]) -> NDArray[Any]:
    return labels if labels.dtype.kind in "bif" else strings(list(map(str, labels)))
