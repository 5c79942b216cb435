"""Split a source into partitions that workers can read independently."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, pairwise
from pathlib import Path
from typing import BinaryIO

from widemargin.core.exceptions import InputError, LineError
from widemargin.core.options import option
from widemargin.io.cast import cast_sparse
from widemargin.io.file import OpenRequest
from widemargin.io.formats import parts_of
from widemargin.io.options import DEFAULT_READ_OPTIONS, ReadOptions
from widemargin.io.parts import files_under
from widemargin.io.reader import read_batches
from widemargin.io.schema import Batch, Schema
from widemargin.io.sources import Source, name_of, paths_of
from widemargin.io.stream import CHUNK_BYTES, STANDARD_INPUT, line_blocks

_MIN_RANGE_BYTES = 2**20
_BEGINS_WITH_LABEL = re.compile(rb"(?:\s*#.*\n)*\s*[^\s:#]+\s[^:]*:")


@dataclass(frozen=True)
class Partition:
    """One part of a source: all of it, a range of its bytes, or every n-th of its batches."""

    paths: list[Path]
    """One file, except for mail, whose paths are its classes."""
    order: tuple[int, int]
    """The index of the part in the source, and of the byte range in the part."""
    byte_range: tuple[int, int] | None = None
    first_batch: int = 0
    batch_step: int = 1
    n_jobs: int | None = None
    """The threads that parse a LIBSVM file."""

    @property
    def n_bytes(self) -> float:
        """The bytes on disk that fall to this partition."""
        if self.byte_range:
            start, stop = self.byte_range
            return stop - start
        return sum(path.stat().st_size for path in self.paths) / self.batch_step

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
        """Yield batches, each with its index among those of the byte range or the part."""
        if self.byte_range is None or extras:  # read_batches refuses extras for a LIBSVM file
            batches = read_batches(
                self.paths,
                schema,
                columns=columns,
                extras=extras,
                read_options=read_options,
                block_bytes=block_bytes,
                is_training=is_training,
                is_new=not is_training or self.order[0] > 0,
                n_jobs=self.n_jobs,
            )
        else:
            batches = _read_range(self.paths[0], *self.byte_range, schema, block_bytes, self.n_jobs)
        return islice(enumerate(batches), self.first_batch, None, self.batch_step)


def partition_source(
    source: Source, schema: Schema, read_options: ReadOptions, max_bytes: float
) -> list[Partition]:
    """Return partitions in the order of their rows.

    Only a plain LIBSVM file can be split at any line, so only those are kept below ``max_bytes``.
    """
    may_split = schema.format == "libsvm" and read_options == DEFAULT_READ_OPTIONS
    request = OpenRequest(read_options, schema.target, schema)
    partitions = []
    for part_index, part in enumerate(parts_of(source, request)):
        whole = Partition([path.absolute() for path in files_of(part)], (part_index, 0))
        n_bytes = int(whole.n_bytes)
        n_ranges = math.ceil(n_bytes / max(max_bytes, _MIN_RANGE_BYTES))
        if n_ranges > 1 and may_split and _is_splittable(whole.paths[0]):
            bounds = (n_bytes * index // n_ranges for index in range(n_ranges + 1))
            partitions += [
                Partition(whole.paths, (part_index, range_index), byte_range)
                for range_index, byte_range in enumerate(pairwise(bounds))
            ]
        else:
            partitions.append(whole)
    return partitions


def assign_partitions(
    source: Source,
    schema: Schema,
    read_options: ReadOptions,
    n_workers: int,
    n_jobs: int | None = None,
) -> list[list[Partition]]:
    """Return the partitions of each worker, balanced by size: the largest goes first.

    If there are too few, several workers read the same one and keep its batches in turn.
    """
    n_bytes = sum(file.stat().st_size for path in files_of(source) for file in files_under(path))
    max_bytes = n_bytes / n_workers if n_workers > 1 else n_bytes + 1
    partitions = partition_source(source, schema, read_options, max_bytes)
    n_readers = max(1, n_workers // len(partitions))
    partitions = [
        replace(partition, first_batch=reader, batch_step=n_readers, n_jobs=n_jobs)
        for partition in partitions
        for reader in range(n_readers)
    ]
    assigned: list[list[Partition]] = [[] for _ in range(n_workers)]
    loads = [0.0] * n_workers
    for partition in sorted(partitions, key=lambda partition: -partition.n_bytes):
        worker = loads.index(min(loads))
        assigned[worker].append(partition)
        loads[worker] += partition.n_bytes
    return [sorted(own, key=lambda partition: partition.order) for own in assigned]


def files_of(source: Source) -> list[Path]:
    """Return a source's paths, or raise unless each is a file or folder that can be read twice."""
    paths = paths_of(source)
    for path in paths:
        if not (path.exists() or path == STANDARD_INPUT):
            raise InputError(f"{path} cannot be read: no such file or directory.")
    if not paths or not all(path.is_file() or path.is_dir() for path in paths):
        raise InputError(
            f"{name_of(source)} is not a file, "
            f"and {option('memory')} and {option('cluster')} need files."
        )
    return paths


def _is_splittable(path: Path) -> bool:
    """Whether a LIBSVM file is plain ASCII and has labels, without which a blank line is a row."""
    with path.open("rb") as file:
        head = file.read(CHUNK_BYTES)
    is_text = head.isascii() and b"\0" not in head and b"\n" in head
    return is_text and _BEGINS_WITH_LABEL.match(head) is not None


def _read_range(
    path: Path, start: int, stop: int, schema: Schema, block_bytes: int, n_jobs: int | None
) -> Iterator[Batch]:
    """Read the lines of a LIBSVM file that begin within a range of its bytes."""
    from widemargin.io.libsvm.parser import parse_blocks  # Numba is slow to import

    with path.open("rb") as file:
        start = _next_line_start(file, start)
        stop = _next_line_start(file, stop)
        if start == stop:
            return
        blocks = line_blocks(_read_bytes(file, start, stop, block_bytes), str(path), block_bytes)
        try:
            for rows in parse_blocks(blocks, str(path), schema.index_base, n_jobs):
                yield cast_sparse(rows, schema)
        except LineError as error:
            # The parser counted lines from the start of the range.
            earlier = _read_bytes(file, 0, start, block_bytes)
            line = error.line + sum(chunk.count(b"\n") for chunk in earlier)
            message = str(error).replace(f"line {error.line}:", f"line {line}:", 1)
            raise LineError(message, line) from None


def _read_bytes(file: BinaryIO, start: int, stop: int, chunk_bytes: int) -> Iterator[bytes]:
    file.seek(start)
    while chunk := file.read(min(chunk_bytes, stop - file.tell())):
        yield chunk


def _next_line_start(file: BinaryIO, offset: int) -> int:
    """Return the first offset from this one on at which a line begins, or the file ends."""
    if offset == 0:
        return 0
    file.seek(offset - 1)
    while (part := file.readline(CHUNK_BYTES)) and not part.endswith(b"\n"):
        pass
    return file.tell()
