"""Read the lists of labels that programs write in one cell.

JSON writes ``["a", "b"]``, Python ``['a', 'b']``, NumPy ``['a' 'b']`` and PostgreSQL ``{a,b}``.
Each becomes the cell that a list in JSON Lines does.
"""

import re
from collections.abc import Iterable

import polars as pl

from widemargin.io.numerals import MISSING_STRINGS
from widemargin.io.values import LABEL_SEPARATOR, to_series

_BRACKETED = r"(?s)^(\[.*\]|\{.*\})$"
_ITEM = re.compile(
    r"""(?: "((?:[^"\\]|\\.)*+)" | '((?:[^'\\]|\\.)*+)' | ([^,"'\[\]{}][^,"\[\]{}]*+) )
        (?: \s*+,\s*+ | \s++ | $ )""",
    re.VERBOSE | re.DOTALL,
)
_SPACED_INTEGERS = re.compile(r"[-\d\s]*")
_ESCAPE = re.compile(r"\\(x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|.)", re.DOTALL)
_NULLS = ("null", "NULL", "None", "nan", "NaN")


def parse_list(cell: str) -> list[str] | None:
    """Return the labels that a cell lists, or None if it is not a list.

    >>> [parse_list(cell) for cell in ["['a' 'b']", '{a,"b, c"}', "[ 8 20]", "[]", "[0, 5)"]]
    [['a', 'b'], ['a', 'b, c'], ['8', '20'], [], None]
    """
    if not re.match(_BRACKETED, cell):
        return None
    body = cell[1:-1].strip()
    if _SPACED_INTEGERS.fullmatch(body):
        return body.split()
    labels = []
    position = 0
    while position < len(body):
        if not (item := _ITEM.match(body, position)):
            return None
        double_quoted, single_quoted, bare = item.groups("")
        if bare not in _NULLS:
            labels.append((bare or _unescape(double_quoted or single_quoted)).strip())
        position = item.end()
    return list(filter(None, labels))


def holds_lists(target: pl.Series, *, is_multilabel: bool) -> bool:
    """Whether a training target holds lists, and not labels such as ``[0, 5]`` or ``[urgent]``.

    It does if any list has quotes. Otherwise every cell must be a list, and their lengths must
    differ, unless the task is known to be multilabel.
    """
    lists = _find_lists(target)
    if not lists:
        return False
    if any(cell[1:].lstrip()[0] in "\"'" for cell in lists):
        return True
    others = target.drop_nulls().filter(~target.drop_nulls().is_in([*lists, *MISSING_STRINGS]))
    return others.is_empty() and (is_multilabel or len(set(map(len, lists.values()))) > 1)


def has_bracketed_label(labels: Iterable[str]) -> bool:
    """Whether one of a schema's labels looks like a list, so that training took it as written."""
    return any(parse_list(label) is not None for label in labels)


def unwrap_lists(cells: pl.Series) -> pl.Series:
    """Replace each list by its labels, joined by `LABEL_SEPARATOR`, or by null if it has none."""
    lists = _find_lists(cells)
    if not lists:
        return cells
    joined = to_series([LABEL_SEPARATOR.join(labels) or None for labels in lists.values()])
    return cells.replace(list(lists), joined)


def _find_lists(cells: pl.Series) -> dict[str, list[str]]:
    """Return the labels of each distinct cell that is a list."""
    if cells.dtype != pl.String:
        return {}
    bracketed = cells.filter(cells.str.contains(_BRACKETED)).unique()
    return {cell: labels for cell in bracketed if (labels := parse_list(cell)) is not None}


def _unescape(quoted: str) -> str:
    def character(escape: re.Match[str]) -> str:
        code = escape[1]
        return chr(int(code[1:], 16)) if code[1:] else " " if code in "nrt" else code

    # JSON escapes a character such as an emoji as its two halves in UTF-16.
    halves = _ESCAPE.sub(character, quoted).encode("utf-16", "surrogatepass")
    return halves.decode("utf-16", "replace")
