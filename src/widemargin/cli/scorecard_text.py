"""The scorecard as tables of text, with figures rounded so that they still add up to the score."""

import math
from collections.abc import Iterator, Sequence
from decimal import ROUND_FLOOR, Context
from itertools import pairwise
from statistics import fmean

import numpy as np
import polars as pl
from rich.cells import cell_len

from widemargin.cli.terminal import format_points, print_tables
from widemargin.core.types import Floats, Integers
from widemargin.explain.output import BASE
from widemargin.explain.term_effects import TermEffects
from widemargin.inference.model import TrainedModel
from widemargin.preprocessing.bands import Axis, CategoryAxis
from widemargin.preprocessing.sparse import csr_from_dense
from widemargin.preprocessing.terms import Probes, spell_number
from widemargin.report.summary import TextTable
from widemargin.tasks.classification import Classification

_DIGITS = 4  # significant ones, of the points that double the odds, and at least of a knot
_TOLERANCE = 2  # how far a printed curve may stray from the model's, in units of the last digit
_MAX_SHIFT = 0.002  # of a rounded knot, as a share of its bands, so that their counts stay true
_PAGE_WIDTH = 100
_UNLISTED = "(any other)"


def print_scorecard(model: TrainedModel, card: pl.DataFrame) -> None:
    """Print the frame that `TrainedModel.explain` returns for the whole model."""
    layout = _Layout(model, card)
    for note in layout.notes():
        print(note)
    print_tables(layout.tables())


class _Layout:
    """The notes and the tables of one scorecard."""

    def __init__(self, model: TrainedModel, card: pl.DataFrame) -> None:
        self._card = card
        self._target = model.schema.target
        self._is_regression = model.task.name == "regression"
        self._effects = TermEffects(model)
        ablation = self._effects.ablation
        self._table = ablation.table
        self._terms = {name: at for at, name in enumerate(self._table.names)} if self._table else {}
        self._has_curves = ablation.is_additive and not ablation.stumps
        self._unlisted = self._unlisted_points() if ablation.is_additive else None
        self._count_headings = [
            heading
            for name, heading in {"rows": "Rows", "event_rate": "Event rate"}.items()
            if card[name].count()
        ]
        unit = 20.0
        if self._is_regression:
            unit = np.abs(card["points"].to_numpy()[1:]).max(initial=0) or 1.0
        elif isinstance(model.task, Classification) and model.task.points:
            unit = model.task.points.to_double
        self._decimals = max(0, _DIGITS - 1 - math.floor(math.log10(unit)))

    def notes(self) -> Iterator[str]:
        """Yield sentences on how to read the tables."""
        if self._has_curves and self._table and self._table.numbers:
            beyond = "follow their trend" if self._is_regression else "stay flat"
            yield (
                "Add the base and the points from each table. Across a band they run from its "
                f"first figure to its second, and beyond the outer bands they {beyond}."
            )
        if self._count_headings:
            yield "Rows are those of training."

    def tables(self) -> Iterator[TextTable]:
        """Yield for each label its base, and then a table for each term."""
        labels = self._card.group_by("label", maintain_order=True)
        for output, ((label,), lines) in enumerate(labels):
            sections = lines.partition_by("column", "importance", maintain_order=True)
            single = [
                self._line(column, value, points)
                for section in sections
                if _is_single(section)
                for column, value, points in section.select("column", "value", "points").rows()
            ]
            title = f"Points towards {self._target} = {label}" if label else "Points"
            yield TextTable(title, ["", "Points"], single)
            for section in sections:
                if not _is_single(section):
                    yield from self._section(section, output)

    def _line(self, column: str, value: str | None, points: float) -> list[str]:
        if column == BASE and self._table:
            return [column, self._format(points)]
        return [f"{column} {value or ''}".rstrip(), format_points(points)]

    def _section(self, section: pl.DataFrame, output: int) -> Iterator[TextTable]:
        name, importance = section.select("column", "importance").row(0)
        if importance is None:  # words, or the intervals of a LIBSVM feature
            lines = section.select("value", "points").rows()
            rows = [[value, format_points(points)] for value, points in lines]
            yield TextTable(name, ["Value", "Points"], rows)
            return
        assert self._table is not None
        title = f"{name} (importance {self._format(importance).lstrip('+')})"
        term = self._terms[name]
        unlisted = None if self._unlisted is None else self._format(self._unlisted[term, output])
        n_numbers = len(self._table.numbers)
        pair = term - n_numbers - len(self._table.categories)
        if pair >= 0:
            yield from self._pair(title, section, self._table.pairs.axes[pair], unlisted)
            return
        n_knots = self._table.numbers.n_knots[term] if term < n_numbers and self._has_curves else 0
        rows = list(self._curve(section[:n_knots])) if n_knots else []
        lines = section[n_knots:].select("value", "points", "rows", "event_rate").rows()
        has_unlisted = term >= n_numbers and unlisted is not None
        rates = []  # of the levels seen once that score as a new one does
        for value, points, n_rows, rate in lines:
            if has_unlisted and n_rows == 1 and self._format(points) == unlisted:
                rates.append(rate or 0.0)
            else:
                rows.append([value, self._format(points), *self._counts(n_rows, rate)])
        if has_unlisted:
            counts = self._counts(len(rates), fmean(rates) if rates else None)
            rows.append([_UNLISTED, str(unlisted), *counts])
        yield TextTable(title, ["Value", "Points", *self._count_headings], rows)

    def _curve(self, section: pl.DataFrame) -> Iterator[list[str]]:
        """Yield a band for each stretch over which a curve is straight, to within the tolerance."""
        knots = section["value"].cast(pl.Float64).to_numpy()
        points = section["points"].to_numpy()
        unit = 10.0**-self._decimals
        kept = _simplify(knots, points, _TOLERANCE * unit)
        bounds = _round_knots(knots[kept], points[kept], unit / 2)
        names = [f"{low} to under {high}" for low, high in pairwise(bounds)]
        names.append(bounds[-1] if self._is_regression else f"{bounds[-1]} or more")
        figures = [self._format(own) for own in points[kept]]
        rows = section["rows"].fill_null(0).to_numpy()
        events = rows * section["event_rate"].fill_null(0).to_numpy()
        sums = np.add.reduceat([rows, events], kept, axis=1).T
        for name, first, last, (n_rows, n_events) in zip(
            names, figures, [*figures[1:], figures[-1]], sums, strict=True
        ):
            counts = self._counts(int(n_rows), n_events / n_rows if n_rows else None)
            yield [name, first if first == last else f"{first} to {last}", *counts]

    def _pair(
        self, title: str, section: pl.DataFrame, axes: tuple[Axis, Axis], unlisted: str | None
    ) -> Iterator[TextTable]:
        """Yield two-way tables of the points and of the counts, with the longer labels down."""
        down, across = axes
        cells = np.arange(len(section)).reshape(down.n_bands, across.n_bands)
        if sum(map(len, across.labels())) > sum(map(len, down.labels())):
            across, down = axes
            cells = cells.T
        layout = f"{down.column} down and {across.column} across"
        if unlisted and any(isinstance(axis, CategoryAxis) for axis in axes):
            layout += f"; {unlisted} for any other category"
        contents = {f"{title}: points, {layout}": [self._format(own) for own in section["points"]]}
        if self._count_headings:
            counts = section.select("rows", "event_rate").rows()
            what = " and ".join(self._count_headings).lower()
            contents[f"{section['column'][0]}: {what}"] = [
                " ".join(f"{cell:>6}" for cell in self._counts(*own)) for own in counts
            ]
        for heading, texts in contents.items():
            columns = [
                [label, *(texts[cell] for cell in own)]
                for label, own in zip(across.labels(), cells.T, strict=True)
            ]
            yield from _fit_to_page(heading, ["", *down.labels()], columns)

    def _unlisted_points(self) -> Floats | None:
        """Return each tabular term's points where its features are 0, as for a new category."""
        if self._table is None or not (n_terms := self._table.n_tabular):
            return None
        zeros = csr_from_dense(np.zeros((n_terms, 0), np.float32))
        return self._effects.points(0, Probes(np.arange(n_terms), pl.Series(), zeros))

    def _counts(self, n_rows: int | None, event_rate: float | None) -> list[str]:
        cells = [f"{n_rows or 0:,}", "-" if event_rate is None else f"{event_rate:.1%}"]
        return cells[: len(self._count_headings)]

    def _format(self, points: float) -> str:
        rounded = round(points, self._decimals)
        return f"{rounded:+,.{self._decimals}f}" if rounded else "0"


def _is_single(section: pl.DataFrame) -> bool:
    """Whether a section is the base, or another that needs no table of its own."""
    return len(section) == 1 and section["importance"][0] is None


def _simplify(knots: Floats, points: Floats, tolerance: float) -> Integers:
    """Return the knots of a curve that is within a tolerance of another (Douglas and Peucker).

    >>> _simplify(np.arange(5.0), np.array([0, 1.01, 2, 2, 2]), 0.02).tolist()
    [0, 2, 4]
    """
    kept = np.unique([0, len(knots) - 1])
    while (
        errors := np.abs(np.interp(knots, knots[kept], points[kept]) - points)
    ).max() > tolerance:
        kept = np.union1d(kept, errors.argmax())
    return kept


def _round_knots(knots: Floats, points: Floats, tolerance: float) -> list[str]:
    """Return knots with the fewest digits that keep their order, and the points within tolerance.

    They are rounded down, so that the rows at a knot stay in its band.

    >>> _round_knots(np.array([0, 0.9999999, 12345.678]), np.array([0.0, 5, 6]), 0.005)
    ['0', '0.9999', '12345']
    """
    widths = np.diff(knots)
    with np.errstate(divide="ignore", over="ignore"):
        slack = widths * np.minimum(_MAX_SHIFT, tolerance / np.abs(np.diff(points)))
    slack = np.minimum(np.append(slack, np.inf), np.append(np.inf, slack))
    spelt = []
    for knot, allowed in zip(knots.tolist(), slack, strict=True):
        lengths = range(max(_DIGITS, len(f"{abs(knot):.0f}")), 18)
        floors = (float(Context(n, ROUND_FLOOR).create_decimal(repr(knot))) for n in lengths)
        spelt.append(spell_number(next((x for x in floors if knot - x <= allowed), knot)))
    return spelt


def _fit_to_page(
    title: str, names: Sequence[str], columns: Sequence[Sequence[str]]
) -> Iterator[TextTable]:
    """Yield a table in parts that fit the page. Each column, like ``names``, has its heading."""
    room = _PAGE_WIDTH - 2 - max(map(cell_len, names))
    parts: list[list[Sequence[str]]] = []
    used = math.inf
    for column in columns:
        width = 2 + max(map(cell_len, column))
        if used + width > room:
            parts.append([])
            used = 0
        parts[-1].append(column)
        used += width
    for number, part in enumerate(parts):
        header, *rows = map(list, zip(names, *part, strict=True))
        yield TextTable("(continued)" if number else title, header, rows)
