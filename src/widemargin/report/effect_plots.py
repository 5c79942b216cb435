"""Figures of each term's effect: a curve for a number, and bars for categories and words."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from widemargin.explain.output import format_values
from widemargin.explain.scorecard import scorecard
from widemargin.explain.term_effects import TermEffects
from widemargin.inference.model import TrainedModel
from widemargin.preprocessing.hashing import HashEncoder
from widemargin.preprocessing.numeric import NumericTerms
from widemargin.preprocessing.terms import Probes, TabularTerms
from widemargin.report.plotting import BLUE, GREY, Plot, draw

_MAX_TERMS = 30
_MAX_LABELS = 30
_MAX_BARS = 20


@dataclass(frozen=True)
class BarChart:
    """A chart that is drawn in HTML, since the browser has the fonts for any user's text."""

    title: str
    caption: str
    bars: list[tuple[str, float]]

    @property
    def scale(self) -> float:
        """The value of a bar of full length."""
        return max((abs(points) for _, points in self.bars), default=0.0) or 1.0


def plot_effects(model: TrainedModel) -> Iterator[Plot | BarChart]:
    """Yield the importances, the effects of the most important terms, and the strongest words."""
    if isinstance(model.encoder, HashEncoder):
        return
    effects = TermEffects(model)
    table = effects.ablation.table
    if table is not None and table.n_tabular:
        terms = effects.ranking[:_MAX_TERMS].tolist()
        yield BarChart(
            "Importance of each column",
            "The mean absolute deviation of the column's points over the training rows.",
            [(table.names[term], float(effects.importances[term])) for term in terms],
        )
        n_numbers = len(table.numbers)
        for term in (term for term in terms if term < n_numbers):
            yield _plot_curve(effects, term, table.numbers[term])
        for term in (term for term in terms if term >= n_numbers):
            yield _chart_values(effects, term, table.categories[term - n_numbers])
    if table is None or table.texts:
        yield from _chart_strongest_features(model, show_negative=len(effects.labels) == 1)


def _plot_curve(effects: TermEffects, term: int, column: NumericTerms) -> Plot:
    (quantiles,) = column.quantiles
    low, high = quantiles[[0, -1]] if np.ptp(quantiles) else column.knots[[0, -1]]
    inner_knots = column.knots[(column.knots > low) & (column.knots < high)]
    grid = np.union1d(np.linspace(low, high, 100), inner_knots)
    values = np.append(grid, np.nan)
    points = effects.points(term, column.probes(np.zeros(len(values), np.int64), values))
    has_one_curve = len(effects.labels) == 1
    caption = f"Points {_direction(effects)}. Ticks are training quantiles from 1% to 99%."
    if column.has_missing[0] and has_one_curve:
        caption += f" A missing value gets {points[-1, 0]:+.3g}."
    plot = Plot(column.names[0], caption)
    with draw(plot, "", "Points") as axes:
        axes.axhline(0, color=GREY, linewidth=0.6)
        axes.plot(grid, points[:-1, :_MAX_LABELS], color=BLUE, alpha=1 if has_one_curve else 0.4)
        rug = np.zeros(len(quantiles))
        axes.plot(quantiles, rug, "|", color=GREY, transform=axes.get_xaxis_transform())
        axes.locator_params(nbins=5)
    return plot


def _chart_values(effects: TermEffects, term: int, column: TabularTerms) -> BarChart:
    """Return a bar for each of a column's most frequent values."""
    probes, weights = column.training_distribution()
    shown = np.argsort(-weights, kind="stable")[:_MAX_BARS]
    probes = Probes(probes.terms[shown], probes.values[shown], probes.features[shown])
    points = effects.points(term, probes)
    names = format_values(probes.values).to_list()
    direction = _direction(effects)
    if len(effects.labels) > 1:
        favoured = [effects.labels[index] for index in points.argmax(axis=1)]
        names = [f"{name} → {label}" for name, label in zip(names, favoured, strict=True)]
        direction = "for the label that gains most"
    bars = sorted(zip(names, points.max(axis=1).tolist(), strict=True), key=lambda bar: -bar[1])
    caption = f"Points {direction}, relative to the most frequent value."
    return BarChart(column.names[0], caption, bars)


def _chart_strongest_features(model: TrainedModel, *, show_negative: bool) -> Iterator[BarChart]:
    """Yield a chart of the strongest words, or LIBSVM features, for each label and column."""
    card = scorecard(model, _MAX_BARS // 2)
    card = card.filter(pl.col("importance").is_null() & pl.col("value").is_not_null())
    if model.encoder is None:
        card = card.with_columns(
            value=pl.format("{} {}", "column", "value"), column=pl.lit("features")
        )
    if not show_negative:
        card = card.filter(pl.col("points") > 0)
    labels_shown = card["label"].unique(maintain_order=True)[:_MAX_LABELS]
    for (label, column), section in card.group_by("label", "column", maintain_order=True):
        if label is not None and label not in labels_shown:
            continue
        strongest = section.top_k(_MAX_BARS, by=pl.col("points").abs())
        bars = strongest.sort("points", descending=True).select("value", "points").rows()
        if label:
            caption = f"The strongest features, in points towards “{label}”."
            yield BarChart(f"{column}: {label}", caption, bars)
        else:
            yield BarChart(column, "The strongest features, in points.", bars)


def _direction(effects: TermEffects) -> str:
    if len(effects.labels) > 1:
        return "with a line for each label"
    return f"towards “{effects.labels[0]}”" if effects.labels[0] else "in the target's units"
