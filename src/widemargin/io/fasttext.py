"""fastText's lines: a text, with a word such as ``__label__spam`` for each of its labels."""

import re
from collections.abc import Iterator, Sequence

import polars as pl

from widemargin.core.exceptions import InputError
from widemargin.io.encoding import COLOUR_CODE
from widemargin.io.file import FileFormat, InputFile
from widemargin.io.options import ColumnRoles
from widemargin.io.stream import peek
from widemargin.io.table import Cells, Table, format_names, row_numbers
from widemargin.io.values import LABEL_SEPARATOR, readable, tidied

BLOCK_BYTES = 2**23

_PREFIX = "__label__"
_LABEL = rf"(?:^|\s){_PREFIX}\S+"
# A label that a comma or a quote mark follows is a cell of a delimited file.
_PLAIN_LABEL = re.compile(rf'(?<!\S){_PREFIX}[^\s,;|"]+(?!\S)')
_HEADER = re.compile(r"\t|^(?=\S+$).+[,;|].|^text$")
_SAMPLE_BYTES = 2**16


def _matches(file: InputFile) -> bool:
    request = file.request
    schema = request.schema
    if request.options.separator or (schema and _PREFIX in "".join(schema.labels)):
        return False  # the prefix is part of this model's labels, so it was trained on a table
    head = file.text.head[:_SAMPLE_BYTES].decode("utf-8-sig", "replace")
    lines = re.sub(COLOUR_CODE, "", head).strip().splitlines() or [""]
    is_labelled = [_PLAIN_LABEL.search(line) is not None for line in lines if line]
    if not _PLAIN_LABEL.search(lines[0]) and _HEADER.search(lines[0]):
        return False
    if schema is not None and len(request.columns) == 1:
        # A stream's labels may be yet to come.
        return any(is_labelled) or (request.live and schema.format == "fasttext")
    return 4 * sum(is_labelled) > len(is_labelled)


def _open(file: InputFile) -> Table:
    request = file.request
    schema = request.schema
    first, chunks = peek(_parse(file), file.name)
    target = schema.target if schema else "label"
    text, *others = _text_columns(file)
    has_target = schema is None or request.live or first.columns[1].count() > 0
    names = [text, *others, target] if has_target else [text, *others]

    def read(positions: Sequence[int]) -> Iterator[Cells]:
        for cells in chunks:
            texts, labels = cells.columns
            columns = [texts, *(texts.clear(len(cells)) for _ in others), labels]
            verbatim = [*columns[:-1], readable(labels)]
            yield Cells(columns, cells.origin, cells.lines, verbatim=verbatim).select(positions)

    return Table(
        file.name,
        "fasttext",
        names,
        read,
        schema_fields={"encoding": file.text.encoding, "quoted": False},
        default_roles=ColumnRoles(None if request.target else target, types={text: "text"}),
        is_text=True,
    )


def _text_columns(file: InputFile) -> list[str]:
    """Return the column that the text is for, and then any that are left empty."""
    request = file.request
    names = [column.name for column in request.needed if not column.optional]
    if request.schema and request.schema.format == "mail":
        return ["body", *(name for name in names if name != "body")]
    if len(names) > 1:
        raise InputError(
            f"{file.name} has fastText's lines, with one text each, "
            f"but the model needs the columns {format_names(names)}."
        )
    return names or ["text"]


def _parse(file: InputFile) -> Iterator[Cells]:
    """Yield the texts and the labels. Among new lines without labels, a blank one is a row."""
    line = pl.col("content")
    words = line.str.extract_all(_LABEL)
    labels = words.list.eval(pl.element().str.strip_chars().str.strip_prefix(_PREFIX))
    n_before = 0
    for block in file.line_blocks(BLOCK_BYTES):
        content = tidied(pl.Series([block.decode()]).str.split("\n")[0].head(-1))
        rows = pl.DataFrame({"content": content, "line": row_numbers(n_before, len(content))})
        n_before += len(content)
        if file.request.schema is None or _PREFIX.encode() in block:
            rows = rows.drop_nulls()
        cells = rows.select(
            text=line.str.replace_all(_LABEL, ""),
            label=labels.list.unique().list.sort().list.join(LABEL_SEPARATOR),
        )
        if len(rows):
            yield Cells(list(map(tidied, cells)), f"{file.name}, line", rows["line"])


FORMAT = FileFormat(
    description="a fastText file",
    options=("encoding",),
    matches=_matches,
    open=_open,
)
