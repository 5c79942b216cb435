"""Write the parts of standard SQL, which all dialects share."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import TypeAlias

Lines: TypeAlias = list[str]
"""An expression. Lines are never split, so a line break in a name or a string stays as it is."""

MAX_OPERANDS = 100
"""Of one function or chain of operators. SQLite takes 127 arguments, and a depth of 1,000."""


def number(value: float) -> str:
    """Return a literal that is read as this very float. Without an exponent it would be a decimal.

    >>> number(30.0), number(-0.1), number(1e-7)
    ('30', '-0.1e0', '1e-07')
    """
    if value % 1 == 0 and abs(value) < 1e6:
        return str(int(value))
    digits = repr(float(value))
    return digits if "e" in digits else f"{digits}e0"


def plus(value: float) -> str:
    """Return what adds a number to the expression before it."""
    return f" {'-' if value < 0 else '+'} {number(abs(value))}" if value else ""


def line(height: float, slope: float, x: str, origin: float = 0.0) -> str:
    """Return the straight line that has some height at ``origin``.

    >>> line(1, -2, "x", 3), line(1, 0, "x", 3)
    ('-2 * (x - 3) + 1', '1')
    """
    if not slope:
        return number(height)
    run = f"({x}{plus(-origin)})" if origin else x
    return f"{number(slope)} * {run}{plus(height)}"


def case(branches: Iterable[tuple[str, str]], otherwise: str, of: str = "") -> Lines:
    """Return the result of the first condition that holds, or of the value that equals ``of``."""
    whens = [f"WHEN {condition} THEN {result}" for condition, result in branches]
    if not whens:
        return [otherwise]
    return [f"CASE {of}".rstrip(), *indented([*whens, f"ELSE {otherwise}"]), "END"]


def total(operands: Sequence[Lines]) -> Lines:
    """Return a sum, in brackets where it would otherwise be too deep an expression."""
    if len(operands) > MAX_OPERANDS:
        starts = range(0, len(operands), MAX_OPERANDS)
        parts = (total(operands[start : start + MAX_OPERANDS]) for start in starts)
        return total([["(", *indented(part), ")"] for part in parts])
    return [*operands[0], *chain(*([f"+ {first}", *rest] for first, *rest in operands[1:]))]


def select(columns: Sequence[Lines], source: str) -> Lines:
    with_commas = ([*lines, f"{last},"] for *lines, last in columns[:-1])
    return ["SELECT", *indented(chain(*with_commas, columns[-1])), f"FROM {source}"]


def named(expression: Lines, alias: str) -> Lines:
    return [*expression[:-1], f"{expression[-1]} AS {alias}"]


def indented(lines: Iterable[str]) -> Lines:
    return [f"  {text}" for text in lines]


def inline(lines: Lines) -> str:
    return " ".join(text.lstrip() for text in lines)
