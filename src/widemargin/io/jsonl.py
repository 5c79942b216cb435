"""JSON Lines: an object on each line, whose keys are the columns.

A nested object gives the columns ``user.age`` and ``user.town``, and a list of numbers ``x.1``,
``x.2`` and so on. Any other list is the text of its items, or in the target a list of labels.
"""

import json
import logging
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import msgspec
import polars as pl

from widemargin.core.exceptions import InputError, LineError
from widemargin.core.options import option
from widemargin.io.file import FileFormat, InputFile, OpenRequest
from widemargin.io.header import SAMPLE_LINES
from widemargin.io.stream import peek
from widemargin.io.table import (
    Cells,
    Record,
    Table,
    find_columns,
    format_names,
    name_columns,
    name_key,
)
from widemargin.io.values import (
    LABEL_SEPARATOR,
    format_column,
    format_value,
    readable,
    tidied,
    without_surrogates,
)
from widemargin.preprocessing.stacking import map_cells

_log = logging.getLogger(__name__)

BLOCK_BYTES = 2**22

# An array of objects matches too, so as to be refused as what it is. An object and a tab is a cell.
_START = re.compile(rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*["}](?![^\r\n]*\}\t+[^\s,\]}])')
_NESTED = frozenset({dict, list})
_NUMBERS = frozenset({int, float, type(None)})
_SAMPLE_ROWS = 20
_UNCHECKED_CELLS = 10**7
_MAX_CELLS_PER_VALUE = 100


class _Block(NamedTuple):
    """Consecutive objects, flattened, and their lines."""

    rows: list[dict[str, Any]]
    lines: list[int]

    def keys(self, n_rows: int | None = None) -> list[str]:
        return list(dict.fromkeys(chain.from_iterable(self.rows[:n_rows])))


class Flattener:
    """Makes each value of an object a single cell."""

    def __init__(self, request: OpenRequest) -> None:
        self._target = None if request.target is None else name_key(str(request.target))
        whole = [*request.ignore, *request.columns]
        self._whole = {name_key(str(name)) for name in whole}

    def flatten(self, row: dict[str, Any], prefix: str = "") -> dict[str, Any]:
        if not prefix and _NESTED.isdisjoint(map(type, row.values())):
            return row
        flat: dict[str, Any] = {}
        for key, value in row.items():
            name = prefix + key
            if type(value) not in _NESTED:
                flat[name] = value
            elif isinstance(value, list) and name_key(name) == self._target:
                flat[name] = _join(value, LABEL_SEPARATOR)
            elif isinstance(value, list) and not _NUMBERS.issuperset(map(type, value)):
                flat[name] = _join(value, ", ")
            elif name_key(name) in self._whole:
                flat[name] = _join(value if isinstance(value, list) else [value], ", ")
            elif isinstance(value, list):
                flat.update((f"{name}.{at}", number) for at, number in enumerate(value, 1))
            else:
                flat.update(self.flatten(value, f"{name}."))
        return flat


def _join(items: Iterable[object], separator: str) -> str:
    cells = (
        json.dumps(item, ensure_ascii=False) if type(item) in _NESTED else format_value(item)
        for item in items
    )
    return separator.join(filter(None, cells))


def _parse(file: InputFile) -> Iterator[_Block]:
    """Yield blocks that are never empty. The rows before a bad line come before its error."""
    flatten = Flattener(file.request).flatten
    n_before = 0
    for data in file.line_blocks(BLOCK_BYTES):
        texts = data.decode().split("\n")[:-1]
        block = _Block([], [])
        error = None
        for line, text in enumerate(texts, n_before + 1):
            if not (text := text.strip().removeprefix("\ufeff")):
                continue
            try:
                block.rows.append(flatten(_parse_object(text)))
            except (ValueError, RecursionError) as cause:
                error = _line_error(file.name, line, text, cause)
                break
            block.lines.append(line)
        if block.rows:
            yield block
        if error:
            raise error
        n_before += len(texts)


def _parse_object(text: str) -> dict[str, Any]:
    try:
        row = msgspec.json.decode(text)
    except msgspec.DecodeError:  # Python also writes NaN and lone surrogates, which JSON lacks
        row = json.loads(text)
    if not isinstance(row, dict):
        raise ValueError("it is another kind of value")
    return row


def _line_error(source: str, line: int, text: str, cause: Exception) -> LineError:
    is_syntax = isinstance(cause, json.JSONDecodeError)
    reason = str(cause).replace("line 1 ", "").partition(" (char")[0] if is_syntax else cause
    return LineError(
        f"{source}, line {line}: {text[:40]!r} is not a JSON object ({reason}). "
        "JSON Lines has one whole object on each line, and no array around them.",
        line,
    )


def _matches(file: InputFile) -> bool:
    """Whether the first line begins an object, or most do, so that a bad first line is named."""
    if file.request.options.separator is not None:
        return False
    head = file.text.head
    lines = head.split(b"\n", _SAMPLE_ROWS)[:_SAMPLE_ROWS]
    n_objects = sum(_START.match(line) is not None for line in lines)
    return _START.match(head) is not None or 2 * n_objects > len(lines)


def _open(file: InputFile) -> Table:
    request = file.request
    first, blocks = peek(_parse(file), file.name)
    if request.schema is not None:
        keys = _keys_of_new_data(first.keys(), request)
    elif request.live:
        keys = first.keys(SAMPLE_LINES)
        blocks = _warning_of_late_keys(blocks, keys, file.name)
    elif file.path.is_file():
        keys = _all_keys(_parse(InputFile(file.path, file.name, request)), file.name)
    else:  # a pipe, from which training reads every row into memory anyway
        kept = list(blocks)
        keys = _all_keys(kept, file.name)
        blocks = iter(kept)

    def read(positions: Sequence[int]) -> Iterator[Cells]:
        wanted = [keys[position] for position in positions]
        absent = set(wanted).intersection(request.columns)
        for block in blocks:
            present = block.keys()
            found = find_columns(wanted, present, file.name) if request.schema else {}
            absent -= found.keys()
            names = [present[found[key]] if key in found else key for key in wanted]
            values = ([row.get(name) for row in block.rows] for name in names)
            columns = [format_column(column, request.options.decimal) for column in values]
            verbatim = map_cells(readable, columns) if request.schema else None
            columns = map_cells(tidied, columns)
            yield Cells(columns, f"{file.name}, line", pl.Series(block.lines), verbatim=verbatim)
        if absent:
            missing = format_names(sorted(absent))
            _log.warning("%s: no line has %s, so every row lacks that value", file.name, missing)

    return Table(
        file.name,
        "jsonl",
        name_columns(map(without_surrogates, keys)),
        read,
        decimal=".",
        schema_fields={"encoding": file.text.encoding},
        is_text=True,
        sample=[
            Record(line, [format_value(row.get(key)) or "" for key in keys])
            for line, row in zip(first.lines[:_SAMPLE_ROWS], first.rows, strict=False)
        ],
    )


def _all_keys(blocks: Iterable[_Block], source: str) -> list[str]:
    """Return the keys of all lines. Refuse keys that are data, as in a map of words to counts."""
    counts = Counter[str]()
    n_rows = 0
    for block in blocks:
        counts.update(chain.from_iterable(block.rows))
        n_rows += len(block.rows)
    if n_rows * len(counts) > max(_UNCHECKED_CELLS, _MAX_CELLS_PER_VALUE * counts.total()):
        raise InputError(
            f"{source} has {len(counts):,} different keys, most on very few lines, such as "
            f"{counts.most_common()[-1][0]!r}. Leave out what holds them with {option('ignore')}, "
            "or save data this sparse in the LIBSVM format."
        )
    return list(counts)


def _keys_of_new_data(keys: list[str], request: OpenRequest) -> list[str]:
    """Add the model's columns that the first lines leave out, unless they leave out all."""
    schema = request.schema
    assert schema is not None
    found = find_columns([*request.columns, schema.target], keys, "The first lines")
    if found.keys().isdisjoint(request.columns):
        return keys
    expected = [*request.columns, schema.target] if request.live else request.columns
    return [*keys, *(name for name in expected if name not in found)]


def _warning_of_late_keys(
    blocks: Iterator[_Block], keys: Collection[str], source: str
) -> Iterator[_Block]:
    """Warn once if a stream has keys that were not there when its columns were decided."""
    for block in blocks:
        yield block
        if late := sorted(set(block.keys()).difference(keys)):
            _log.warning(
                "%s: the first lines lack %s, which the model therefore does without",
                source,
                format_names(late),
            )
            break
    yield from blocks


FORMAT = FileFormat(
    description="JSON Lines",
    options=("encoding", "decimal"),
    matches=_matches,
    open=_open,
)
