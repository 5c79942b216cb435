"""New data, read for a model that was trained on another file."""

import subprocess
import sys

import polars as pl
import pytest

from widemargin.core.exceptions import InputError
from widemargin.io.options import ColumnRoles, ReadOptions
from widemargin.io.reader import read_batches, read_training

NAMED = "age,home town,debt,paid\n31,Rome,1.5,yes\n45,Oslo,2.25,no\n"
UNNAMED = "T,2,8\nI,5,12\n"
MESSAGES = "ham\tsee you at six\nspam\twin a prize now\n"
REVIEWS = 'label,review\n1,"good, and cheap"\n0,cold and late\n'


@pytest.fixture
def train(write):
    return lambda content, target=None: read_training(write(content), ColumnRoles(target))[0]


@pytest.mark.parametrize(
    ("content", "labels"),
    [
        ("paid,debt,home town,age\nno,0.5,Rome,20\n", ["no"]),
        (" AGE ,Home_Town,Debt\n20,Rome,0.5\n", None),
        ("id,age,home town,note,debt\n7,20,Rome,a;b;c;d,0.5\n", None),
        ("age;home town;debt\n20;Rome;0,5\n", None),
        ("Today\n\nage,home town,debt,paid\n20,Rome,0.5,\n", [None]),
        ("20,Rome,0.5\n", None),
        ("20;Rome;0,5;no\n", ["no"]),
    ],
)
def test_one_row_is_enough(train, read_new, content, labels):
    assert read_new(content, train(NAMED, "paid")) == ([(20, "Rome", 0.5)], labels)


def test_types_come_from_training(train, read_new):
    assert read_new("age,home town,debt\n?,007,\n", train(NAMED, "paid"))[0] == [
        (None, "007", None)
    ]


def test_only_the_needed_columns_are_read(train, read_new):
    schema = train(NAMED, "paid")
    assert read_new("debt,age\n0.5,old\n", schema, ["debt"]) == ([(0.5,)], None)
    assert read_new("debt\n0.5\n", schema, ["debt"]) == ([(0.5,)], None)


def test_the_decimal_mark_comes_from_training(train, read_new):
    assert read_new("x;z\n1.234;1\n", train("x;z;y\n0,5;1;a\n", "y"))[0] == [(1234, 1)]
    assert read_new("x;z\n1.234;1\n", train("x;z;y\n0.5;1;a\n", "y"))[0] == [(1.234, 1)]
    assert read_new("x,z\n1.234,1\n", train("x;z;y\n0,5;1;a\n", "y"))[0] == [(1.234, 1)]


@pytest.mark.parametrize(
    ("content", "labels"),
    [
        ("Q,3,4\n", ["Q"]),
        ("3,4\n", None),
        ("3 4\n", None),
        ("3,4,\n", None),
        ("letter,x,y\nT,3,4\n", ["T"]),
        (",x,y\n0,3,4\n", None),
        ("column 3,column 2\n4,3\n", None),
    ],
)
def test_without_names_the_number_of_columns_tells_whether_the_target_is_there(
    train, read_new, content, labels
):
    assert read_new(content, train(UNNAMED)) == ([(3, 4)], labels)


@pytest.mark.parametrize(
    ("content", "texts", "labels"),
    [
        ("Hi, how are you\n", ["Hi, how are you"], None),
        ("a, b\nc, d\ne; f\n", ["a, b", "c, d", "e; f"], None),
        (
            "hello\nsee you at six\nwin it all now\n",
            ["hello", "see you at six", "win it all now"],
            None,
        ),
        ('"open\n\nclose"\n\n', ['"open', None, 'close"'], None),
        ("ham it up\n", ["ham it up"], None),
        ("Message\nhi, you\n", ["hi, you"], None),
        ("ham\t\nspam\twin\n", [None, "win"], ["ham", "spam"]),
        ("ham\t\n\nspam\twin\nham\thi\n", [None, "win", "hi"], ["ham", "spam", "ham"]),
        ('junk\t"hi"\n', ['"hi"'], ["junk"]),
        ('ham,"hi, you"\n', ["hi, you"], ["ham"]),
        ("see you\tham\n", ["see you"], ["ham"]),
        ("label,text\nham,hi\n", ["hi"], ["ham"]),
    ],
)
def test_a_line_without_a_label_is_all_text(train, read_new, content, texts, labels):
    assert read_new(content, train(MESSAGES)) == ([(text,) for text in texts], labels)


@pytest.mark.parametrize(
    ("content", "texts"),
    [
        ('review\n"a, b"\n""\n"c\nd"\n', ["a, b", None, "c\nd"]),
        ("Review\na, b\nc, d\n", ["a, b", "c, d"]),
        ("a, b\nc, d\n", ["a, b", "c, d"]),
        ("10,000 thanks\n", ["10,000 thanks"]),
        ("id,review\n1,\n", [None]),
    ],
)
def test_a_named_text_column_may_come_alone(train, read_new, content, texts):
    assert read_new(content, train(REVIEWS, "label")) == ([(text,) for text in texts], None)


@pytest.mark.parametrize("training", [MESSAGES, "label,text\nham,see you\nspam,win now\n"])
@pytest.mark.parametrize(
    "lines",
    [
        ["I got your text", "Call now to claim"],
        ["Please text me"],
        ["Please text me", "claim your free prize now", "see you"],
        ["Got your message", "see you"],
        ['"Hello there', "claim your prize", 'it is a 27"', "bye now"],
        ['"Hello', 'there"', 'a "big" win', '"bye', 'now"'],
        ["claim your free prize now\tthanks"],
        ["claim your free prize now\tthanks", "see you"],
    ],
)
def test_typed_lines_are_each_one_text(train, read_new, training, lines):
    schema = train(training, "label" if "label" in training else None)
    assert read_new("\n".join(lines), schema) == ([(line,) for line in lines], None)


@pytest.mark.parametrize("header", ["", "Description\n", "Customer message\n", "ticket_body\n"])
def test_an_exported_column_keeps_its_line_breaks(train, read_new, header):
    content = header + '"Hi,\n\nsee you"\nbye now\n"win\na ""prize"""\n'
    texts = ["Hi,\n\nsee you", "bye now", 'win\na "prize"']
    assert read_new(content, train(MESSAGES)) == ([(text,) for text in texts], None)


def test_a_first_row_that_may_be_a_header_is_kept_and_named(train, read_new, caplog):
    rows, _ = read_new('Anfrage\n"a, b"\n"c, d"\n', train(MESSAGES))
    assert len(rows) == 3
    assert "'Anfrage', was read as a row. If it is the header, give header=True" in caplog.text


TEXTS = ["see you at six", "claim your free prize"]


@pytest.mark.parametrize(
    ("source", "labels"),
    [
        ("text,id\n{},1\n{},2\n", None),
        ("id,text\n1,{}\n2,{}\n", ["1", "2"]),
        ("id,sms,sender\n1,{},Ann\n2,{},Bob\n", None),
        ("text,label\n{},junk\n{},news\n", ["junk", "news"]),
        ("{}\t1\n{}\t2\n", None),
        ('{{"text": "{}", "id": 1}}\n{{"text": "{}", "id": 2}}\n', None),
        (pl.DataFrame({"sms": TEXTS, "id": [1, 2]}), None),
        (pl.DataFrame({"sms": TEXTS, "kind": ["ham", "spam"]}), ["ham", "spam"]),
        ([{"column 2": text, "id": "a"} for text in TEXTS], None),
    ],
)
def test_the_only_text_is_found_beside_other_columns(train, read_new, source, labels):
    source = source.format(*TEXTS) if isinstance(source, str) else source
    assert read_new(source, train(MESSAGES)) == ([(text,) for text in TEXTS], labels)


def as_csv(rows):
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


@pytest.mark.parametrize("target", [lambda at: "pq"[at % 2], lambda at: at % 5 + 1, lambda at: at])
@pytest.mark.parametrize("first_id", [1, 1001])
def test_an_id_in_front_does_not_shift_columns_without_names(train, read_new, target, first_id):
    rows = [(1 + at * 3 % 5, 1 + at * at % 5, 1 + at // 6) for at in range(30)]
    labelled = as_csv((*row, target(at)) for at, row in enumerate(rows))
    schema = train(labelled, 4)
    with pytest.raises(InputError, match="seems to have an id in column 1, and no target"):
        read_new(as_csv((at, *row) for at, row in enumerate(rows[:5], first_id)), schema)
    id_last = as_csv((*row, at) for at, row in enumerate(rows, first_id))
    assert read_new(id_last, schema)[0] == read_new(labelled, schema)[0] == rows


def test_libsvm_indices_from_1_are_refused_by_a_model_whose_began_at_0(train, write):
    schema = train("1 0:1 2:3\n-1 1:2 2:1\n")
    with pytest.raises(InputError, match="seems to count its indices from 1"):
        list(read_batches(write("1 1:1 3:3\n" * 10, "new"), schema, columns=()))
    (batch,) = read_batches(write("1 1:1 3:3\n-1 2:2\n" * 5, "new"), schema, columns=())
    assert batch.inputs.shape == (10, 4)


def test_the_overflow_column_of_broken_rows_may_be_absent(train, read_new):
    schema = train("v1,v2,\n" + "ham,hi there,\n" * 30 + "spam,win,now\n", "v1")
    assert read_new("v2\nhello, you\n", schema) == ([("hello, you", None)], None)


def test_a_legacy_encoding_is_remembered(write, read_new):
    path = write("x,y\nда,1\nнет,2\n".encode("cp1251"))
    schema, _ = read_training(path, ColumnRoles("y"), ReadOptions(encoding="cp1251"))
    assert read_new("x\nда\n".encode("cp1251"), schema)[0] == [("да",)]
    assert read_new("x\nда\n", schema)[0] == [("да",)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("age,debt\n20,1\n", "lacks columns that the model needs: 'home town'"),
        ("age,home town,debt\n20,Rome,lots\n", "line 2: the column 'debt' .* 'lots'"),
        ("AGE,Age,home town,debt\n1,2,Rome,3\n", "'age' could be any of 'AGE', 'Age'"),
        ("1,2\n", "has 2 columns.* the 4 of its training data"),
        ("age,home town,debt\n", "has no rows"),
        ("+1 1:0.5 2:3\n", "is a LIBSVM file"),
    ],
)
def test_what_does_not_fit_the_model_is_named(train, read_new, content, message):
    with pytest.raises(InputError, match=rf"new\.csv.*{message}"):
        read_new(content, train(NAMED, "paid"))


def test_batches_come_before_the_file_is_read_to_its_end(train, write, tiny_blocks):
    path = write("20,Rome,0.5\n" * 500 + "broken\n", "new.csv")
    batches = read_batches(path, train(NAMED, "paid"), columns=["age"])
    assert 0 < len(next(batches).inputs) < 50
    with pytest.raises(InputError, match="line 501"):
        list(batches)


def test_a_table_is_read_without_the_heavy_imports(write):
    script = (
        "import sys; from widemargin.io.options import ColumnRoles\n"
        "from widemargin.io.reader import read_batches, read_training\n"
        "schema, _ = read_training(sys.argv[1], ColumnRoles('paid'))\n"
        "list(read_batches(sys.argv[1], schema, columns=['age']))\n"
        "heavy = {'numba', 'scipy', 'narwhals', 'pandas', 'pyarrow', 'python_calamine'}\n"
        "print(heavy & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, write(NAMED)]).strip() == b"set()"


def test_a_control_character_does_not_split_a_line_of_one_value(write, read_new):
    schema, _ = read_training(write("text,y\nwin a prize,p\nsee you,q\n"), ColumnRoles("y"))
    text = "see you\x1f" + "a" * 200
    assert read_new(f'text\n"a, b"\n{text}\n', schema)[0] == [("a, b",), (text,)]


@pytest.mark.parametrize(
    "footer", ["\n\nSource: the bank\n\nMade in May\n\n", ",,,\nSource: the bank,,,\n,,,\n"]
)
def test_notes_below_a_table_are_left_out(write, read_new, tiny_blocks, caplog, footer):
    content = NAMED + "20,Rome,0.5,no\n" * 17 + footer
    schema, batch = read_training(write(content), ColumnRoles("paid"))
    assert batch.n_samples == len(read_new(content, schema)[0]) == 19
    assert caplog.text.count("below the table ('Source: the bank')") == 2


@pytest.mark.parametrize("rows", ["\nSource\n20,Rome,0.5,no\n", "\n20\n", "Source\n"])
def test_only_words_set_apart_at_the_end_are_notes(train, rows):
    with pytest.raises(InputError, match="this row has 1"):
        train(NAMED + rows, "paid")
