"""Delimited training files, as people save them."""

import bz2
import csv
import gzip
import io
import lzma

import msgspec
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from widemargin.core.exceptions import InputError
from widemargin.io.options import ColumnRoles, ReadOptions
from widemargin.io.reader import read_training
from widemargin.io.schema import Column, Schema

CLEAN = (
    "age,income,town,paid\n31,1200.5,Köln,yes\n45,,Paris,no\n28,-3,Köln,yes\n52,100000,Zürich,no\n"
)
ROWS = [(31, 1200.5, "Köln"), (45, None, "Paris"), (28, -3, "Köln"), (52, 1e5, "Zürich")]
LABELS = ["yes", "no", "yes", "no"]
HEADER, BODY = CLEAN.split("\n", 1)
SEMICOLONS = CLEAN.replace(",", ";")


def quote_all(text):
    return "".join('"' + line.replace(",", '","') + '"\n' for line in text.splitlines())


SAVED = {
    "clean": CLEAN,
    "semicolons": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "quoted tabs": quote_all(CLEAN).replace(",", "\t"),
    "pipes": CLEAN.replace(",", " | "),
    "aligned": "  " + CLEAN.replace(",,", ",NA,").replace(",", "  \t "),
    "quoted spaces": quote_all(CLEAN).replace(",", "  "),
    "space after comma": CLEAN.replace(",", ", "),
    "quoted": quote_all(CLEAN).replace(",", ", "),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line break": CLEAN.rstrip(),
    "blank rows": "\n" + CLEAN.replace("no\n", "no\n\n  \n") + ",,,\n",
    "title": "Loans\n\n" + CLEAN,
    "title with a comma": "Loans, by town\n" + CLEAN,
    "padded title": "Loans,,,\nYear,2024,,\n" + CLEAN,
    "comments": "# exported today\n# a, b\n" + CLEAN,
    "sep line": "sep=;\n" + SEMICOLONS,
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators in the header": HEADER + ",,\n" + BODY,
    "trailing separators in the rows": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "question mark": CLEAN.replace(",,", ",?,"),
    "none": CLEAN.replace(",,", ",None,"),
    "nan": CLEAN.replace(",,", ",NaN,"),
    "exponent": CLEAN.replace("100000", "1e+05"),
    "minus sign": CLEAN.replace("-", "−"),
    "brackets": CLEAN.replace("-3", "(3)"),
    "trailing minus": CLEAN.replace("-3", "3-"),
    "thousands": CLEAN.replace("1200.5", '"$1,200.5"').replace("100000", '"100,000"'),
    "decimal commas": SEMICOLONS.replace(".", ","),
    "thousands points": SEMICOLONS.replace("1200.5", "1.200,5").replace("100000", "100.000"),
    "dash for cents": SEMICOLONS.replace("1200.5", "1200,5").replace("100000", "100.000,-"),
    "thousands spaces": SEMICOLONS.replace("1200.5", "1\u00a0200,5"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "windows-1252": CLEAN.encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("way", SAVED)
def test_every_way_to_save_a_table_reads_alike(write, read_new, way):
    schema, batch = read_training(write(SAVED[way]), ColumnRoles("Paid"))
    assert batch.inputs.columns == ["age", "income", "town"]
    assert (batch.inputs.rows(), batch.labels.to_list()) == (ROWS, LABELS)
    assert read_new(CLEAN, schema) == (ROWS, LABELS)

    assert read_training(write(SAVED[way]), ColumnRoles(4))[0] == schema
    assert read_new(SAVED[way], read_training(write(CLEAN), ColumnRoles("paid"))[0]) == (
        ROWS,
        LABELS,
    )


def test_a_name_does_not_make_a_file_compressed(write):
    assert read_training(write(CLEAN, "data.csv.gz"), ColumnRoles("paid"))[1].inputs.rows() == ROWS


def test_the_schema_says_how_the_file_was_read_and_survives_json(write):
    content = ("Loans\n\n" + SAVED["decimal commas"]).encode("cp1252")
    schema, _ = read_training(write(content), ColumnRoles("paid"))
    assert (
        schema.describe() == "semicolon-separated, header on line 3, decimal commas, Windows-1252"
    )
    assert msgspec.convert(msgspec.json.decode(msgspec.json.encode(schema)), Schema) == schema


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"target": "z"}, "the target 'z' is not a column"),
        ({"columns": (Column("y", "string"),) * 2}, "two columns have the same name"),
        ({"separator": "ab"}, "'ab' is not a separator"),
        ({"index_base": 2}, "the index base .* out of range"),
        ({"n_features": -1}, "the number of features is out of range"),
    ],
)
def test_an_inconsistent_schema_is_refused(fields, message):
    sound = {"format": "delimited", "target": "y", "columns": (Column("y", "string"),)}
    with pytest.raises(ValueError, match=message):
        Schema(**sound | fields)


@pytest.mark.parametrize(
    ("content", "target", "n_samples"),
    [
        ("1,2,0\n3,4,1\n", "column 3", 2),
        ("0.5 0.25\t1\n0.1 0.2\t-1\n", "column 3", 2),
        ("0,5 0,25 1\n0,1 0,2 -1\n", "column 3", 2),
        ("Title\t\n" + "0.5 0.25\t1\n" * 9, "column 3", 9),
        ("My report\n\n" + "1 2 3\t1\n" * 9 + "\t\n", "column 4", 9),
        ("T,2,8\nI,5,12\n", "column 1", 2),
        ("M,0.4,0.3,15\nF,0.5,0.4,9\n", "column 4", 2),
        ("b,?,u,+\na,58.6,u,-\nb,24.5,y,+\n", "column 4", 3),
        ("|1x3 a note\n25, Private, no\n38, State, yes\n", "column 3", 2),
        ("ham\tsee you at six\nspam\twin a prize\n", "column 1", 2),
        ("see you at six\tham\nwin a prize\tspam\n", "column 2", 2),
        ("港股缩量回调\t2\n铁树开花\t5\n", "column 2", 2),
        ('"3","Fears for pension","Unions say so"\n"4","The race is on","A team"\n', "column 1", 2),
        ("\tno label here\ncorn,oat\tgrain prices rose\n", "column 1", 2),
        ("ham\t10:30 at the gate\nspam\tcall us now\n", "column 1", 2),
    ],
)
def test_without_a_header_the_target_is_guessed(write, content, target, n_samples):
    schema, batch = read_training(write(content))
    assert (schema.header, schema.target, len(batch.inputs)) == (False, target, n_samples)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "label,text\nham,hello there\nspam,win now\n",
        "v1,v2,,\n" + "".join(f"ham,note {k},,\nspam,win {k},,\n" for k in range(9)),
        "0,1,2\n0.5,0.25,1\n0.1,0.2,0\n",
        "2020,2021,2022,paid\n5,6,7,1\n8,6,4,0\n",
    ],
)
def test_with_a_header_the_target_must_be_named(write, content):
    with pytest.raises(InputError, match=r"target=\. Likely: '(paid|label|v1|2)'"):
        read_training(write(content))


def test_a_column_of_a_few_classes_is_a_likelier_target_than_free_text(write):
    rows = (f"{k},{queue},note {k}\n" for k, queue in enumerate(["bug", "bill", "sale"] * 4))
    with pytest.raises(InputError, match="Likely: 'queue'"):
        read_training(write("ticket,queue,body\n" + "".join(rows)))


def test_blank_and_repeated_names_are_made_distinct(write):
    schema, batch = read_training(write(',a,a,"b\nc",y\n1,2,3,4,5\n'), ColumnRoles("5"))
    assert (schema.target, batch.inputs.columns) == ("y", ["column 1", "a", "a (2)", "b\nc"])


@pytest.mark.parametrize(
    "texts",
    [
        ['"open', "in between", 'close"'],
        ["plain one", '"all in quotes"'],
        ['"Keep" calm, he said', 'a 5" disk'],
    ],
)
def test_quote_marks_between_tabs_are_text(write, texts):
    _, batch = read_training(write("".join(f"ham\t{text}\n" for text in texts)), ColumnRoles(1))
    assert batch.inputs["column 2"].to_list() == texts


def test_what_is_missing_depends_on_the_column(write):
    content = "n,word,y\nnone,none,None\n-,NA,NA\n3,-,\n4,TRUE,?\n"
    _, batch = read_training(write(content), ColumnRoles("y"))
    assert batch.inputs.rows() == [(None, "none"), (None, None), (3, "-"), (4, "true")]
    assert batch.labels.to_list() == ["None", "NA", None, "?"]


def test_numeric_labels_lose_only_their_local_spelling(write):
    _, batch = read_training(write("x;y\n1;+1\n2;NA\n3;1.200,5\n"), ColumnRoles("y"))
    assert batch.labels.to_list() == ["+1", None, "1200.5"]


def test_another_column_settles_an_ambiguous_one(write):
    assert read_training(write("a;b;y\n1.234;0,5;x\n"), ColumnRoles("y"))[1].inputs.row(0) == (
        1234,
        0.5,
    )
    assert read_training(write("a;b;y\n1,234;0.5;x\n"), ColumnRoles("y"))[1].inputs.row(0) == (
        1234,
        0.5,
    )
    assert read_training(write("a,b,y\n1.234,5,x\n"), ColumnRoles("y"))[1].inputs.row(0) == (
        1.234,
        5,
    )


def test_many_words_among_numbers_make_categories_with_a_warning(write, caplog):
    _, batch = read_training(write("doors,y\n" + "2,a\n3,b\n4,a\n5more,b\n" * 5), ColumnRoles("y"))
    assert batch.inputs["doors"].head(4).to_list() == ["2", "3", "4", "5more"]
    assert "line 5: '5more'" in caplog.text


def test_an_ignored_column_is_not_checked(write):
    path = write(CLEAN.replace("45", "old"))
    assert (
        read_training(path, ColumnRoles("paid", ["age"]))[1].inputs.get_column("age", default=None)
        is None
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "has no rows"),
        (" \n\n", "has no rows"),
        (HEADER, "has no rows"),
        ("paid\nyes\nno\n", "only one column"),
        (CLEAN + "1,2,3\n", "line 6: the header has 4 comma-separated cells, but this row has 3"),
        (CLEAN + "1,2,a,b,\n", "line 6: .* this row has 5"),
        (HEADER + "\n1,2\n" + BODY, "line 2: .* this row has 2"),
        (CLEAN + '1,2,"a\nb",no\n\n1,2\n', "line 9: .* this row has 2"),
        (CLEAN + '1,2,"Rome,no\n' + BODY, "line 6: a quote mark opens a cell"),
        (CLEAN + '1,2,"Ro"me,no\n', "line 6: text follows the quote mark"),
        (CLEAN.replace("45", "about 45"), "line 3: the column 'age' .* 'about 45'"),
        (CLEAN.replace("45", "inf"), "line 3: the column 'age' .* 'inf'"),
        (CLEAN.replace("-3", '"1,5"') + BODY, "line 4: the column 'income' .* '1,5'"),
        (CLEAN + "Total,9,,\n", "line 6: this is a row of totals"),
        (CLEAN.replace("paid", "pain"), "no column 'paid'. Did you mean 'pain'"),
        ("1," * 100_001, "the limit is 100,000"),
        (bytes(range(256)), "is not text, a workbook"),
        (SAVED["gzip"][:-12], "damaged or cut short"),
        (SAVED["xz"][:-20], "damaged or cut short"),
        (SAVED["bzip2"][:-12], "damaged or cut short"),
        (b"PAR1\x15junk", "damaged or cut short"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "bytes",
)
def test_bad_input_is_named(write, content, message):
    with pytest.raises(InputError, match=rf"data\.csv.*{message}"):
        read_training(write(content), ColumnRoles("paid"))


def test_a_short_first_row_is_not_taken_for_a_title(write):
    with pytest.raises(InputError, match=r"line 1: .* this row has 2"):
        read_training(write("1,2\n1,2,0\n3,4,1\n5,6,1\n"))


def test_what_is_not_a_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"absent\.csv cannot be read: no such file"):
        read_training(tmp_path / "absent.csv")
    with pytest.raises(InputError, match="has no rows"):
        read_training(tmp_path)


def test_the_encoding_can_be_given(write):
    path = write("x,y\n1,да\n2,нет\n".encode("cp1251"))
    assert read_training(path, ColumnRoles("y"), ReadOptions(encoding="cp1251"))[
        1
    ].labels.to_list() == [
        "да",
        "нет",
    ]
    with pytest.raises(InputError, match=r"line 2: .*encoding="):
        read_training(path, ColumnRoles("y"), ReadOptions(encoding="utf-8"))
    with pytest.raises(InputError, match="not a known encoding"):
        read_training(path, ColumnRoles("y"), ReadOptions(encoding="hex"))


def test_a_line_past_the_limit_is_refused(write, tiny_blocks, monkeypatch):
    monkeypatch.setattr("widemargin.io.stream.MAX_LINE_BYTES", 1000)
    with pytest.raises(InputError, match="a line longer than"):
        read_training(write("x" * 2000))


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(
        st.tuples(
            st.floats(allow_nan=False, allow_infinity=False), st.text('ab é,;"\n', max_size=9)
        ),
        max_size=30,
    ),
    st.sampled_from(",;|"),
    st.sampled_from(["\n", "\r\n"]),
)
def test_what_the_csv_module_writes_comes_back(write, tiny_blocks, rows, separator, ending):
    rows = [(0.5, "a")] * 20 + rows
    file = io.StringIO()
    writer = csv.writer(file, delimiter=separator, lineterminator=ending)
    writer.writerows([("x", "text", "y")] + [(*row, "k") for row in rows])
    _, batch = read_training(
        write(file.getvalue()), ColumnRoles("y"), ReadOptions(encoding="utf-8")
    )
    assert batch.inputs.rows() == [(number, text.strip() or None) for number, text in rows]


def test_lines_are_counted_across_blocks(write, tiny_blocks):
    content = "x,text,y\r\n" + '1,"a\r\nb",k\r\n\r\n2,c,k\r\n' * 50 + "oops,c,k\r\n"
    with pytest.raises(InputError, match="line 202: the column 'x'"):
        read_training(write(content), ColumnRoles("y"))


def test_points_mark_thousands_beside_plain_hundreds_between_semicolons(write):
    path = write("amount;y\n500;low\n975;low\n1.000;high\n1.475;high\n")
    assert read_training(path, ColumnRoles("y"))[1].inputs["amount"].to_list() == [
        500,
        975,
        1000,
        1475,
    ]


@pytest.mark.parametrize("space", [" ", "\t", "\u00a0"])
@pytest.mark.parametrize("row", ["_a,b,no", "a_,b,no", "a,_b,no", "a,b,no_"])
def test_one_padded_cell_is_stripped_wherever_it_is(write, tiny_blocks, row, space):
    rows = "c,d,yes\n" * 30
    padded = row.replace("_", space)
    path = write(f"first,second,paid\n{padded}\n{rows}{padded}\n{rows}")
    _, batch = read_training(path, ColumnRoles(target="paid"))
    assert batch.inputs.rows() == ([("a", "b")] + [("c", "d")] * 30) * 2
    assert set(batch.labels) == {"no", "yes"}
