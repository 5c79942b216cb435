"""From the predictor's scores to the columns of `predict`: probabilities and the decision."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from widemargin.exporters.sql.dialects import Dialect
from widemargin.exporters.sql.syntax import Lines, case, inline, line, named, number, plus, total
from widemargin.tasks.base import Task
from widemargin.tasks.classification import Classification
from widemargin.tasks.labels import Labels
from widemargin.tasks.multilabel import Multilabel

_MAX_EXPONENT = 690  # PostgreSQL raises an error if EXP, or a division after it, overflows or is 0


@dataclass(frozen=True)
class Outputs:
    """The expressions of the task's table, and the subqueries that they need."""

    columns: list[Lines]
    steps: dict[str, list[Lines]]
    """The columns that each subquery adds to those of the one before."""


def write_outputs(task: Task, scores: Sequence[str], dialect: Dialect) -> Outputs:
    """Return the outputs of a task, given the aliases of its scores."""
    if isinstance(task, Multilabel):
        return _of_labels(task, scores, dialect)
    if not isinstance(task, Classification):
        return Outputs([[scores[0]]], {})
    labels = _literals(task.labels, dialect)
    if len(labels) == 1:
        return Outputs([labels, [dialect.as_float("1")]], {})
    if len(labels) == 2:
        return _of_two_classes(task, scores[0], labels)
    return _of_many_classes(task, scores, labels, dialect)


def _of_two_classes(task: Classification, score: str, labels: list[str]) -> Outputs:
    log_odds = line(task.calibration.offset, task.calibration.slope, score)
    is_second = f"log_odds > {number(task.decision.threshold(task.labels, 1))}"
    columns = [case([(is_second, labels[1])], labels[0])]
    columns += [[_sigmoid("-log_odds")], [_sigmoid("log_odds")]]
    if task.points:
        _, scale, offset = task.units()
        columns.append([line(offset, scale, score)])
    return Outputs(columns, {"log_odds": [named([log_odds], "log_odds")]})


def _of_many_classes(
    task: Classification, scores: Sequence[str], labels: list[str], dialect: Dialect
) -> Outputs:
    slope, rule = task.calibration.slope, task.decision
    log_costs = np.log(rule.class_costs(task.labels))
    gains = [line(cost, slope, score) for cost, score in zip(log_costs, scores, strict=True)]
    choices = list(zip(gains, labels, strict=True))
    branches = []
    if limit := rule.false_positive_limit:
        code = task.labels.names.index(limit.label)
        gain, label = choices.pop(code)
        runner_up = dialect.greatest([*scores[:code], *scores[code + 1 :]])
        passes = f"{number(slope)} * ({scores[code]} - {runner_up}) > {number(limit.threshold)}"
        branches.append((f"{passes} AND {gain} >= best_gain" if rule.costs else passes, label))
    branches += [(f"{gain} >= best_gain", label) for gain, label in choices[:-1]]

    odds = [_exp(f"{number(slope)} * ({score} - top_score)") for score in scores]
    maxima = [
        named([dialect.greatest(scores)], "top_score"),
        named([dialect.greatest([gain for gain, _ in choices])], "best_gain"),
    ]
    return Outputs(
        [case(branches, choices[-1][1]), *([f"{own} / total_odds"] for own in odds)],
        {"maxima": maxima, "totals": [named(total([[own] for own in odds]), "total_odds")]},
    )


def _of_labels(task: Multilabel, scores: Sequence[str], dialect: Dialect) -> Outputs:
    offset, slope = task.calibration.offset, task.calibration.slope
    probabilities = [_sigmoid(f"({number(slope)} * {score}{plus(offset)})") for score in scores]
    thresholds = task.thresholds or [0.5] * len(scores)
    parts, steps = [], {}
    for code, name in enumerate(task.labels.names):
        is_given = f"{probabilities[code]} > {number(thresholds[code])}"
        if task.at_least_one:
            is_given += f" OR likeliest = {code}"
        parts.append(inline(case([(is_given, dialect.string(task.separator + name))], "''")))
    if task.at_least_one:
        codes = ((score, str(code)) for code, score in enumerate(scores))
        steps["maxima"] = [named(case(codes, "NULL", dialect.greatest(scores)), "likeliest")]
    max_length = sum(len(f"{task.separator}{name}".encode()) for name in task.labels.names)
    prediction = f"NULLIF({dialect.substring(dialect.concat(parts), 2, max_length)}, '')"
    return Outputs([[prediction], *([own] for own in probabilities)], steps)


def _literals(labels: Labels, dialect: Dialect) -> list[str]:
    """Return the labels as strings, or as numbers if they are plain integers."""
    if labels.type == "integer" and labels.names == tuple(map(str, labels.values)):
        return list(labels.names)
    return dialect.strings(labels.names)


def _exp(x: str) -> str:
    """Return the exponential of a number that is at most 0."""
    return inline(case([(f"{x} < -{_MAX_EXPONENT}", "0")], f"EXP({x})"))


def _sigmoid(x: str) -> str:
    limits = [(f"{x} < -{_MAX_EXPONENT}", "0"), (f"{x} > {_MAX_EXPONENT}", "1")]
    negated = x[1:] if x.startswith("-") else f"-{x}"
    return inline(case(limits, f"1 / (1 + EXP({negated}))"))
