"""Rows that are no examples: totals, summaries, further header rows and a database's rules."""

import numpy as np
import polars as pl
import pytest

from widemargin.core.exceptions import InputError
from widemargin.io.options import ColumnRoles
from widemargin.io.reader import read_batches, read_training

PRICE = ColumnRoles("price")
HEADER = "town,area,rooms,age,price"
HOUSES = [("EW"[i // 20], 60 + 3 * i, 1 + i % 5, 7 * i % 50, 200_003 + 911 * i) for i in range(40)]
ROWS = [",".join(map(str, house)) for house in HOUSES]
AREA, ROOMS, AGE, TOTAL = (sum(house[at] for house in HOUSES) for at in range(1, 5))
EAST = sum(house[4] for house in HOUSES[:20])


def table(*rows, header=HEADER):
    return "\n".join([header, *rows, ""])


@pytest.mark.parametrize(
    ("rows", "line"),
    [
        ([*ROWS, f",,,,{TOTAL}"], 42),
        ([*ROWS, f",,{ROOMS},,"], 42),
        ([*ROWS, f"All,{AREA},{ROOMS},{AGE},{TOTAL}"], 42),
        ([*ROWS, f'All,118,3,24,"{TOTAL + 2:,}"'], 42),  # averages, and a sum before rounding
        ([f",,,,{TOTAL}", *ROWS], 2),
        ([*ROWS[:7], f"Total,,,,{TOTAL}", *ROWS[7:]], 9),
        ([*ROWS[:20], f",,,,{EAST}", *ROWS[20:], f",,,,{TOTAL - EAST}", f",,,,{TOTAL}"], 22),
        ([*ROWS[:3], "E Total,189,,,", *ROWS[3:]], 5),
    ],
)
def test_a_sum_of_other_rows_is_refused(write, rows, line):
    summed = write(table(*rows))
    for source in (summed, [write(table(*ROWS), "first.csv"), summed]):
        with pytest.raises(InputError, match=rf"data\.csv, line {line}: this is a row of totals"):
            read_training(source, PRICE)


def test_sums_carry_over_from_batch_to_batch(write, tiny_blocks):
    schema, _ = read_training(write(table(*ROWS)), PRICE)
    summed = write(table(*ROWS, f",,,,{TOTAL}"))
    with pytest.raises(InputError, match=r"line 42: .* its 'price' is the sum"):
        list(read_batches(summed, schema, columns=["area"], is_training=True))


@pytest.mark.parametrize(
    "numbers",
    [
        [1, *(2**power for power in range(40))],
        [129.99, 129.99, 129.99, 389.97, 259.98],
        [*[3] * 33, 99, 2, 4],
        [0, 0, 12345, 12345, 0],
        [12345, -12345, 0, 1e308, 1e308],
    ],
)
def test_a_sum_by_chance_is_an_example(write, numbers):
    path = write(table(*(f"{number},yes" for number in numbers), header="x,price"))
    assert read_training(path, PRICE)[1].inputs["x"].to_list() == numbers


def test_wide_counts_with_heavy_tails_are_examples():
    counts = np.random.default_rng(0).zipf(1.8, (60, 3000)) - 1
    assert read_training(pl.DataFrame(counts), ColumnRoles("column_0"))[1].n_samples == 60


@pytest.mark.parametrize(
    "content",
    [
        table(*ROWS, ",,,,", "Average,,,,9", "Count,,,,40", f"Sum,,,,{TOTAL}", "Max,,,,9"),
        table(*ROWS, "", "Mean,1,2,3,4", f"Total,{AREA},{ROOMS},{AGE},{TOTAL}"),
        table(*ROWS, ",,,,", ",,,Average,9"),
        table(*ROWS, ",,,,", "Notes:,prices in EUR,,,"),
        table("----,----,-----,--,-----", *ROWS, "", "(40 rows affected)"),
        table("----,----,-----,--,-----", *ROWS, "", "(40 rows affected)").replace(",", " "),
        table("-----+-----+-----+-----+-----", *ROWS, "(40 rows)", "").replace(",", " | "),
        table(*ROWS, "(40 rows)").replace(",", "|"),
    ],
    ids=range(8),
)
def test_footers_and_rules_are_left_out(write, read_new, content):
    schema, batch = read_training(write(content), PRICE)
    assert batch.inputs.rows() == read_new(content, schema)[0] == [row[:4] for row in HOUSES]


def test_one_row_from_a_database_is_read(write, read_new):
    schema, _ = read_training(write(table(*ROWS)), PRICE)
    dump = table("----+----+----+----+----", ROWS[0], "(1 row)", "").replace(",", " | ")
    assert read_new(dump, schema)[0] == [HOUSES[0][:4]]


@pytest.mark.parametrize("last", ["Max,80,2,,250000", "Average,80,2,9,250000", "W,,,,250000"])
def test_an_example_after_a_blank_row_is_kept(write, last):
    assert read_training(write(table(*ROWS, "", last)), PRICE)[1].n_samples == 41


@pytest.mark.parametrize(
    ("rows", "place"),
    [
        ([",m2,-,years,EUR"], "line 2"),
        (["Where?,How big?,Rooms?,How old?,Paid?", "q1,q2,q3,q4,q5"], "lines 2 to 3"),
        (["a,b,c,d,e", "f,g,h,i,j", "k,l,m,n,o"], "lines 2 to 4"),
    ],
)
def test_further_header_rows_are_named(write, rows, place):
    with pytest.raises(InputError, match=f"{place}: words stand where .* Remove"):
        read_training(write(table(*rows, *ROWS)), PRICE)


@pytest.mark.parametrize("first", ["N,?,NA,,", "N,unknown,,,", HEADER])
def test_a_first_row_without_numbers_may_be_no_header(write, first):
    content = table(first, *ROWS, *["W,unknown,1,1,1"] * 3)
    assert read_training(write(content), PRICE)[1].n_samples == 43 + (first != HEADER)
