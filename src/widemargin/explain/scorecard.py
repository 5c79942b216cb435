"""A whole model as the points that each value of each column earns, beside a typical row."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from widemargin.core.exceptions import InputError
from widemargin.core.types import Floats, Integers
from widemargin.explain.ablation import BASE, Ablation
from widemargin.explain.entries import feature_names, show
from widemargin.explain.reasons import check_top
from widemargin.inference.model import TrainedModel
from widemargin.linear.model import LinearModel
from widemargin.preprocessing.categorical import CategoryColumn
from widemargin.preprocessing.numeric import NumberColumn
from widemargin.preprocessing.table import TextColumn

_TOP = 20
_ASKED = 2000  # how many words a model that is no sum is asked about


class Curves:
    """What each column does to the points of a typical row."""

    def __init__(self, trained: TrainedModel) -> None:
        if trained.encoder and not hasattr(trained.encoder, "spans"):
            raise InputError(
                "A model that learn started holds hashes and not words. Give a file, and its rows "
                "will be explained."
            )
        self._trained, self.probe = trained, Ablation(trained)
        self.labels, self._scale, offset = trained.task.units()
        self.base = self._scale * self.probe.base + offset
        self._spans = (
            {c.name: span for c, span in self.probe.table.spans} if self.probe.table else {}
        )

    def points(self, column: NumberColumn | CategoryColumn, values: pl.Series) -> Floats:
        """Return a line for each value, with the points of each label."""
        block = (
            column.sparse(values) if isinstance(column, CategoryColumn) else column.dense(values)
        )
        typical = self.probe.typical
        if isinstance(typical, np.ndarray) and not isinstance(block, np.ndarray):
            block = block.toarray()
        return self._scale * self.probe.swap(typical, self._spans[column.name], block) + 0.0

    @cached_property
    def ranking(self) -> list[tuple[NumberColumn | CategoryColumn, float]]:
        """Numbers and categories, by how far their points lie from their mean in training."""
        table = self.probe.table
        columns: list[Any] = [*table.numbers, *table.categories] if table else []
        return sorted(((c, self._importance(c)) for c in columns), key=lambda pair: -pair[1])

    def lines(self, column: NumberColumn | CategoryColumn) -> tuple[pl.Series, Floats]:
        """Return the values that describe a column's whole curve, and their points."""
        if isinstance(column, CategoryColumn):
            values = pl.Series(column.levels)
        elif self.probe.stumps:
            names, points = self.steps(self._spans[column.name].start)
            return names, points + self.points(column, pl.Series([0.0]))
        else:
            numbers = column.knots
            if not self.probe.is_additive:
                numbers = np.union1d(numbers, column.quantiles[4::5])
            values = pl.Series([*numbers, *[None] * column.has_flag], dtype=pl.Float64)
        return show(values), self.points(column, values)

    def steps(self, feature: int) -> tuple[pl.Series, Floats]:
        """Return the intervals of a feature of stumps, and their points beside those of zero."""
        lines = self._steps.get(feature, [("any value", np.zeros(len(self.labels)))])
        return pl.Series([name for name, _ in lines]), self._scale * np.array([p for _, p in lines])

    def words(self, column: TextColumn) -> tuple[pl.Series, Floats]:
        """Return terms, and the points of a text that is only that term."""
        terms = np.arange(column.n_features)
        if not self.probe.is_additive:
            terms = np.sort(column.encoder.idf.argsort(kind="stable")[:_ASKED])
        features = terms + self._spans[column.name].start
        return column.encoder.vocabulary.gather(terms), self.units(features)

    def units(self, features: Integers) -> Floats:
        """Return the points of a 1 in each of some features."""
        ones = np.ones(len(features))
        return self._scale * self.probe.worth(features, ones, self.probe.typical, None)

    @cached_property
    def _steps(self) -> dict[int, list[tuple[str, Floats]]]:
        steps: dict[int, list[tuple[str, Floats]]] = {}
        for feature, name, points in self.probe.stumps.lines() if self.probe.stumps else ():
            steps.setdefault(feature, []).append((name, points))
        return steps

    def _importance(self, column: NumberColumn | CategoryColumn) -> float:
        shares: Any
        if isinstance(column, CategoryColumn):
            values, shares = pl.Series(column.levels), column.counts
        else:
            count, values = (
                len(column.quantiles),
                pl.Series([*column.quantiles, None], dtype=pl.Float64),
            )
            shares = np.append(np.full(count, (1 - column.missing) / count), column.missing)
        points = self.points(column, values)
        distances = np.abs(points - np.average(points, axis=0, weights=shares))
        return float(np.average(distances.mean(axis=1), weights=shares))


def scorecard(trained: TrainedModel, top: int | None) -> pl.DataFrame:
    """Return for each label the base, each column by its importance, and the strongest words."""
    check_top(top)
    curves = Curves(trained)
    blocks = [_block(curves, BASE, pl.Series([None], dtype=pl.String), curves.base)]
    blocks += [
        _block(curves, column.name, *curves.lines(column), importance=importance)
        for column, importance in curves.ranking
    ]
    if table := curves.probe.table:
        words = (
            _block(curves, text.name, *curves.words(text), top or _TOP) for text in table.texts
        )
        blocks.extend(words)
    else:
        blocks.extend(_feature_blocks(trained, curves, top or _TOP))
    return pl.concat(blocks).sort("order", maintain_order=True).drop("order")


def _feature_blocks(trained: TrainedModel, curves: Curves, top: int) -> Iterator[pl.DataFrame]:
    if stumps := curves.probe.stumps:
        names = feature_names(pl.Series(stumps.features), trained)
        for name, feature in zip(names, stumps.features.tolist(), strict=True):
            intervals, points = curves.steps(feature)
            yield _block(curves, name, intervals[:-1], points[:-1])  # a LIBSVM file has no gaps
        return
    features, value = np.arange(min(trained.predictor.n_features, _ASKED)), "across its range"
    if isinstance(trained.predictor, LinearModel):
        features, value = np.flatnonzero(trained.predictor.coef.any(axis=0)), "for each unit"
    names = feature_names(pl.Series(features), trained)
    block = _block(curves, "", names, curves.units(features), top)
    yield block.with_columns(column="value", value=pl.lit(value))


def _block(
    curves: Curves,
    column: str,
    values: pl.Series,
    points: Floats,
    top: int | None = None,
    importance: float | None = None,
) -> pl.DataFrame:
    """With ``top``, keep for each label that many of the highest, and as many of the lowest."""
    chosen = [np.arange(len(own)) if top is None else _extremes(own, top) for own in points.T]
    lines, order = np.concatenate(chosen), np.arange(len(chosen)).repeat(list(map(len, chosen)))
    return pl.DataFrame({"order": order}).with_columns(
        label=pl.Series(curves.labels, dtype=pl.String).gather(order),
        column=pl.lit(column),
        value=values.gather(lines),
        points=points[lines, order],
        importance=pl.lit(importance, pl.Float64),
    )


def _extremes(points: Floats, top: int) -> Integers:
    order = np.argsort(-points, kind="stable")
    return np.concatenate([order[points[order] > 0][:top], order[points[order] < 0][-top:]])
