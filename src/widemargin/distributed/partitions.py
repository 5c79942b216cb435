"""Cut a source into pieces that workers can read on their own."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

from widemargin.core.exceptions import InputError, LineError
from widemargin.io.options import DEFAULT_READ_OPTIONS, ReadOptions
from widemargin.io.reader import read_batches
from widemargin.io.schema import Batch, Schema
from widemargin.io.sources import Source, name_of, parts_of, paths_of
from widemargin.io.stream import CHUNK_BYTES, line_blocks

_LEAST_RANGE = 2**20
_LABELLED = re.compile(rb"(\s*#.*)*\s*[^\s:]+\s[^:]*:")


@dataclass(frozen=True)
class Partition:
    """All of a part of a source, a range of its bytes, or every so many of its batches."""

    paths: list[Path]
    """One, unless they are the classes of mail."""
    order: tuple[int, int]
    """The part's place in the source, and the range's place in the part."""
    span: tuple[int, int] | None = None
    turn: tuple[int, int] = (0, 1)

    @property
    def size(self) -> float:
        if self.span:
            return self.span[1] - self.span[0]
        return sum(path.stat().st_size for path in self.paths) / self.turn[1]

    def read(
        self,
        schema: Schema,
        columns: Sequence[str],
        read_options: ReadOptions,
        extras: Sequence[str | int] = (),
        block_bytes: int = CHUNK_BYTES,
        *,
        is_training: bool = False,
    ) -> Iterator[tuple[int, Batch]]:
        """Yield batches, each with its place among those of the range or the part."""
        if self.span is None or extras:
            batches = read_batches(
                self.paths,
                schema,
                columns=columns,
                extras=extras,
                read_options=read_options,
                block_bytes=block_bytes,
                is_training=is_training,
            )
        else:
            batches = _read_range(self.paths[0], *self.span, schema, block_bytes)
        return islice(enumerate(batches), self.turn[0], None, self.turn[1])


def partition_source(
    source: Source, schema: Schema, read_options: ReadOptions, most_bytes: float
) -> list[Partition]:
    """Return pieces in the order of their rows. Only a plain LIBSVM file can be cut anywhere."""
    pieces = []
    for number, part in enumerate(parts_of(source, schema)):
        piece = Partition([path.absolute() for path in files_of(part)], (number, 0))
        count = int(-(-piece.size // max(most_bytes, _LEAST_RANGE)))
        if (
            count > 1
            and schema.format == "libsvm"
            and read_options == DEFAULT_READ_OPTIONS
            and _is_plain(piece.paths[0])
        ):
            spans = pairwise(int(piece.size) * k // count for k in range(count + 1))
            pieces += [Partition(piece.paths, (number, k), span) for k, span in enumerate(spans)]
        else:
            pieces.append(piece)
    return pieces


def assign_partitions(
    source: Source, schema: Schema, read_options: ReadOptions, workers: int
) -> list[list[Partition]]:
    """Give each worker an even share. If there are too few pieces, several read the same one."""
    size = sum(path.stat().st_size for path in files_of(source))
    pieces = partition_source(
        source, schema, read_options, size / workers if workers > 1 else size + 1
    )
    turns = workers // len(pieces) or 1
    pieces = [replace(piece, turn=(k, turns)) for piece in pieces for k in range(turns)]
    hands: list[list[Partition]] = [[] for _ in range(workers)]
    loads = [0.0] * workers
    for piece in sorted(pieces, key=lambda piece: -piece.size):
        hands[at := loads.index(min(loads))].append(piece)
        loads[at] += piece.size
    return [sorted(hand, key=lambda piece: piece.order) for hand in hands]


def files_of(source: Source) -> list[Path]:
    """Return a source's paths, each of which can be read twice."""
    for path in (paths := paths_of(source)):
        if not (path.exists() or str(path) == "-"):
            raise InputError(f"{path} cannot be read: no such file or directory.")
    if not paths or not all(path.is_file() or path.is_dir() for path in paths):
        raise InputError(f"{name_of(source)} is not a file, and --memory and --cluster need files.")
    return paths


def _is_plain(path: Path) -> bool:
    """Say whether a file is ASCII and has labels, without which a blank line is a row."""
    with path.open("rb") as file:
        head = file.read(CHUNK_BYTES)
    return head.isascii() and b"\0" not in head and b"\n" in head and bool(_LABELLED.match(head))


def _read_range(path: Path, start: int, stop: int, schema: Schema, size: int) -> Iterator[Batch]:
    """Read the lines that begin within a range."""
    from widemargin.io import libsvm

    with path.open("rb") as file:
        first, end = (_next_line(file, at) for at in (start, stop))
        file.seek(first)
        chunks = iter(lambda: file.read(min(size, end - file.tell())), b"")
        if first < end:
            try:
                blocks = line_blocks(chunks, str(path), size)
                yield from libsvm.read_batches(blocks, str(path), schema, live=False)
            except LineError as error:
                file.seek(0)
                before = iter(lambda: file.read(min(size, first - file.tell())), b"")
                line = error.line + sum(chunk.count(b"\n") for chunk in before)
                message = str(error).replace(f"line {error.line}:", f"line {line}:", 1)
                raise LineError(message, line) from None


def _next_line(file: Any, at: int) -> int:
    file.seek(max(at - 1, 0))
    while at and (part := file.readline(CHUNK_BYTES)) and not part.endswith(b"\n"):
        pass
    return int(file.tell())
