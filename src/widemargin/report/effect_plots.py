"""Figures of each term's effect: a curve for a number, and bars for categories and words."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from widemargin.explain.output import format_rows
from widemargin.explain.scorecard import scorecard
from widemargin.explain.term_effects import TermEffects
from widemargin.inference.model import TrainedModel
from widemargin.preprocessing.hashing import HashEncoder
from widemargin.preprocessing.numeric import NumericTerm
from widemargin.preprocessing.terms import TabularTerm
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
    importances = effects.ranking[:_MAX_TERMS]
    if importances:
        yield BarChart(
            "Importance of each column",
            "The mean absolute deviation of the column's points over the training rows.",
            [(term.name, importance) for term, importance in importances],
        )
    terms = [term for term, _ in importances]
    yield from (_plot_curve(effects, term) for term in terms if isinstance(term, NumericTerm))
    yield from (_chart_values(effects, term) for term in terms if not isinstance(term, NumericTerm))
    table = effects.ablation.table
    if table is None or table.texts:
        yield from _chart_strongest_features(model, show_negative=len(effects.labels) == 1)


def _plot_curve(effects: TermEffects, term: NumericTerm) -> Plot:
    low, high = term.quantiles[[0, -1]] if np.ptp(term.quantiles) else term.knots[[0, -1]]
    inner_knots = term.knots[(term.knots > low) & (term.knots < high)]
    grid = np.union1d(np.linspace(low, high, 100), inner_knots)
    points = effects.points(term, pl.Series(term.name, [*grid, None], pl.Float64).to_frame())
    has_one_curve = len(effects.labels) == 1
    caption = f"Points {_direction(effects)}. Ticks are training quantiles from 1% to 99%."
    if term.has_missing and has_one_curve:
        caption += f" A missing value gets {points[-1, 0]:+.3g}."
    plot = Plot(term.name, caption)
    with draw(plot, "", "Points") as axes:
        axes.axhline(0, color=GREY, linewidth=0.6)
        axes.plot(grid, points[:-1, :_MAX_LABELS], color=BLUE, alpha=1 if has_one_curve else 0.4)
        rug = np.zeros(len(term.quantiles))
        axes.plot(term.quantiles, rug, "|", color=GREY, transform=axes.get_xaxis_transform())
        axes.locator_params(nbins=5)
    return plot


def _chart_values(effects: TermEffects, term: TabularTerm) -> BarChart:
    """Return a bar for each of a term's most frequent values."""
    values, weights = term.training_distribution()
    values = values[np.argsort(-weights, kind="stable")[:_MAX_BARS]]
    points = effects.points(term, values)
    names = format_rows(values).to_list()
    direction = _direction(effects)
    if len(effects.labels) > 1:
        favoured = [effects.labels[index] for index in points.argmax(axis=1)]
        names = [f"{name} → {label}" for name, label in zip(names, favoured, strict=True)]
        direction = "for the label that gains most"
    bars = sorted(zip(names, points.max(axis=1).tolist(), strict=True), key=lambda bar: -bar[1])
    return BarChart(term.name, f"Points {direction}, relative to the most frequent value.", bars)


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
