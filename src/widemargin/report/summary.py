"""Text summaries of a model and of its metrics, for both the terminal and the HTML report."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from widemargin.core.options import option
from widemargin.core.plurals import counted
from widemargin.explain.protocols import n_stored_rows
from widemargin.inference.model import TrainedModel
from widemargin.inference.records import TrainingRecord
from widemargin.metrics.bands import ScoreBand
from widemargin.metrics.coverage import CoverageLevel
from widemargin.metrics.intervals import Interval
from widemargin.metrics.scores import LabelMetrics, Metrics
from widemargin.preprocessing.table import TableEncoder
from widemargin.tasks.base import EVEN_ODDS
from widemargin.tasks.classification import Classification

Fields: TypeAlias = list[tuple[str, str]]
"""Pairs of a heading and its text. An empty heading continues the one before."""

_MAX_CONFUSION_CLASSES = 30  # a larger matrix is available only as JSON
_MAX_COLUMN_LIST = 1000  # characters
_CONFUSION_CORNER = "True \\ predicted"
_LABEL_HEADER = ["Rows", "Predicted rate", "Precision", "Recall", "F1", "False positives"]
_NOT_IN_GROUPS = ("Gini",)  # which the ROC AUC gives, and the table is wide enough
_NOT_IN_RANKING = ("Gini", "KS", "Log loss")


@dataclass(frozen=True)
class TextTable:
    """A table of formatted cells, whose first column names its rows."""

    title: str
    header: list[str]
    rows: list[list[str]]


@dataclass(frozen=True)
class _Estimate:
    """The value of a metric, with its 95% interval and its baseline where it has them."""

    value: float | None
    interval: Interval | None = None
    baseline: float | None = None
    has_units: bool = False
    """Whether it is in the target's units, and so may be of any magnitude."""

    def number(self, value: float | None, decimals: int = 4) -> str:
        if value is None:
            return "-"
        return f"{value:,.6g}" if self.has_units else f"{value:.{decimals}f}"

    def as_text(self) -> str:
        text = self.number(self.value)
        if self.interval:
            low, high = self.interval
            text += f" (95% interval {self.number(low)} to {self.number(high)})"
        if self.baseline is not None:
            text += f"; baseline {self.number(self.baseline)}"
        return text

    def as_cell(self) -> str:
        text = self.number(self.value, 3)
        if self.interval:
            low, high = self.interval
            text += f" ({self.number(low, 3)}–{self.number(high, 3)})"
        return text


def describe_training(model: TrainedModel) -> Fields:
    """Return what was read, the features, the learner, its certificate and the decision rule."""
    training = model.training
    encoder = model.encoder
    fields = [
        ("Read", f"{counted(training.rows, 'row')}: {model.schema.describe()}"),
        ("Target", f"{model.schema.target}: {model.task.describe()}"),
        ("Features", f"{model.predictor.n_features:,}"),
    ]
    if encoder:
        fields += [("", _shorten(line)) for line in encoder.describe()]
    left_out = encoder.left_out if isinstance(encoder, TableEncoder) else ()
    if any(column.reason == "date" for column in left_out):
        as_date = option("types", {"COLUMN": "date"})
        by_time = option("time", "COLUMN")
        fields.append(
            ("", f"A date can be a feature with {as_date}, or order the folds with {by_time}")
        )
    for column in training.leaky_columns:
        fields.append(("Leakage", f"{column} alone predicts the target almost perfectly"))
    parameters = [f"{name}={value}" for name, value in training.parameters.items()]
    tuning = f" (best of {len(training.trials)} tried)" if len(training.trials) > 1 else ""
    fields.append(("Model", ", ".join([training.learner, *parameters]) + tuning))
    certificate = training.certificate or "none, since this model solves no optimisation problem"
    fields.append(("Certificate", str(certificate)))
    return fields + describe_decision(model)


def truncate(text: str, length: int) -> str:
    """Return a user's text, cut short if it is over a length."""
    return text if len(text) <= length else text[:length] + "…"


def _shorten(columns: str) -> str:
    if len(columns) <= _MAX_COLUMN_LIST:
        return columns
    return f"{columns[:_MAX_COLUMN_LIST].rpartition(', ')[0]}, ... (--json lists them all)"


def describe_decision(model: TrainedModel) -> Fields:
    """Return a classifier's decision rule, and nothing for any other task."""
    if isinstance(model.task, Classification):
        return [("Decision", model.task.decision.describe())]
    return []


def describe_cut_off(model: TrainedModel, metrics: Metrics) -> Fields:
    """Return where the rule decides between two labels, and how many rows it approves."""
    task = model.task
    if not isinstance(task, Classification) or task.positive is None:
        return []
    text = f"{model.schema.target} = {task.event} above a probability of {metrics.threshold:.4g}"
    if task.points:
        score = task.points.of_log_odds(task.decision.threshold(task.labels, task.positive))
        text += f", which is below a score of {score:,.1f}"
    return [("Cut-off", f"{text}; the other {metrics.approval_rate:.1%} of rows are approved")]


def describe_metrics(metrics: Metrics) -> Fields:
    """Return each metric that applies, with its interval and its baseline."""
    estimates = _estimates(metrics)
    return [(name, estimates[name].as_text()) for name in _applicable(metrics)]


def describe_units(model: TrainedModel) -> str:
    """Return a sentence on what a score means."""
    if model.task.name == "regression":
        return f"Points are in the units of {model.schema.target}."
    if isinstance(model.task, Classification):
        return model.task.describe_points()
    return f"A score of {EVEN_ODDS}."


def describe_points(model: TrainedModel, *, for_rows: bool) -> str:
    """Return what the points mean: those of the reasons for rows, or else of a scorecard."""
    # This import loads SciPy, which evaluating a linear model does not need.
    from widemargin.explain.ablation import Ablation

    units = describe_units(model)
    if for_rows and n_stored_rows(model.predictor):
        return f"{units} These are the most influential training rows."
    ablation = Ablation(model)
    sentences = [units]
    if ablation.table:
        words = ", no words" if ablation.table.texts else ""
        sentences.append(f"The base is a typical row: medians, most frequent categories{words}.")
    else:
        sentences.append("The base is an empty row.")
    if not ablation.is_additive:
        sentences.append(
            "Columns interact in this model, so points are the effect of changing one value in "
            f"{'the row explained' if for_rows else 'that row'}."
        )
    return " ".join(sentences)


def tabulate_metrics(metrics: Metrics) -> Iterator[TextTable]:
    """Yield the confusion matrix, each label's metrics, the coverage, and those of any groups."""
    labels = metrics.per_label or ()
    if _shows_confusion(metrics):
        header = [_CONFUSION_CORNER, *(label.label for label in labels)]
        yield TextTable("Confusion matrix", header, _confusion_rows(metrics))
    if labels:
        rows = [[label.label, *_label_cells(label)] for label in labels]
        yield TextTable("Each label, with 95% intervals", ["Label", *_LABEL_HEADER], rows)
    if metrics.coverage:
        yield _tabulate_coverage(metrics.coverage)
    if metrics.bands:
        yield _tabulate_bands(metrics.bands, metrics.event)
    for column, groups in metrics.groups.items():
        yield from _tabulate_groups(metrics, column, groups)


def tabulate_ranking(training: TrainingRecord) -> Iterator[TextTable]:
    """Yield the ranking of the learners, if several were compared."""
    if not training.ranking:
        return
    best = training.ranking[0]
    names = _applicable(best.metrics, _NOT_IN_RANKING)
    rows = []
    for entry in training.ranking:
        estimates = _estimates(entry.metrics)
        difference = (
            f"{entry.loss - best.loss:.2g} ± {2 * entry.standard_error:.2g}"
            if entry.standard_error
            else ""
        )
        values = [estimates[name].number(estimates[name].value) for name in names]
        choice = "kept" if entry.learner == training.learner else ""
        rows.append([entry.learner, f"{entry.loss:.5g}", difference, *values, choice])
    yield TextTable(
        "Ranking: the simplest learner within two standard errors of the best is kept",
        ["Learner", "Loss", "Above best", *names, ""],
        rows,
    )


def _tabulate_coverage(levels: Sequence[CoverageLevel]) -> TextTable:
    rows = [
        [
            f"{level.min_probability:g}",
            f"{level.rows:,}",
            f"{level.coverage:.1%}",
            _Estimate(level.accuracy, level.accuracy_interval).as_cell(),
        ]
        for level in levels
    ]
    return TextTable(
        f"Accuracy against coverage: the rows still predicted under {option('min_probability')}",
        ["Minimum probability", "Rows", "Coverage", "Accuracy"],
        rows,
    )


def _tabulate_bands(bands: Sequence[ScoreBand], event: str | None) -> TextTable:
    columns = {
        "Band": [str(number) for number in range(1, len(bands) + 1)],
        "Rows": [f"{band.rows:,}" for band in bands],
        "Predicted": [f"{band.mean_probability:.2%}" for band in bands],
        "Event rate": [f"{band.event_rate:.2%}" for band in bands],
        "Cut-off": [f"{band.probability:.4g}" for band in bands],
        "Score": [f"{band.score:,.1f}" for band in bands if band.score is not None],
        "Approval rate": [f"{band.approval_rate:.1%}" for band in bands],
        "Events in approved": [f"{band.approved_event_rate:.2%}" for band in bands],
        "Events declined": [
            f"{band.events_declined:.1%}" for band in bands if band.events_declined is not None
        ],
    }
    columns = {heading: cells for heading, cells in columns.items() if cells}
    return TextTable(
        f"Score bands for the event {event}: a cut-off approves its band and the safer ones above",
        list(columns),
        [list(row) for row in zip(*columns.values(), strict=True)],
    )


def _tabulate_groups(
    overall: Metrics, column: str, groups: Mapping[str, Metrics]
) -> Iterator[TextTable]:
    names = _applicable(overall, _NOT_IN_GROUPS)
    rows = []
    for group, metrics in groups.items():
        estimates = _estimates(metrics)
        rows.append([group, f"{metrics.rows:,}", *(estimates[name].as_cell() for name in names)])
    yield TextTable(f"By {column}", [column, "Rows", *names], rows)

    if overall.approval_ratios:
        rows = [
            [
                group,
                f"{metrics.rows:,}",
                _Estimate(metrics.approval_rate).as_cell(),
                _Estimate(overall.approval_ratios[column][group]).as_cell(),
            ]
            for group, metrics in groups.items()
        ]
        yield TextTable(
            f"Approval, by {column}: the rows that are not given {overall.event}",
            [column, "Rows", "Approval rate", "Ratio to the highest"],
            rows,
        )

    labels = [label.label for label in overall.per_label or ()]
    for index, label in enumerate(labels):
        rows = [
            [group, *_label_cells((metrics.per_label or ())[index])]
            for group, metrics in groups.items()
        ]
        yield TextTable(f"The label {label}, by {column}", [column, *_LABEL_HEADER], rows)

    if _shows_confusion(overall):
        rows = [
            [f"{group}: {label}", *counts]
            for group, metrics in groups.items()
            for label, *counts in _confusion_rows(metrics)
        ]
        yield TextTable(f"Confusion matrix, by {column}", [_CONFUSION_CORNER, *labels], rows)


def _estimates(metrics: Metrics) -> dict[str, _Estimate]:
    """Return every metric by its heading, in the order in which they are shown."""
    return {
        "Accuracy": _Estimate(
            metrics.accuracy, metrics.accuracy_interval, metrics.baseline_accuracy
        ),
        "ROC AUC": _Estimate(metrics.roc_auc, metrics.roc_auc_interval),
        "Gini": _Estimate(metrics.gini, metrics.gini_interval),
        "KS": _Estimate(metrics.ks, metrics.ks_interval),
        "Log loss": _Estimate(
            metrics.log_loss, metrics.log_loss_interval, metrics.baseline_log_loss
        ),
        "Brier score": _Estimate(metrics.brier, metrics.brier_interval, metrics.baseline_brier),
        "Mean cost": _Estimate(
            metrics.mean_cost, metrics.mean_cost_interval, metrics.baseline_cost
        ),
        "Micro-F1": _Estimate(
            metrics.micro_f1, metrics.micro_f1_interval, metrics.baseline_micro_f1
        ),
        "Macro-F1": _Estimate(metrics.macro_f1),
        "RMSE": _Estimate(
            metrics.rmse, metrics.rmse_interval, metrics.baseline_rmse, has_units=True
        ),
        "MAE": _Estimate(metrics.mae, metrics.mae_interval, has_units=True),
    }


def _applicable(metrics: Metrics, omitted: Sequence[str] = ()) -> list[str]:
    """Return the headings of the metrics that have a value."""
    estimates = _estimates(metrics)
    return [name for name in estimates if estimates[name].value is not None and name not in omitted]


def _label_cells(label: LabelMetrics) -> list[str]:
    """Return the cells under `_LABEL_HEADER`."""
    rates = [
        _Estimate(label.predicted, label.predicted_interval),
        _Estimate(label.precision, label.precision_interval),
        _Estimate(label.recall, label.recall_interval),
        _Estimate(label.f1),
        _Estimate(label.false_positive_rate, label.false_positive_rate_interval),
    ]
    return [f"{label.rows:,}", *(rate.as_cell() for rate in rates)]


def _shows_confusion(metrics: Metrics) -> bool:
    return metrics.confusion is not None and 0 < len(metrics.confusion) <= _MAX_CONFUSION_CLASSES


def _confusion_rows(metrics: Metrics) -> list[list[str]]:
    rows = zip(metrics.per_label or (), metrics.confusion or (), strict=True)
    return [[label.label, *(f"{count:,}" for count in counts)] for label, counts in rows]
