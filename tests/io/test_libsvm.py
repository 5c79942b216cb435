import gzip
import math
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy.sparse import vstack

import widemargin
from widemargin.core.exceptions import InputError
from widemargin.io.options import ColumnRoles, ReadOptions
from widemargin.io.reader import read_batches, read_training

CLEAN = "+1 1:0.5 3:-2\n-1\n1,5 2:1e-3\n"
DENSE = [[0.5, 0, -2], [0, 0, 0], [0, 0.001, 0]]

SAVED = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", " \r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "blanks": "\n " + CLEAN.replace(" ", " \t ").replace("\n", "\n\n").rstrip(),
    "comments": "# by: me\n" + CLEAN.replace("\n", "# 9:9 é\n"),
    "query ids": CLEAN.replace("+1", "+1 qid:7"),
    "unsorted and repeated": CLEAN.replace("1:0.5 3:-2", "3:-3 1:0.5 3:1"),
    "from zero": "+1 0:0.5 2:-2\n-1\n1,5 1:1e-3\n",
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "gzip": gzip.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("way", SAVED)
def test_every_way_to_save_a_file_reads_alike(write, way):
    schema, batch = read_training(write(SAVED[way]))
    assert (schema.format, schema.n_features, schema.index_base) == (
        "libsvm",
        3,
        way != "from zero",
    )
    assert batch.inputs.toarray().tolist() == DENSE
    assert batch.inputs.has_canonical_format
    assert batch.inputs.indices.dtype == batch.inputs.indptr.dtype == np.int32
    assert batch.labels.to_list() == ["+1", "-1", "1,5"]


def assert_read_as_python_does(write, tokens):
    _, batch = read_training(write("".join(f"1 1:{token}\n" for token in tokens)))
    assert batch.inputs.data.tobytes() == np.array([float(token) for token in tokens]).tobytes()


def test_random_floats_are_exact_at_every_length(write):
    random = np.random.default_rng(0)
    values = (random.normal(size=5000) * 10.0 ** random.integers(-300, 300, 5000)).tolist()
    values += random.random(5000).tolist()
    styles = (".6g", ".15g", ".16g", ".17g", ".18e", ".22f")
    assert_read_as_python_does(
        write, [format(value, style) for value in values for style in styles]
    )


def test_numbers_next_to_a_tie_are_exact(write):
    lows = np.random.default_rng(0).lognormal(0, 30, 20_000).tolist()
    ties = [Decimal(low) + Decimal(math.ulp(low)) / 2 for low in lows]
    edges = [
        "9007199254740993",
        "1e23",
        "-0",
        "0e99",
        "4.9e-324",
        "1e-999",
        "1.7976931348623157e308",
    ]
    edges += ["18446744073709551616", "9999999999999999999", "0." + "0" * 30 + "1", "0" * 30]
    assert_read_as_python_does(write, [f"{tie:.18e}" for tie in ties] + edges)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(
        st.from_regex(
            r"[-+]?([0-9]{1,22}\.?|[0-9]{0,9}\.[0-9]{1,22})([eE][-+]?[0-9]{1,2})?", fullmatch=True
        ),
        min_size=1,
    )
)
def test_any_spelling_is_exact(write, tokens):
    assert_read_as_python_does(write, tokens)


@pytest.mark.parametrize(
    ("token", "message"),
    [
        *[(f"2:{value}", "not a finite number") for value in ("nan", "inf", "1e999", "", "1,5")],
        *[(f"2:{value}", "not a finite number") for value in ("1_0", "1e", ".", "1:2", "1.2.3")],
        *[(token, "expected index:value") for token in ("7", ":1", "-2:1", "a:1", "1.5:1", "qi")],
        ("268435457:1", "past the limit"),
        ("18446744073709551617:1", "past the limit"),
    ],
)
def test_a_bad_token_is_named_with_its_line(write, tiny_blocks, token, message):
    with pytest.raises(InputError, match=rf"data\.csv, line 62: .*{message}"):
        read_training(write(CLEAN * 20 + f"\n1 1:1 {token}\n" + CLEAN))


def test_blocks_are_joined_in_order(write, tiny_blocks):
    path = write("".join(f"{row} {row + 1}:{row}\n" for row in range(200)))
    schema, batch = read_training(path)
    assert (batch.inputs.toarray() == np.diag(range(200))).all()
    assert batch.labels.to_list() == [str(row) for row in range(200)]
    parts = [part.inputs for part in read_batches(path, schema, columns=[], block_bytes=31)]
    assert len(parts) > 10
    assert (vstack(parts) != batch.inputs).nnz == 0


@pytest.mark.parametrize(
    ("content", "dense", "labels"),
    [
        ("1 2:5\n", [[0, 0, 5]], ["1"]),
        ("1 1:5\n", [[0, 5, 0]], ["1"]),
        ("1 3:5\n", [[0, 0, 0, 5]], ["1"]),
        ("-1\n", [[0, 0, 0]], ["-1"]),
        ("2:5\n\n 0:1 1:2\n", [[0, 0, 5], [0, 0, 0], [1, 2, 0]], None),
        ("1 2:5\n0:1\n", [[0, 0, 5], [1, 0, 0]], ["1", None]),
    ],
)
def test_index_base_and_n_features_come_from_training(write, content, dense, labels):
    schema, _ = read_training(write("1 0:1 2:1\n"))
    (batch,) = read_batches(write(content), schema, columns=[])
    assert batch.inputs.toarray().tolist() == dense
    assert (None if batch.labels is None else batch.labels.to_list()) == labels


@pytest.mark.parametrize(
    ("content", "message"),
    [("1 0:1\n", "line 1: a feature has index 0"), ("1,2,3\n", "is a table"), ("#\n", "no rows")],
)
def test_what_does_not_fit_the_model_is_named(write, content, message):
    schema, _ = read_training(write(CLEAN))
    with pytest.raises(InputError, match=message):
        list(read_batches(write(content), schema, columns=[]))


def test_training_needs_labels_and_no_target(write):
    with pytest.raises(InputError, match="has no labels"):
        read_training(write("1:1 2:1\n"))
    with pytest.raises(InputError, match="Leave out target="):
        read_training(write(CLEAN), ColumnRoles("y"))


@pytest.mark.parametrize("memory", [None, "1MB"])
def test_the_parser_keeps_to_n_jobs(write, monkeypatch, memory):
    asked = []
    monkeypatch.setattr("widemargin.io.libsvm.parser.count_workers", lambda n: asked.append(n) or 1)
    widemargin.train(write("1 1:1\n2 2:1\n" * 20), parameters={"n_jobs": 1}, memory=memory)
    assert set(asked) == {1}


@pytest.mark.parametrize(("rest", "separator"), [(b"", None), (b"1 x\n", None), (b"", "space")])
def test_a_late_byte_that_is_no_utf8_is_no_crash(write, monkeypatch, rest, separator):
    monkeypatch.setattr("widemargin.io.stream.CHUNK_BYTES", 12)
    path = write(b"1 1:1\n" * 100 * 2 + b"\xe9 1:1\n" + rest)
    with pytest.raises(InputError, match="not valid utf-8"):
        read_training(path, read_options=ReadOptions(separator=separator))
