"""A model and its metrics in words, for the terminal and the page alike."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    from widemargin.inference.model import TrainedModel
    from widemargin.inference.records import TrainingRecord
    from widemargin.metrics.intervals import Interval
    from widemargin.metrics.scores import Metrics

Facts: TypeAlias = list[tuple[str, str]]

_MOST_CONFUSED = 30  # a larger matrix is left to --json
_MEASURES = {
    "accuracy": ("Accuracy", "baseline_accuracy", "always the commonest label"),
    "roc_auc": ("ROC AUC", "", ""),
    "brier": ("Brier score", "baseline_brier", "always the labels' shares"),
    "mean_cost": ("Mean cost", "baseline_cost", "always the cheapest label"),
    "micro_f1": ("Micro-F1", "baseline_micro_f1", "always the commonest topic"),
    "macro_f1": ("Macro-F1", "", ""),
    "rmse": ("RMSE", "baseline_rmse", "always the mean"),
    "mae": ("MAE", "", ""),
}
_RATES = {
    "predicted": "Given to",
    "precision": "Precision",
    "recall": "Recall",
    "false_positive_rate": "False positives",
}


@dataclass(frozen=True)
class Grid:
    """A table whose first column names its lines."""

    title: str
    header: list[str]
    lines: list[list[str]]


def describe_training(model: "TrainedModel") -> Facts:
    training = model.training
    settings = [f"{name}={value}" for name, value in training.parameters.items()]
    tuned = f" (best of {len(training.trials)} tried)" if len(training.trials) > 1 else ""
    has_dates = any(column.reason == "date" for column in getattr(model.encoder, "left_out", ()))
    facts = [
        ("Read", f"{training.rows:,} rows: {model.schema.describe()}"),
        ("Target", f"{model.schema.target}: {model.task.describe()}"),
        ("Features", f"{model.predictor.n_features:,}"),
        *(("", line) for line in (model.encoder.describe() if model.encoder else ())),
        *[("", "To use a date as a number, give --type COLUMN=date")] * has_dates,
        *(
            ("Giveaway", f"{name} alone all but tells the target")
            for name in training.leaky_columns
        ),
        ("Model", ", ".join([training.learner, *settings]) + tuned),
        ("Certificate", str(training.certificate or "none, since this model solves nothing")),
    ]
    return facts + describe_decision(model)


def describe_decision(model: "TrainedModel") -> Facts:
    decision = getattr(model.task, "decision", None)
    return [("Decision", decision.describe())] if decision else []


def describe_metrics(metrics: "Metrics") -> Facts:
    facts = []
    for name, (heading, baseline, rival) in _measured(metrics):
        fact = _number(getattr(metrics, name), name)
        if interval := getattr(metrics, f"{name}_interval", None):
            fact += f" (95% interval {' to '.join(_number(end, name) for end in interval)})"
        if baseline:
            fact += f"; {rival}: {_number(getattr(metrics, baseline), name)}"
        facts.append((heading, fact))
    return facts


def tabulate_metrics(metrics: "Metrics") -> Iterator[Grid]:
    """Yield the tables of the labels, and then those of any groups."""
    labels = metrics.per_label or ()
    if metrics.confusion and len(labels) <= _MOST_CONFUSED:
        yield Grid(
            "Confusion matrix",
            ["True \\ predicted", *(one.label for one in labels)],
            _confusion(metrics),
        )
    if labels:
        lines = [[one.label, f"{one.rows:,}", *_rates(one)] for one in labels]
        yield Grid("Each label, with 95% intervals", ["Label", "Rows", *_RATES.values()], lines)
    for column, groups in metrics.groups.items():
        yield from _tabulate_groups(metrics, column, groups)


def tabulate_ranking(training: "TrainingRecord") -> Iterator[Grid]:
    if not training.ranking:
        return
    best = training.ranking[0]
    measures = list(_measured(best.metrics))
    lines = [
        [
            standing.learner,
            f"{standing.loss:.5g}",
            f"{standing.loss - best.loss:.2g} ± {2 * standing.noise:.2g}" if standing.noise else "",
            *(_number(getattr(standing.metrics, name), name) for name, _ in measures),
            "kept" if standing.learner == training.learner else "",
        ]
        for standing in training.ranking
    ]
    header = ["Learner", "Loss", "Behind by", *(words[0] for _, words in measures), ""]
    yield Grid("Ranking: the simplest learner within noise of the best is kept", header, lines)


def _tabulate_groups(whole: "Metrics", column: str, groups: dict[str, "Metrics"]) -> Iterator[Grid]:
    measures = list(_measured(whole))
    lines = [
        [group, f"{metrics.rows:,}", *(_estimate(metrics, name) for name, _ in measures)]
        for group, metrics in groups.items()
    ]
    yield Grid(f"By {column}", [column, "Rows", *(words[0] for _, words in measures)], lines)
    names = [one.label for one in whole.per_label or ()]
    for code, label in enumerate(names):
        own = {group: (metrics.per_label or ())[code] for group, metrics in groups.items()}
        lines = [[group, f"{one.rows:,}", *_rates(one)] for group, one in own.items()]
        yield Grid(f"The label {label}, by {column}", [column, "Rows", *_RATES.values()], lines)
    if whole.confusion and len(names) <= _MOST_CONFUSED:
        lines = [
            [f"{group}: {label}", *counts]
            for group, metrics in groups.items()
            for label, *counts in _confusion(metrics)
        ]
        yield Grid(f"Confusion matrix, by {column}", ["True \\ predicted", *names], lines)


def _confusion(metrics: "Metrics") -> list[list[str]]:
    lines = zip(metrics.per_label or (), metrics.confusion or (), strict=True)
    return [[one.label, *(f"{count:,}" for count in counts)] for one, counts in lines]


def _measured(metrics: "Metrics") -> Iterator[tuple[str, tuple[str, str, str]]]:
    return (entry for entry in _MEASURES.items() if getattr(metrics, entry[0]) is not None)


def _rates(label: object) -> list[str]:
    return [_estimate(label, name) for name in _RATES]


def _estimate(record: object, name: str) -> str:
    value: float | None = getattr(record, name)
    interval: Interval | None = getattr(record, f"{name}_interval", None)
    ends = f" ({'–'.join(_number(end, name, 3) for end in interval)})" if interval else ""
    return _number(value, name, 3) + ends


def _number(value: float | None, name: str, places: int = 4) -> str:
    if value is None:
        return "-"
    return f"{value:,.6g}" if name in ("rmse", "mae") else f"{value:.{places}f}"


def describe_explanation(model: "TrainedModel", *, of_rows: bool) -> str:
    """Say what the points of rows' reasons mean, or those of a scorecard."""
    from widemargin.explain.ablation import Ablation

    units = "A score of 0 is even odds, and each 20 points double them."
    if model.task.name == "regression":
        units = f"Points are in the units of {model.schema.target}."
    if of_rows and hasattr(model.predictor, "rows_kept"):
        return f"{units} These are the training rows that weighed most."
    probe = Ablation(model)
    base = "a typical row: medians, commonest values, no words" if probe.table else "an empty row"
    if not probe.is_additive:
        return (
            f"{units} The base is {base}. Columns interact in this model, so points are what one "
            f"value changes {'in this row' if of_rows else 'in that row'}."
        )
    has_ramps = probe.table and probe.table.numbers and not (probe.stumps or of_rows)
    between = " Between two values of a number, points follow a straight line." if has_ramps else ""
    return f"{units} The base is {base}.{between}"
