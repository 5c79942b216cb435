"""Spell Python values as cells, for the formats in which each cell has a type of its own."""

import datetime
import re
from collections.abc import Sequence
from typing import cast

import numpy as np
import polars as pl

from widemargin.io.encoding import COLOUR_CODE
from widemargin.io.numerals import format_numbers
from widemargin.io.schema import DecimalMark

LABEL_SEPARATOR = "\x1f"
"""Joins the labels that a format lists for one row. Unlike a comma, it is in no label or number."""

_DECIMAL_COMMA = re.compile(r"\s*[-+]?\d+,(\d{1,2}|\d{4,})\s*")


def to_series(strings: Sequence[str | None]) -> pl.Series:
    """Return cells as they are, except that a lone surrogate becomes ``?``."""
    try:
        return pl.Series(strings, dtype=pl.String)
    except UnicodeEncodeError:
        return pl.Series([cell and without_surrogates(cell) for cell in strings], dtype=pl.String)


def tidied(strings: pl.Series) -> pl.Series:
    """Remove outer spaces and a terminal's colour codes, and make what is then empty null."""
    return strings.str.replace_all(COLOUR_CODE, "").str.strip_chars().replace("", None)


def without_surrogates(text: str) -> str:
    """Replace the halves of characters that Polars refuses, as in an emoji that was cut short."""
    return text.encode(errors="replace").decode()


def readable(cells: pl.Series) -> pl.Series:
    """Return cells as output shows them, with commas between labels."""
    return cells.str.replace_all(LABEL_SEPARATOR, ", ", literal=True)


def format_column(values: Sequence[object], decimal: DecimalMark | None) -> pl.Series:
    """Return cells, not yet `tidied`. True numbers take the decimal mark of any typed as text."""
    types = set(map(type, values)) - {type(None)}
    if types <= {str}:
        return to_series(cast(Sequence[str | None], values))
    if types <= {int, float} and (cells := _format_numbers(values, decimal or ".")) is not None:
        return cells
    if decimal is None:
        has_commas = any(isinstance(v, str) and _DECIMAL_COMMA.fullmatch(v) for v in values)
        decimal = "," if has_commas else "."
    return to_series([format_value(value, decimal) for value in values])


def _format_numbers(values: Sequence[object], decimal: DecimalMark) -> pl.Series | None:
    """Return `format_value` of many numbers at once, unless one is very large or very small."""
    try:
        numbers = np.array(values, np.float64)
    except OverflowError:
        return None
    sizes = np.abs(numbers)
    if ((sizes >= 1e15) | ((sizes > 0) & (sizes < 1e-4))).any():  # exponents are spelt otherwise
        return None
    digits = format_numbers(pl.Series(numbers, nan_to_null=True))
    digits = (digits + "0").zip_with((digits.str.slice(-4, 1) == ".").fill_null(False), digits)
    return digits.str.replace(".", decimal, literal=True)


def format_value(value: object, decimal: DecimalMark = ".") -> str | None:
    """Return a value as a delimited file would have it."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, float):
        if value != value:
            return None
        digits = repr(value).removesuffix(".0")
        if digits[-4:-3] == "." and "e" not in digits:
            digits += "0"  # with exactly three decimals, the mark could pass for that of thousands
        return digits.replace(".", decimal)
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return str(value)
