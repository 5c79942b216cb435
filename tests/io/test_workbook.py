import datetime
import zipfile

import pytest
import xlsxwriter

from widemargin import InputError
from widemargin.io.options import ColumnRoles, ReadOptions
from widemargin.io.reader import read_training

HEADER = ["debt", "home", "zip", "paid"]
ROWS = [[0.1234567890123, "own", "007", 1], [3e-12, None, "A1", 0], [None, "rent", "B2", 1]]
INPUTS = [tuple(row[:3]) for row in ROWS]
TABLE = [HEADER, *ROWS]
NOTES = [["Column", "Meaning"], *([name, "as the bank has it"] for name in HEADER)]


@pytest.fixture
def book(tmp_path):
    def book(**sheets):
        options = {"default_date_format": "dd/mm/yy"}
        with xlsxwriter.Workbook(tmp_path / "book.xlsx", options) as workbook:
            for name, rows in sheets.items():
                sheet = workbook.add_worksheet(name)
                for at, row in enumerate(rows):
                    sheet.write_row(at, 0, row)
        return tmp_path / "book.xlsx"

    return book


@pytest.mark.parametrize(
    "sheets",
    [
        {"Loans": TABLE},
        {"Loans": [["Loans of 2024"], [], *TABLE]},
        {"Loans": [[], [], *([None, *row] for row in TABLE)]},
        {"Loans": [["Loans"], ["Made on", "Monday"], [], *([None, *row] for row in TABLE)]},
        {"Loans": [HEADER, [], ROWS[0], [" "], *ROWS[1:]]},
        {"Loans": [HEADER, ["0,1234567890123", " own ", "007", "1"], *ROWS[1:]]},
        {"Loans": [*TABLE[:3], ["N/A", *ROWS[2][1:]]]},
        {"Loans": [*TABLE, [], ["Source: the bank"], ["Made on Monday"]]},
        {"Loans": [["Applicant", None, None, "Outcome"], *TABLE]},
        {"Empty": [], "Notes": NOTES, "Loans": TABLE},
    ],
)
def test_every_way_to_lay_out_a_sheet_reads_alike(book, write, read_new, sheets):
    schema, batch = read_training(book(**sheets), ColumnRoles("paid"))
    assert batch.inputs.select(HEADER[:3]).rows() == INPUTS
    assert (batch.labels.to_list(), schema.sheet) == (["1", "0", "1"], "Loans")
    trained = read_training(write("debt,home,zip,paid\n1.5,own,X,1\n"), ColumnRoles("paid"))[0]
    assert [row for row in read_new(book(**sheets), trained)[0] if any(row)] == INPUTS


def test_the_sheets_that_prediction_passes_over_are_named(book, read_new, caplog):
    schema, _ = read_training(book(Old=TABLE), ColumnRoles("paid"))
    assert read_new(book(Old=TABLE, New=TABLE[:2]), schema)[0] == INPUTS
    assert "only the sheet 'Old' is read, as in training. For 'New', give sheet=" in caplog.text


def test_two_tables_need_a_choice(book):
    path = book(Old=TABLE[:3], New=TABLE)
    with pytest.raises(InputError, match=r"'Old', 'New'\. Choose one with sheet="):
        read_training(path, ColumnRoles("paid"))
    for sheet in ("new", "2"):
        assert (
            len(read_training(path, ColumnRoles("paid"), ReadOptions(sheet=sheet))[1].labels) == 3
        )
    with pytest.raises(InputError, match="no sheet 'Older'"):
        read_training(path, ColumnRoles("paid"), ReadOptions(sheet="Older"))


def test_dates_and_booleans(book):
    rows = [["on", "ok", "y"], [datetime.date(2024, 7, 2), True, "a"], [None, False, "b"]]
    _, batch = read_training(book(Loans=rows), ColumnRoles("y", types={"on": "date"}))
    assert batch.inputs.rows() == [(2024.5, "true"), (None, "false")]


def test_an_error_names_the_sheets_own_row(book):
    rows = [[], ["Loans"], ["debt", "paid"], *[[1.5, 1]] * 5, ["lots", 0]]
    with pytest.raises(InputError, match=r"sheet 'Loans', row 9: .*'lots'"):
        read_training(book(Loans=rows), ColumnRoles("paid"))


def test_a_file_that_is_not_a_workbook_is_refused(book, write, tmp_path):
    with zipfile.ZipFile(tmp_path / "loans.zip", "w") as archive:
        archive.writestr("loans.csv", "a,b\n1,2\n")
    for path in (tmp_path / "loans.zip", write(book(Loans=TABLE).read_bytes()[:2000])):
        with pytest.raises(InputError, match="not a workbook"):
            read_training(path, ColumnRoles(1))
    with pytest.raises(InputError, match="has no rows"):
        read_training(book(Empty=[]), ColumnRoles(1))


def test_true_numbers_never_depend_on_the_decimal_mark(book):
    rows = [["a", "b", "y"], [1.125, "2,5", 0], [2.375, 0.125, 1]]
    for read_options in (ReadOptions(), ReadOptions(decimal=",")):
        assert read_training(book(A=rows), ColumnRoles("y"), read_options)[1].inputs.rows() == [
            (1.125, 2.5),
            (2.375, 0.125),
        ]


def test_a_sheet_reads_as_its_own_export_does(tmp_path, write, read_new):
    with xlsxwriter.Workbook(path := tmp_path / "book.xlsx") as workbook:
        workbook.add_chartsheet().set_chart(chart := workbook.add_chart({"type": "line"}))
        sheet = workbook.add_worksheet("A")
        chart.add_series({"values": "=A!$A$2:$A$3"})
        sheet.write_row(0, 0, ["rate", "home", "y"])
        sheet.write_column(1, 0, [0.0925, 0.125], workbook.add_format({"num_format": "0.00%"}))
        sheet.write_formula(3, 0, "=1/0", value="#DIV/0!")
        sheet.merge_range(1, 1, 3, 1, "own")
        sheet.write_column(1, 2, [0, 1, 0])
    export = write("rate,home,y\n9.25%,own,0\n12.5%,own,1\n#DIV/0!,own,0\n")
    for training, new in ((path, export), (export, path)):
        schema, batch = read_training(training, ColumnRoles("y"))
        assert (
            batch.inputs.rows()
            == read_new(new, schema)[0]
            == [(0.0925, "own"), (0.125, "own"), (None, "own")]
        )
    with pytest.raises(InputError, match="would be 925%"):
        read_new("rate,home\n9.25,own\n", schema)
    schema, _ = read_training(write("rate,y\n9.25,0\n12.5%,1\n"), ColumnRoles("y"))
    assert read_new("rate\n7%\n", schema)[0] == [(7,)]


def test_the_sheet_of_training_settles_a_choice(book, read_new):
    schema, _ = read_training(
        path := book(Old=TABLE[:3], New=TABLE), ColumnRoles("paid"), ReadOptions(sheet="New")
    )
    assert read_new(path, schema)[0] == INPUTS


def test_durations_and_times_of_day_are_seconds(tmp_path, write, read_new):
    with xlsxwriter.Workbook(path := tmp_path / "book.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row(0, 0, ["wait", "at", "y"])
        sheet.write(1, 0, 1.5, workbook.add_format({"num_format": "[h]:mm:ss"}))
        sheet.write(1, 1, 0.25, workbook.add_format({"num_format": "hh:mm"}))
        sheet.write(1, 2, "a")
    assert read_training(path, ColumnRoles("y"))[1].inputs.rows() == [(129_600, 21_600)]
    schema, _ = read_training(
        write("at,y\n06:00:00,a\n"), ColumnRoles("y", types={"at": "category"})
    )
    assert read_new(path, schema)[0] == [("06:00:00",)]


def test_an_empty_row_of_new_data_keeps_its_place(book, read_new):
    path = book(Loans=[HEADER, ROWS[0], [], *ROWS[1:], [" "]])
    schema, _ = read_training(path, ColumnRoles("paid"))
    assert read_new(path, schema)[0] == [INPUTS[0], (None, None, None), *INPUTS[1:]]


@pytest.mark.parametrize(("row", "column"), [(1_000_000, 99), (100, 16_384)])
def test_a_stray_far_cell_is_refused_before_the_sheet_is_loaded(tmp_path, row, column):
    with xlsxwriter.Workbook(path := tmp_path / "book.xlsx") as workbook:
        for name in ("Stray", "Formatted"):
            sheet = workbook.add_worksheet(name)
            for at, cells in enumerate(TABLE):
                sheet.write_row(at, 0, cells)
            cell = "oops" if name == "Stray" else None
            sheet.write(row - 1, column - 1, cell, workbook.add_format({"bold": True}))
    with pytest.raises(InputError, match=f"'Stray': .* row {row:,} and column {column:,}"):
        read_training(path, ColumnRoles("paid"), ReadOptions(sheet="Stray"))
    _, batch = read_training(path, ColumnRoles("paid"), ReadOptions(sheet="Formatted"))
    assert batch.inputs.rows() == INPUTS


def test_an_opendocument_sheet_is_read(tmp_path):
    def cell(value):
        if isinstance(value, str):
            content = f"<text:p>{value}</text:p>"
            return f'<table:table-cell office:value-type="string">{content}</table:table-cell>'
        return f'<table:table-cell office:value-type="float" office:value="{value}"/>'

    table = [["debt", "paid"], [0.5, "yes"], [2, "no"]]
    rows = "".join(f"<table:table-row>{''.join(map(cell, row))}</table:table-row>" for row in table)
    with zipfile.ZipFile(tmp_path / "book.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f'<table:table table:name="Loans">{rows}</table:table>')
    _, batch = read_training(tmp_path / "book.ods", ColumnRoles("paid"))
    assert (batch.inputs.rows(), batch.labels.to_list()) == ([(0.5,), (2,)], ["yes", "no"])
