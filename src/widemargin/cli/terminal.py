"""The output of the commands as text."""

import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from rich.cells import cell_len

if TYPE_CHECKING:
    import polars as pl

    from widemargin.report.summary import Fields, TextTable

# Control characters, bidirectional overrides and surrogates.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# Any other column of a table of reasons was copied from the input.
_REASON_COLUMNS = {
    "row",
    "prediction",
    "against",
    "score",
    "column",
    "value",
    "points",
    "training_row",
}


def printable(text: str) -> str:
    r"""Return text with its control characters escaped, so that a terminal does not act on them.

    >>> print(printable("\x1b[31mred"))
    \x1b[31mred
    """
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def print_fields(fields: "Fields") -> None:
    """Print each heading and its text on one line."""
    for heading, text in fields:
        print(f"{heading:<13}{printable(text)}")


def print_tables(tables: Iterable["TextTable"]) -> None:
    """Print tables, with the first column aligned left and the others right."""
    for table in tables:
        rows = [[printable(cell) for cell in row] for row in (table.header, *table.rows)]
        widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
        print(f"\n{printable(table.title)}")
        for row in rows:
            pads = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
            cells = [pad + cell for pad, cell in zip(pads, row, strict=True)]
            cells[0] = row[0] + pads[0]
            print("  ".join(["", *cells]).rstrip())


def print_reasons(reasons: "pl.DataFrame", target: str) -> None:
    """Print each prediction, followed by its reasons."""
    previous_output = None
    for reason in reasons.iter_rows(named=True):
        output = (reason["row"], reason["prediction"])
        if output != previous_output:
            print("\n" + printable(_describe_prediction(reason, target)))
            previous_output = output
        training_row = reason.get("training_row")
        name = f"training row {training_row}" if training_row else reason["column"]
        _print_points(reason["points"], f"{name}: {reason['value']}" if reason["value"] else name)


def _describe_prediction(reason: Mapping[str, Any], target: str) -> str:
    copied = "".join(
        f", {name} {value}" for name, value in reason.items() if name not in _REASON_COLUMNS
    )
    score = format_points(reason["score"])
    if isinstance(reason["prediction"], str):
        against = f" against {reason['against']}" if "against" in reason else ""
        prediction = f"{reason['prediction']}{against}, {score} points"
    else:
        prediction = score.lstrip("+")
    return f"Row {reason['row']}{copied}: {target} = {prediction}"


def _print_points(points: float, text: str) -> None:
    print(f"{format_points(points):>11}  {printable(text)}".rstrip())


def format_points(points: float) -> str:
    """Return a signed number with about four significant digits, and no exponent if it is large.

    >>> [format_points(points) for points in (0.0, -0.012345, 12.3, 123456.7)]
    ['0', '-0.01235', '+12.30', '+123,457']
    """
    if abs(points) < 1:
        return f"{points:+.4g}" if points else "0"
    return f"{points:+,.2f}" if abs(points) < 1000 else f"{points:+,.0f}"
