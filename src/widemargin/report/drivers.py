"""What drives a model, for the page: a curve for each number, and bars for categories and words."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from widemargin.core.types import Floats
from widemargin.explain.entries import show
from widemargin.explain.scorecard import Curves, scorecard
from widemargin.inference.model import TrainedModel
from widemargin.preprocessing.categorical import CategoryColumn
from widemargin.preprocessing.hashing import HashEncoder
from widemargin.preprocessing.numeric import NumberColumn
from widemargin.report.drawing import FAINT, INK, Picture, drawing

MOST_COLUMNS, MOST_LABELS = 30, 30

_MOST_BARS, _WORDS = 20, 10


@dataclass(frozen=True)
class Bars:
    """Drawn by the browser, since their names are the user's words."""

    title: str
    caption: str
    lines: list[tuple[str, float]]

    @property
    def reach(self) -> float:
        return max((abs(points) for _, points in self.lines), default=0.0) or 1.0


def plot_drivers(trained: TrainedModel) -> Iterator[Picture | Bars]:
    if isinstance(trained.encoder, HashEncoder):
        return
    curves = Curves(trained)
    if ranking := curves.ranking[:MOST_COLUMNS]:
        caption = (
            "How many points a training row gets from it, on average, above or below the mean."
        )
        yield Bars("Importance of each column", caption, [(c.name, size) for c, size in ranking])
    yield from (_curve(curves, c) for c, _ in ranking if isinstance(c, NumberColumn))
    yield from (_levels(curves, c) for c, _ in ranking if isinstance(c, CategoryColumn))
    table = curves.probe.table
    if table is None or table.texts:
        yield from _strongest(trained, len(curves.labels) == 1)


def _curve(curves: Curves, column: NumberColumn) -> Picture:
    low, high = column.quantiles[[0, -1]] if np.ptp(column.quantiles) else column.knots[[0, -1]]
    inner = column.knots[(column.knots > low) & (column.knots < high)]
    grid = np.union1d(np.linspace(low, high, 100), inner)
    points = curves.points(column, pl.Series([*grid, None], dtype=pl.Float64))
    caption = f"Points {_towards(curves)}. Ticks are training rows, but for the outer 1%."
    if column.has_flag and len(curves.labels) == 1:
        caption += f" A missing value gets {points[-1, 0]:+.3g}."
    picture = Picture(column.name, caption)
    with drawing(picture, "", "Points") as axes:
        axes.axhline(0, color=FAINT, linewidth=0.6)
        axes.plot(
            grid, points[:-1, :MOST_LABELS], color=INK, alpha=1 if points.shape[1] == 1 else 0.4
        )
        rug = np.zeros(len(column.quantiles))
        axes.plot(column.quantiles, rug, "|", color=FAINT, transform=axes.get_xaxis_transform())
        axes.locator_params(nbins=5)
    return picture


def _levels(curves: Curves, column: CategoryColumn) -> Bars:
    levels = pl.Series(column.levels).gather(np.argsort(-column.counts, kind="stable")[:_MOST_BARS])
    points: Floats = curves.points(column, levels)
    names, strongest = show(levels).to_list(), points.argmax(axis=1)
    if len(curves.labels) > 1:
        names = [f"{name} → {curves.labels[k]}" for name, k in zip(names, strongest, strict=True)]
    lines = sorted(zip(names, points.max(axis=1).tolist(), strict=True), key=lambda line: -line[1])
    subject = _towards(curves) if len(curves.labels) == 1 else "for the label that gains most"
    return Bars(column.name, f"Points {subject}, beside the commonest value.", lines)


def _strongest(trained: TrainedModel, both_sides: bool) -> Iterator[Bars]:
    card = scorecard(trained, _WORDS).filter(
        pl.col("importance").is_null() & pl.col("value").is_not_null()
    )
    if trained.encoder is None:
        card = card.with_columns(
            value=pl.format("{} {}", "column", "value"), column=pl.lit("features")
        )
    card = card if both_sides else card.filter(pl.col("points") > 0)
    shown = card["label"].unique(maintain_order=True)[:MOST_LABELS]
    for (label, column), own in card.group_by("label", "column", maintain_order=True):
        if label is None or label in shown:
            strongest = own.top_k(2 * _WORDS, by=pl.col("points").abs())
            lines = strongest.sort("points", descending=True).select("value", "points").rows()
            caption = f"The strongest, in points{f' towards “{label}”' if label else ''}."
            yield Bars(f"{column}: {label}" if label else column, caption, lines)


def _towards(curves: Curves) -> str:
    if len(curves.labels) > 1:
        return "with a line for each label"
    return f"towards “{curves.labels[0]}”" if curves.labels[0] else "in the target's units"
