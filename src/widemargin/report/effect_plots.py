"""Figures of each term's effect: curves, bars for categories and words, and tables for pairs."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from widemargin.core.types import Floats
from widemargin.explain.output import format_values
from widemargin.explain.scorecard import scorecard
from widemargin.explain.term_effects import TermEffects
from widemargin.inference.model import TrainedModel
from widemargin.preprocessing.hashing import HashEncoder
from widemargin.preprocessing.numeric import NumericTerms
from widemargin.preprocessing.pairs import PairTerms
from widemargin.preprocessing.terms import Probes, TabularTerms
from widemargin.report.plotting import BLUE, GREY, ORANGE, Axes, Plot, draw, label_log_axis
from widemargin.report.summary import truncate

_MAX_TERMS = 30
_MAX_LABELS = 30
_MAX_BARS = 20
_MAX_BAND_NAME = 40
_MAX_NARROW_NAME = 28  # characters
_MAX_NARROW_CELLS = 6
_SKEW = 0.1  # an axis is logarithmic if most values would be in this share of a linear one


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

    @property
    def is_wide(self) -> bool:
        """Whether its names need the whole width of the page."""
        return any(len(name) > _MAX_NARROW_NAME for name, _ in self.bars)


@dataclass(frozen=True)
class HeatMap:
    """A two-way table of points, drawn in HTML as a `BarChart` is."""

    title: str
    caption: str
    down: list[str]
    across: list[str]
    cells: Floats

    @property
    def is_wide(self) -> bool:
        return len(self.across) > _MAX_NARROW_CELLS

    def colour(self, points: float) -> str:
        """Return a cell's background, which is light enough for dark text."""
        return f"{ORANGE if points < 0 else BLUE}{round(150 * abs(points) / self._scale):02x}"

    def spell(self, points: float) -> str:
        """Return a cell's points, to the second digit of the largest."""
        n_decimals = max(1 - math.floor(math.log10(self._scale)), 0)
        return f"{round(points, n_decimals) + 0.0:,.{n_decimals}f}"

    @cached_property
    def _scale(self) -> float:
        return float(np.abs(self.cells).max()) or 1.0


def plot_effects(model: TrainedModel) -> Iterator[Plot | BarChart | HeatMap]:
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
        n_columns = n_numbers + len(table.categories)
        for term in (term for term in terms if n_numbers <= term < n_columns):
            yield _chart_values(effects, term, table.categories[term - n_numbers])
        for term in (term for term in terms if term >= n_columns):
            yield _tabulate_pair(effects, term, table.pairs[term - n_columns])
    if table is None or table.texts:
        yield from _chart_strongest_features(model, show_negative=len(effects.labels) == 1)


def _plot_curve(effects: TermEffects, term: int, column: NumericTerms) -> Plot:
    """Draw a number's curve, and beside it the points of its special codes and missing values."""

    def points_at(values: Floats) -> Floats:
        probes = column.probes(np.zeros(len(values), np.int64), values)
        return effects.points(term, probes)[:, :_MAX_LABELS]

    (quantiles,) = column.quantiles
    low, high = quantiles[[0, -1]] if np.ptp(quantiles) else column.knots[[0, -1]]
    codes = column.special.codes_of(0)
    inner_knots = column.knots[(column.knots > low) & (column.knots < high)]
    grid = np.concatenate([np.linspace(low, high, 100), quantiles, inner_knots])
    linear_width = _linear_width(np.unique(quantiles))
    if linear_width:
        ends = np.arcsinh(np.array([low, high]) / linear_width)
        grid = np.append(grid, linear_width * np.sinh(np.linspace(ends[0], ends[1], 100)[1:-1]))
    grid = np.setdiff1d(grid, codes)
    others = np.append(codes, np.nan) if column.has_missing[0] else codes
    alpha = 1 if len(effects.labels) == 1 else 0.4
    caption = f"Points {_direction(effects)}. Ticks are training quantiles from 1% to 99%."
    plot = Plot(column.names[0], caption)
    with draw(plot, "", "Points") as axes:
        axes.axhline(0, color=GREY, linewidth=0.6)
        axes.plot(grid, points_at(grid), color=BLUE, alpha=alpha)
        rug = np.zeros(len(quantiles))
        axes.plot(quantiles, rug, "|", color=GREY, transform=axes.get_xaxis_transform())
        axes.locator_params(nbins=5)
        axes.locator_params("x", integer=bool((quantiles % 1 == 0).all()))
        if linear_width:
            axes.set_xscale("asinh", linear_width=linear_width)
            axes.set_xlim(low, high)
            label_log_axis(axes.xaxis, low, high, linear_width)
            plot.caption += " The axis is logarithmic, except near 0."
        if len(others):
            _plot_beside(axes, others, points_at(others), alpha)
        if len(codes):
            plot.caption += " The dots on the right are special codes."
    return plot


def _linear_width(values: Floats) -> float:
    """Return a power of ten up to which a skewed column's axis is linear, or 0 if it all is."""
    low, high = np.quantile(values, [0.2, 0.7])
    if len(values) < 5 or max(abs(low), abs(high)) > _SKEW * np.abs(values).max():
        return 0.0
    return float(10 ** np.floor(np.log10(np.quantile(np.abs(values[values != 0]), 0.25))))


def _plot_beside(axes: Axes, values: Floats, points: Floats, alpha: float) -> None:
    """Draw the points of some values that are not amounts, in a strip on the right."""
    strip = axes.inset_axes((1.05, 0, min(0.08 * len(values), 0.6), 1), sharey=axes)
    strip.axhline(0, color=GREY, linewidth=0.6)
    strip.plot(points, "o", color=ORANGE, alpha=alpha, markersize=5)
    names = format_values(pl.Series(values, nan_to_null=True))
    strip.set_xticks(range(len(values)), names, rotation=0 if len(values) == 1 else 90)
    strip.set_xlim(-0.5, len(values) - 0.5)
    strip.spines.left.set_visible(False)
    strip.tick_params(left=False, labelleft=False)


def _tabulate_pair(effects: TermEffects, term: int, pair: PairTerms) -> HeatMap:
    """Return a pair's points. Of several labels, it shows the one whose points vary most."""
    ((first, second),) = pair.axes
    points = effects.points(term, pair.grid())
    shown = int(points.std(axis=0).argmax())
    label = effects.labels[shown]
    direction = f"towards “{label}”" if label else _direction(effects)
    return HeatMap(
        pair.names[0],
        f"Points {direction}, on top of each column's own: {first.column} down, and "
        f"{second.column} across.",
        [truncate(name, _MAX_BAND_NAME) for name in first.labels()],
        [truncate(name, _MAX_BAND_NAME) for name in second.labels()],
        points[:, shown].reshape(first.n_bands, second.n_bands),
    )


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
