import pytest

import widemargin
from widemargin import InputError
from widemargin.io.options import ColumnRoles, ReadOptions
from widemargin.io.reader import read_batches, read_training

TRAINING = '__label__spam win "cash", now\nsee you __label__ham at 10:30\n\n__label__ham\tok then\n'
TEXTS = [('win "cash", now',), ("see you at 10:30",), ("ok then",)]
LABELS = ["spam", "ham", "ham"]


def test_labels_may_be_anywhere_on_the_line(write):
    schema, batch = read_training(write(TRAINING))
    assert (batch.inputs.rows(), batch.labels.to_list()) == (TEXTS, LABELS)
    assert schema.describe() == "fastText, UTF-8"


def test_colour_codes_hide_no_label(write):
    assert read_training(write("\x1b[31m__label__a hi\x1b[0m\n"))[1].labels.to_list() == ["a"]


def test_new_lines_may_lack_labels(write, read_new):
    schema, _ = read_training(write(TRAINING))
    assert read_new("hi, you\nbye, now\n", schema) == ([("hi, you",), ("bye, now",)], None)
    assert read_new("hi\n__label__ham bye\n", schema) == ([("hi",), ("bye",)], [None, "ham"])
    for table in ('id,text\n1,"hi, you"\n', '{"text": "hi, you"}\n'):
        assert read_new(table, schema)[0] == [("hi, you",)]
    (batch,) = read_batches(write("hi, you\n"), schema, columns=["text"], live=True)
    assert batch.labels.to_list() == [None]


@pytest.mark.parametrize(
    ("training", "target"),
    [
        ("ham\tsee you soon\nspam\twin cash now\n", None),
        ("see you soon\tham\nwin cash now\tspam\n", None),
        ("kind,message\nham,see you soon\nspam,win cash now\n", "kind"),
    ],
)
def test_any_model_of_one_text_reads_them(write, read_new, training, target):
    schema, _ = read_training(write(training), ColumnRoles(target))
    assert read_new(TRAINING, schema) == (TEXTS, LABELS)


def test_a_model_of_several_columns_refuses_them(write, read_new):
    schema, _ = read_training(write("a,b,y\n1,2,p\n"), ColumnRoles("y"))
    with pytest.raises(InputError, match=r"fastText.*'a', 'b'"):
        read_new(TRAINING, schema)


def test_a_table_of_such_labels_stays_a_table(write, read_new):
    for content in ("y,text\n__label__a,hi you\n", "y\tn\ttext\n__label__a\t1\thi\n"):
        assert read_training(write(content), ColumnRoles("y"))[0].format == "delimited"
    path = write("__label__a\thi you\n__label__b\tbye now\n")
    schema, _ = read_training(path, read_options=ReadOptions(separator="tab"))
    assert read_new(path, schema)[1] == ["__label__a", "__label__b"]


def test_several_labels_are_multilabel(write):
    rows = "__label__a __label__b ant bee\n__label__c __label__b cat bee\n"
    rows += "ant cat __label__a __label__c\n"
    model = widemargin.train(write(rows * 10))
    assert model.predict(write("bee ant\n", "new")).tolist() == [["a", "b"]]
    model = widemargin.train(write(rows * 10), task="classification")
    assert model.predict(write("bee ant\n", "new")).tolist() == ["a b"]
