"""Damaged input is refused or works. It never crashes, hangs or takes all the memory.

CI runs this with bounds checks on. For a deeper search, set WIDEMARGIN_FUZZ to a number of seeds.
"""

import bz2
import csv
import datetime
import gzip
import io
import lzma
import random
import re
import zipfile
from contextlib import suppress
from functools import partial

import polars as pl
import pytest
import xlsxwriter

from widemargin import InputError
from widemargin.io.dates import to_seconds, to_year, to_years
from widemargin.io.options import ColumnRoles
from widemargin.io.reader import read_batches, read_training
from widemargin.io.table import Cells

LIBSVM = b"+1 1:0.5 3:1e-3 # note\n-1 qid:3 2:7 10:-2.25\r\n\n2 5:123456789012345678901 6:.5\n"
FRAGMENTS = [*(bytes([b]) for b in b"0123456789:.-+eE #\t\r\n\0\xff,"), b"qid:", b"9" * 30, b"nan"]
MARKUP = [
    *(bytes([b]) for b in b"\"',;|\\{}[]<>=%($/\x1f\x0c\x81"),
    *(text.encode() for text in ("\ufeff", "\u2028", "é", "٣", "\x1b[1m", "\\ud83d", "\n\n")),
    *FRAGMENTS,
]


def mutated(content, rng, fragments=MARKUP):
    """Return bytes with a few replaced by fragments or by other parts, and perhaps cut short."""
    result = bytearray(content)
    for _ in range(rng.randint(1, 3)):
        offset, other = rng.randrange(len(result)), rng.randrange(len(content))
        copied = content[other : other + rng.randint(1, 20)]
        fragment = rng.choice(fragments) if rng.random() < 0.8 else copied
        result[offset : offset + rng.randrange(3)] = fragment
    return bytes(result[: rng.choice([None, None, rng.randrange(len(result))])])


def parse_values(content):
    """Yield the value of every index:value pair, as Python parses it."""
    for line in content.splitlines():
        for token in line.split(b"#")[0].split():
            if b":" in token and not token.startswith(b"qid:"):
                yield float(token.split(b":")[1])


def test_the_libsvm_parser_agrees_with_python_or_refuses(tmp_path, fuzz_seed):
    rng = random.Random(fuzz_seed)
    n_accepted = 0
    for _ in range(400):
        content = b"1 1:1\n" * 50 + mutated(LIBSVM, rng, FRAGMENTS)
        (tmp_path / "rows").write_bytes(content)
        with suppress(InputError):
            schema, batch = read_training(tmp_path / "rows")
            if schema.format == "libsvm":
                assert batch.inputs.data.sum() == pytest.approx(sum(parse_values(content))), content
                n_accepted += 1
    assert n_accepted > 50


def count_lines(content):
    lines = re.sub(r"\x1b\[[0-9;]*[A-Za-z]", "", content.decode()).replace("\r", "\n").split("\n")
    return sum(bool(line.strip().removeprefix("\ufeff")) for line in lines)


def count_records(content):
    records = csv.reader(io.StringIO(content.decode(), newline=""), skipinitialspace=True)
    cells = [[cell.strip() for cell in record] for record in records]
    return sum(any(record) and record != cells[0] for record in cells)


def count_messages(content):
    return len(re.findall(rb"(?m)^From [^\n]* Mon Jan  1 00:00", content))


MESSAGES = (
    b"From ann Mon Jan  1 00:00:00 2024\nFrom: =?utf-8?b?w6k=?= <a@b.example>\ny: p\n"
    b"Subject: =?iso-8859-1?q?caf=E9?=\n at noon\nContent-Type: text/plain; charset=koi8-r\n"
    b"Content-Transfer-Encoding: quoted-printable\n\n=F0=D2=C9=\n>From me\n\n"
    b"From bob Mon Jan  1 00:00:00 2024\ny: q\nContent-Type: multipart/mixed; boundary=b\n\n"
    b"--b\nContent-Type: text/html\n\n<p>W<b>in</b> &#163;5 <a href='x'>now</a><![if x]><!-- -->\n"
    b"--b\nContent-Disposition: attachment; filename*0*=utf-8''%C3%A9; filename*1=.zip\n"
    b"Content-Transfer-Encoding: base64\n\nUEsDBA==\n--b--\n\n"
)
# For each format: a header, rows, the target, and a count of rows that needs none of our code.
TEXT_FILES = {
    "delimited": (
        b"x,note,time,y\n",
        b'1.5,"a, ""b""\nc",1:02:03,p\r\n"$1,200",,12:30,q\n',
        "y",
        count_records,
    ),
    "jsonl": (
        b"",
        b'{"x": 1.5, "u": {"v": [1, 2e3]}, "t": ["a", {}], "y": "p"}\n{"x": NaN, "y": [1, "q"]}\n',
        "y",
        count_lines,
    ),
    "fasttext": (b"", b"__label__p win 5 now\nsee __label__q you __label__p\n", None, count_lines),
    "mail": (b"", MESSAGES, "y", count_messages),
}


def rows_read(path, target, schema, columns):
    """Yield the schema and the number of rows from each way of reading that accepts a file."""
    with suppress(InputError):
        inferred, batch = read_training(path, ColumnRoles(target))
        yield inferred, batch.n_samples
    with suppress(InputError):
        yield schema, sum(batch.n_samples for batch in read_batches(path, schema, columns=columns))


@pytest.mark.parametrize("format", TEXT_FILES)
def test_a_damaged_text_file_is_refused_or_loses_no_row(tmp_path, format, fuzz_seed):
    header, rows, target, count_rows = TEXT_FILES[format]
    rng = random.Random(fuzz_seed)
    path = tmp_path / "rows"
    intact = header + 3 * rows
    path.write_bytes(intact)
    schema, batch = read_training(path, ColumnRoles(target))
    assert (schema.format, batch.n_samples) == (format, count_rows(intact))
    for _ in range(12):
        path.write_bytes(content := intact + mutated(rows, rng))
        for read_by, n_rows in rows_read(path, target, schema, batch.columns):
            with suppress(UnicodeDecodeError):  # it was read in another encoding
                assert n_rows >= count_rows(content) or read_by.format != format, content
        # Damage at the start may change the format and the header, so there is no count to check.
        path.write_bytes(mutated(header + rows, rng) + rows)
        list(rows_read(path, target, schema, batch.columns))


@pytest.mark.parametrize("compress", [partial(gzip.compress, mtime=0), bz2.compress, lzma.compress])
def test_a_damaged_compressed_file_is_refused_or_whole(tmp_path, compress, fuzz_seed):
    rng = random.Random(fuzz_seed)
    packed = compress(b"x,y\n" + b"".join(b"%d,p\n" % k for k in range(100)))
    for _ in range(30):
        (tmp_path / "rows").write_bytes(mutated(packed, rng))
        with suppress(InputError):
            _, batch = read_training(tmp_path / "rows", ColumnRoles("y"))
            assert batch.inputs["x"].to_list() == list(range(100))


def workbook_members():
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"default_date_format": "dd/mm/yy", "in_memory": True}) as book:
        book.set_properties({"created": datetime.datetime(2024, 1, 1)})  # or the bytes would vary
        book.add_worksheet("Notes").write(0, 0, "Loans")
        sheet = book.add_worksheet("Loans")
        rows = [["x", "opened", "y"], [1.5, datetime.date(2024, 7, 2), "p"], ["=1+1", True, "q"]]
        for at, row in enumerate(rows):
            sheet.write_row(at, 0, row)
        sheet.write_column("A4", [3, 4])
        sheet.merge_range("C4:C5", "p")
    with zipfile.ZipFile(file) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return file.getvalue()


def test_a_damaged_workbook_is_refused_or_read(tmp_path, fuzz_seed):
    rng = random.Random(fuzz_seed)
    members = workbook_members()
    read = [name for name in members if name.startswith("xl/") and "theme" not in name]
    path = tmp_path / "book"
    path.write_bytes(zipped(members))
    assert read_training(path, ColumnRoles("y"))[1].labels.to_list() == ["p", "q", "p", "p"]
    for _ in range(40):
        name = rng.choice(read)
        archive = bytearray(zipped(members))
        archive[-rng.randrange(1, 800)] = rng.randrange(256)  # in the list of members
        for content in (
            archive,
            zipped(members | {name: mutated(members[name], rng)}),
        ):
            path.write_bytes(content)
            with suppress(InputError):
                read_training(path, ColumnRoles("y"))


DATES = (
    *("2024-07-02", "2024-07-02T12:30:05.25+02:00", "02.07.2024 3:15 PM EST", "7/2/24", "2024Q3"),
    *("Tue, 2 Jul 2024 12:30:00 -0500", "2024年7月2日", "20240702", "45475.5", "0001-01-01"),
)


def test_a_damaged_date_is_refused_or_read_alike_alone_and_in_a_column(fuzz_seed):
    rng = random.Random(fuzz_seed)
    for _ in range(100):
        cell = mutated(rng.choice(DATES).encode(), rng).decode(errors="replace").strip()
        column = pl.Series([cell])
        day_first = rng.random() < 0.5
        year = None
        with suppress(InputError):
            (year,) = to_years(column, day_first, Cells([column], "line", pl.Series([1])))
        assert to_year(cell, day_first) == year, cell
        assert to_seconds(column, day_first).is_finite().all(), cell
