"""Measure a model on labelled rows, as a whole and group by group."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import polars as pl

from widemargin.core.exceptions import InputError
from widemargin.core.options import option
from widemargin.core.types import Floats
from widemargin.io.columns import as_numbers, to_strings
from widemargin.io.numerals import format_numbers
from widemargin.io.schema import Column, DecimalMark
from widemargin.io.table import stripped
from widemargin.metrics.bands import score_bands, to_probability
from widemargin.metrics.coverage import coverage_levels
from widemargin.metrics.intervals import SampleDesign
from widemargin.metrics.scores import Metrics
from widemargin.preprocessing.categorical import fit_categories
from widemargin.tasks.base import Task
from widemargin.tasks.batch import ScoredBatch
from widemargin.tasks.classification import Classification
from widemargin.tasks.labels import check_label_map, warn_of_unlabelled
from widemargin.tasks.multilabel import Multilabel, split_labels
from widemargin.tasks.regression import Regression

MAX_GROUPS = 100

_MAX_UNBINNED_VALUES = 12
_N_QUANTILE_BINS = 5
_MISSING = "(missing)"
_MIN_ROWS_TO_EXPECT_A_LABEL = 20

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Evaluation:
    """The outcome of each labelled row, from which metrics are computed."""

    task: Task
    rows: pl.Series
    """Their positions in the source, from 0."""
    outcomes: pl.DataFrame
    extras: pl.DataFrame
    design: SampleDesign

    def metrics(self, decimal: DecimalMark) -> Metrics:
        groups = {
            column.name: {
                name: self._measure(self.outcomes.filter(rows), self.design[rows.to_numpy()])
                for name, rows in _group(column, decimal)
            }
            for column in self.extras
        }
        metrics = replace(self._measure(self.outcomes, self.design), groups=groups)
        if warning := describe_unused_label(self.task, metrics):
            _log.warning("%s", warning)
        if not (groups and metrics.approval_rate):
            return metrics
        return replace(metrics, approval_ratios={c: _approval_ratios(groups[c]) for c in groups})

    def _measure(self, outcomes: pl.DataFrame, design: SampleDesign) -> Metrics:
        """Return the task's metrics, a classifier's coverage, and with two labels its approvals."""
        task = self.task
        metrics = task.metrics(outcomes, design)
        if not isinstance(task, Classification):
            return metrics
        is_right = (outcomes["truth"] == outcomes["predicted"]).to_numpy()
        levels = coverage_levels(outcomes["confidence"].to_numpy(), is_right, design)
        metrics = replace(metrics, coverage=levels)
        if task.positive is None:
            return metrics
        assert metrics.per_label is not None
        is_event = outcomes["truth"].to_numpy() == task.positive
        to_points = task.points.of_log_odds if task.points else None
        return replace(
            metrics,
            event=task.event,
            threshold=float(to_probability(task.decision.threshold(task.labels, task.positive))),
            approval_rate=metrics.per_label[1 - task.positive].predicted,
            bands=score_bands(event_log_odds(task, outcomes), is_event, design, to_points),
        )


def event_log_odds(task: Classification, outcomes: pl.DataFrame) -> Floats:
    """Return each row's log-odds of the event, given two labels."""
    of_second: Floats = outcomes["ranking_scores"].to_numpy()[:, 0]
    return of_second if task.positive else -of_second


def describe_unused_label(task: Task, metrics: Metrics) -> str | None:
    """Return advice if the decision rule gave no row a label that some have: the rarest such."""
    if not isinstance(task, Classification) or metrics.rows < _MIN_ROWS_TO_EXPECT_A_LABEL:
        return None
    unused = [label for label in metrics.per_label or () if label.rows and not label.predicted]
    if not unused:
        return None
    rare = min(unused, key=lambda label: label.rows)
    others = f", nor {len(unused) - 1:,} more of their labels" if len(unused) > 1 else ""
    text = (
        f"The decision rule never gives {rare.label!r}, the label of {rare.rows:,} of these "
        f"{metrics.rows:,} rows{others}. "
    )
    limit = task.decision.false_positive_limit
    if limit and limit.label == rare.label:
        return (
            f"{text}Train with a higher {option('max_false_positives')}, or with "
            f"{option('cost')} in its place."
        )
    cost = max(round(metrics.rows / rare.rows) - 1, 2 * task.decision.costs.get(rare.label, 1))
    return f"{text}Say what it costs to miss one, as in {option('cost', {rare.label: cost})}."


def evaluate_batches(
    task: Task,
    batches: Iterable[ScoredBatch],
    map_label: Mapping[str, str],
    source: str,
    target: str,
) -> Evaluation:
    """Compare scores with true targets. Only a few numbers are kept for each row."""
    kept = []
    outcomes = []
    weights = []
    extras = []
    unknown = Counter[str]()
    has_labels = False
    found = set[str]()
    n_unlabelled = 0
    for batch in batches:
        n_rows = len(batch.scores)
        labels = (
            pl.Series(target, dtype=pl.String).clear(n_rows)
            if batch.labels is None
            else batch.labels
        )
        comparison = task.compare(batch.scores, labels, map_label)
        if map_label:
            found.update(_distinct_labels(task, labels))
        has_labels |= bool(comparison.kept.any() and labels.count())
        unknown.update(comparison.unknown)
        n_unlabelled += n_rows - len(comparison.outcomes)
        weight = np.ones(n_rows) if batch.weight is None else batch.weight.to_numpy()
        is_kept = comparison.kept & (weight > 0)
        kept.append(is_kept)
        weights.append(weight[is_kept])
        outcomes.append(comparison.outcomes.filter(is_kept[comparison.kept]))
        extras.append(batch.extras.filter(is_kept) if batch.extras.width else pl.DataFrame())
    if not has_labels:
        raise InputError(f"{source} has no labels: evaluating needs {target!r}.")
    if isinstance(task, Classification | Multilabel):
        task.labels.check_label_map(map_label, found)
    elif isinstance(task, Regression):
        check_label_map(dict(map_label.items() - task.label_map.items()), found)
    whole = pl.concat(outcomes)
    if not len(whole):
        raise InputError(f"{source}: the weights are zero for every labelled row.")
    warn_of_unlabelled(n_unlabelled, source)
    if unknown:
        task.check_unknown(dict(unknown.most_common()), whole, source)
    rows = pl.Series(np.flatnonzero(np.concatenate(kept)))
    design = SampleDesign(np.concatenate(weights))
    return Evaluation(task, rows, whole, pl.concat(extras, how="vertical_relaxed"), design)


def _approval_ratios(groups: Mapping[str, Metrics]) -> dict[str, float]:
    rates = {name: group.approval_rate or 0.0 for name, group in groups.items()}
    return {name: rate / max(rates.values()) for name, rate in rates.items()}


def _distinct_labels(task: Task, cells: pl.Series) -> pl.Series:
    labels = split_labels(cells, task.separator)["label"] if isinstance(task, Multilabel) else cells
    return labels.drop_nulls().unique().cast(pl.String)


def _group(column: pl.Series, decimal: DecimalMark) -> Iterator[tuple[str, pl.Series]]:
    """Yield each group's name and rows. A column of many numbers is cut into fifths."""
    column = stripped(column)
    numbers = as_numbers(column, decimal)
    if numbers is None:
        yield from _levels(to_strings(column, Column(column.name, "string")))
        return
    ordered = numbers.drop_nulls().sort()
    tops = ordered.unique(maintain_order=True)
    if len(tops) > _MAX_UNBINNED_VALUES:
        tops = (
            ordered[(np.arange(1, _N_QUANTILE_BINS + 1) * len(ordered) - 1) // _N_QUANTILE_BINS]
            .unique()
            .sort()
        )
    for below, top in pairwise([-np.inf, *tops]):
        rows = ((numbers > below) & (numbers <= top)).fill_null(False)
        ends = format_numbers(pl.Series([numbers.filter(rows).min(), top]))
        yield " to ".join(dict.fromkeys(ends)), rows
    if numbers.has_nulls():
        yield _MISSING, numbers.is_null()


def _levels(strings: pl.Series) -> Iterator[tuple[str, pl.Series]]:
    frame = strings.to_frame()
    category = fit_categories(frame)
    if category.n_features > MAX_GROUPS:
        raise InputError(
            f"{option('by')}: {strings.name!r} has {category.n_features:,} values, and the limit "
            f"is {MAX_GROUPS}."
        )
    codes = pl.Series(category.codes(frame)[0])
    return ((level or _MISSING, codes == code) for code, level in enumerate(category.levels))
