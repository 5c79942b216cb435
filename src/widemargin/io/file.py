"""What a file format is given and what it must provide. `formats` lists the formats."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from widemargin.io.encoding import to_utf8
from widemargin.io.header import is_name
from widemargin.io.libsvm.detect import looks_like_libsvm
from widemargin.io.live import coalesce, whole_lines
from widemargin.io.options import ReadOptions
from widemargin.io.schema import Column, Schema
from widemargin.io.sparse import SparseTable
from widemargin.io.stream import CHUNK_BYTES, line_blocks, peek, read_chunks
from widemargin.io.table import Table, name_key


@dataclass(frozen=True)
class OpenRequest:
    """What is known about a source before it is opened."""

    options: ReadOptions
    target: str | int | None = None
    """Its name helps to find the header, the sheet or the mail header that holds the labels."""
    schema: Schema | None = None
    """The schema to read by, or None if one is to be inferred."""
    columns: Sequence[str] = ()
    """The schema's columns that the caller needs."""
    live: bool = False
    """Whether to yield rows as soon as they arrive."""
    block_bytes: int = CHUNK_BYTES
    """The bytes of a LIBSVM file that make one chunk."""
    keep_empty_rows: bool = False
    """Whether a row of empty cells above another row is a row, so that the output lines up."""
    ignore: Sequence[str | int] = ()
    """The columns that training leaves out, which may therefore hold anything."""
    n_jobs: int | None = None
    """The threads that parse a LIBSVM file."""
    expects_labels: bool = False
    """Whether the caller has no use for rows without labels."""

    @property
    def needed(self) -> list[Column]:
        return self.schema.select(self.columns) if self.schema else []

    @property
    def header_names(self) -> list[str]:
        """The names that a header is known to have."""
        if self.schema is not None:
            return [column.name for column in self.needed if self.schema.header]
        return [self.target] if is_name(self.target) else []

    @property
    def string_columns(self) -> set[str]:
        """The `name_key` of each needed column in which training had strings."""
        return {name_key(column.name) for column in self.needed if column.dtype == "string"}

    @property
    def takes_texts(self) -> bool:
        """Whether there is a schema of a table, and all the needed columns hold strings."""
        has_columns = self.schema is not None and not self.expects_sparse
        return has_columns and all(column.dtype == "string" for column in self.needed)

    @property
    def expects_sparse(self) -> bool:
        """Whether the schema is that of a LIBSVM file."""
        return self.schema is not None and self.schema.format == "libsvm"


@dataclass(frozen=True)
class DecodedText:
    """The content of a text file, as UTF-8."""

    encoding: str
    """The file's own encoding."""
    head: bytes
    chunks: Iterator[bytes]
    """All the chunks, from ``head`` on."""


class InputFile:
    """A file or a pipe that has been opened and decompressed, and can be read once.

    Attributes
    ----------
    head : bytes
        The first chunk, by which formats are recognised.
    chunks : iterator of bytes
        All the chunks, from ``head`` on. A text format reads `line_blocks` instead.
    """

    def __init__(self, path: Path, name: str, request: OpenRequest) -> None:
        self.path = path
        self.name = name
        self.request = request
        chunks: Iterator[bytes] = read_chunks(path, live=request.live)
        if request.live:
            chunks = coalesce(chunks, has_schema=request.schema is not None)
        self.head, self.chunks = peek(chunks, name)

    @cached_property
    def text(self) -> DecodedText:
        """The decoded content. This consumes ``chunks``, so binary formats are tried first."""
        request = self.request
        encoding = request.options.encoding
        is_guessed = encoding is None and request.options.separator is None
        may_be_libsvm = is_guessed and (request.schema is None or request.expects_sparse)
        if may_be_libsvm and looks_like_libsvm(self.head) and self.head.isascii():
            # LIBSVM is ASCII where it matters, and decoding would take longer than parsing.
            return DecodedText("utf-8", self.head, self.chunks)
        expected = request.schema.encoding if request.schema else "utf-8"
        encoding, chunks = to_utf8(self.chunks, self.name, encoding, expected, live=request.live)
        return DecodedText(encoding, *peek(chunks, self.name))

    def line_blocks(self, block_bytes: int) -> Iterator[bytes]:
        """Return the text in blocks of whole lines: of about this size, or as they arrive."""
        if self.request.live:
            return whole_lines(self.text.chunks, self.name)
        return line_blocks(self.text.chunks, self.name, block_bytes)


@dataclass(frozen=True)
class FileFormat:
    """How to recognise and open the files of one format."""

    description: str
    """Completes "..., which is" in a message."""
    options: tuple[str, ...]
    """The `ReadOptions` that apply. Any other is refused."""
    matches: Callable[[InputFile], bool]
    open: Callable[[InputFile], Table | SparseTable]
    is_sparse: bool = False
    """Whether ``open`` returns a `SparseTable`."""
