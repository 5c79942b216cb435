import gzip
import json

import pytest

import widemargin
from widemargin import InputError
from widemargin.io.options import ColumnRoles, ReadOptions
from widemargin.io.reader import read_head, read_stream, read_training
from widemargin.io.values import format_column, format_value

Y = ColumnRoles("y")


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def test_keys_may_be_missing_late_or_in_any_order(write, monkeypatch, tiny_blocks):
    monkeypatch.setattr("widemargin.io.jsonl.BLOCK_BYTES", 40)
    rows = [{"a": 1, "y": "p"}] * 9 + [{"y": "q", "b": "x", "a": 2.125}, {"y": "p"}]
    content = "\ufeff" + lines(*rows).replace("\n", "\r\n\r\n")
    for path in (write(content), write(gzip.compress(content.encode()), "packed")):
        schema, batch = read_training(path, Y)
        assert batch.inputs.rows()[-3:] == [(1, None), (2.125, "x"), (None, None)]
        assert schema.describe() == "JSON Lines, UTF-8"
        assert read_head(path, Y, ReadOptions())[1].columns == ["a", "b"]


def test_nested_values_become_columns(write):
    row = {"user": {"age": 30, "is": {"new": True}}, "x": [0.5, 2], "tags": ["a", "b"], "y": 1}
    path = write(lines(row, row | {"user": None, "x": [], "tags": []}))
    inputs = read_training(path, Y)[1].inputs
    assert inputs.drop("user").row(0, named=True) == {
        "user.age": 30,
        "user.is.new": "true",
        "x.1": 0.5,
        "x.2": 2,
        "tags": "a, b",
    }
    assert read_training(path, ColumnRoles("y", ignore=["user", "x"]))[1].columns == ["tags"]


def test_a_key_may_mix_types(write):
    values = [1, "2.5", float("nan"), None, "NA", 1.234]
    path = write(lines(*({"x": x, "text": "cut \ud83d", "y": 0} for x in values)))
    inputs = read_training(path, Y)[1].inputs
    assert inputs["x"].to_list() == [1, 2.5, None, None, None, 1.234]
    assert inputs["text"][0] == "cut ?"


@pytest.mark.parametrize("bad", ['{"x": 1, "y"', "[1, 2]", "x,y", '{"x": 1} {"x": 2}', "[" * 10**5])
def test_a_bad_line_is_refused_by_number(write, bad):
    path = write(lines(*[{"x": 1, "y": 0}] * 3) + f"\n{bad}\n")
    with pytest.raises(InputError, match=r"line 5: .* is not a JSON object"):
        read_training(path, Y)
    assert next(read_stream(path, Y, ReadOptions())[2]).n_samples == 3


def test_a_bad_first_line_is_refused_too(write):
    with pytest.raises(InputError, match="line 1: '# exported' is not a JSON object"):
        read_training(write("# exported\n" + lines(*[{"x": 1, "y": 0}] * 3)), Y)


@pytest.mark.parametrize("indent", [None, 2])
def test_an_array_is_refused_as_what_it_is(write, indent):
    with pytest.raises(InputError, match="one whole object on each line"):
        read_training(write(json.dumps([{"x": 1, "y": 0}], indent=indent)), Y)


def test_new_data_is_matched_by_key(write, read_new, caplog):
    schema, _ = read_training(write("age,home town,y\n1,Rome,p\n2,Oslo,q\n"), Y)
    new = lines({"Home_Town": "Oslo", "id": 7, "age": 3}, {"age": 4})
    assert read_new(new, schema) == ([(3, "Oslo"), (4, None)], None)
    assert not caplog.text
    assert read_new(lines({"age": 4}), schema)[0] == [(4, None)]
    assert "no line has 'home town'" in caplog.text
    with pytest.raises(InputError, match="lacks columns"):
        read_new(lines({"other": 4}), schema)


@pytest.mark.parametrize("names", [["food, drink", "news", "sport"], [1, 200, 300]])
def test_lists_of_labels_are_multilabel(write, names):
    pairs = [(0, 1), (1, 2), (0, 2)] * 10
    rows = [{"a": int(0 in p), "b": int(1 in p), "y": [names[k] for k in p]} for p in pairs]
    path = write(lines(*rows))
    model = widemargin.train(path, "y")
    assert model.predict(path).tolist() == [row["y"] for row in rows]
    (table,) = model.predict_tables(path, keep=["y"])
    assert table["y"][0] == f"{names[0]}, {names[1]}"


def test_every_path_trains_on_it(write, tmp_path):
    rows = [{"x": k % 2 + k / 1000, "y": "pq"[k % 2]} for k in range(200)]
    path = write(lines(*rows))
    widemargin.learn(tmp_path / "m.wm", path, "y")
    for model in (widemargin.train(path, "y", memory="1MB"), widemargin.load(tmp_path / "m.wm")):
        assert model.predict(write("x\n0.1\n1.1\n", "new")).tolist() == ["p", "q"]


@pytest.mark.parametrize("decimal", [".", ","])
@pytest.mark.parametrize("extreme", [0, 1e-5, 1e16, 10**17 + 1, 10**400, float("inf")])
def test_numbers_are_spelt_alike_alone_and_in_a_column(decimal, extreme):
    values = [0, -0.0, 7, 2.0, -1.125, 0.1 + 0.2, 1e-4, 10**15 - 1, None, float("nan"), extreme]
    expected = [format_value(value, decimal) for value in values]
    assert format_column(values, decimal).to_list() == expected
