"""What the commands print for people."""

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

from rich.cells import cell_len

from widemargin.report.facts import Facts, Grid

if TYPE_CHECKING:
    import polars as pl

# Control characters, and the marks that reorder text.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_REASON = "row", "prediction", "against", "score", "column", "value", "points", "training_row"


def printable(text: str) -> str:
    r"""Spell out what a terminal would obey, so that a user's text stays text.

    >>> print(printable("\x1b[31mred"))
    \x1b[31mred
    """
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def print_facts(facts: Facts) -> None:
    for heading, fact in facts:
        print(f"{heading:<13}{printable(fact)}")


def print_grids(grids: Iterable[Grid]) -> None:
    for grid in grids:
        lines = [list(map(printable, line)) for line in (grid.header, *grid.lines)]
        widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
        print(f"\n{printable(grid.title)}")
        for line in lines:
            gaps = [
                " " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)
            ]
            others = (gap + cell for gap, cell in zip(gaps[1:], line[1:], strict=True))
            print("  ".join(["", line[0] + gaps[0], *others]).rstrip())


def print_scorecard(card: "pl.DataFrame", target: str) -> None:
    for (label,), own in card.group_by("label", maintain_order=True):
        print(printable(f"Points towards {target} = {label}" if label else "Points").join("\n\n"))
        for (column, importance), lines in own.group_by(
            "column", "importance", maintain_order=True
        ):
            if len(lines) == 1 and importance is None:
                _print_points(lines["points"][0], f"{column} {lines['value'][0] or ''}")
                continue
            weight = (
                "" if importance is None else f" (importance {_amount(importance).lstrip('+')})"
            )
            print(printable(column + weight))
            for value, points in lines.select("value", "points").rows():
                _print_points(points, value)


def print_reasons(table: "pl.DataFrame", target: str) -> None:
    """Print whole rows' reasons."""
    claim = None
    for line in table.iter_rows(named=True):
        if claim != (claim := (line["row"], line["prediction"])):
            kept = "".join(f", {name} {line[name]}" for name in line if name not in _REASON)
            verdict = _amount(line["score"]).lstrip("+")
            if isinstance(line["prediction"], str):
                against = f" against {line['against']}" if "against" in line else ""
                verdict = f"{line['prediction']}{against}, {_amount(line['score'])} points"
            print("\n" + printable(f"Row {line['row']}{kept}: {target} = {verdict}"))
        name = f"training row {row}" if (row := line.get("training_row")) else line["column"]
        _print_points(line["points"], f"{name}: {line['value']}" if line["value"] else name)


def _print_points(points: float, reason: str) -> None:
    print(f"{_amount(points):>11}  {printable(reason)}".rstrip())


def _amount(points: float) -> str:
    """Show four digits or more, and no exponent for a sum of money.

    >>> [_amount(points) for points in (0.0, -0.012345, 12.3, 123456.7)]
    ['0', '-0.01235', '+12.30', '+123,457']
    """
    if abs(points) < 1:
        return f"{points:+.4g}" if points else "0"
    return f"{points:+,.{2 if abs(points) < 1000 else 0}f}"
